/*
 * A row and column exit for the tests. It writes each change to the table "seen", and notes its
 * other calls in the file "calls". While the file "unruly" exists, it does what a value tells it.
 */
#include <penstock_exit.h>

#include <poll.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

static void note(const char *call)
{
    FILE *calls = fopen("calls", "a");

    if (calls != NULL) {
        (void)fprintf(calls, "%s\n", call);
        (void)fclose(calls);
    }
}

static bool misbehave(struct penstock_host *host, const char *order)
{
    if (order == NULL || order[0] != '!' || access("unruly", F_OK) != 0) {
        return true;
    }
    if (strcmp(order, "!crash") == 0) {
        abort();
    } else if (strcmp(order, "!quit") == 0) {
        _exit(0);
    } else if (strcmp(order, "!hang") == 0) {
        (void)pause();
    } else if (strcmp(order, "!garble") == 0) {
        return write(3, "not a frame", 11) > 0;
    } else if (strncmp(order, "!refuse", 7) == 0) {
        return host->fail(host, "it is told to, %d times", 3);
    } else {
        host->execute(host, order + 1, 0, NULL);
    }
    return true;
}

static const char *text_of(const struct penstock_value *row, size_t column)
{
    if (row == NULL) {
        return "-";
    }
    return row[column].length == PENSTOCK_ABSENT ? "?" : row[column].text;
}

static bool begin(struct penstock_host *host)
{
    (void)host;
    note("begin");
    return true;
}

/* The number of each entry comes from a query, which must see all the statements before it. */
static bool change(struct penstock_host *host, const struct penstock_change *change)
{
    static const char *const kinds[] = {"ins", "upd", "del", "purge"};
    const struct penstock_rows *next =
        host->query(host, "SELECT count(*) + $1 FROM public.seen", 1, (const char *[]){"1"});

    if (next == NULL) {
        return false;
    }
    host->execute(host,
                  "INSERT INTO public.seen VALUES ($1, format('%s %s %s:%s %s:%s', $2::text,"
                  " $3::text, $4::text, $5::text, $6::text, $7::text))",
                  7,
                  (const char *[]){next->values[0].text, kinds[change->kind], change->table->name,
                                   text_of(change->old_row, 0), text_of(change->old_row, 1),
                                   text_of(change->new_row, 0), text_of(change->new_row, 1)});
    return misbehave(host, text_of(change->new_row, 1));
}

static void rollback(struct penstock_host *host)
{
    (void)host;
    note("rollback");
}

static void end(struct penstock_host *host)
{
    (void)host;
    if (access("slow", F_OK) == 0) {
        (void)poll(NULL, 0, 100); /* so that nobody who does not wait for it sees it end */
    }
    note("end");
}

static bool convert(struct penstock_host *host, const struct penstock_column *column,
                    struct penstock_value value, struct penstock_value *result)
{
    *result = (struct penstock_value){column->type, (int32_t)strlen(column->type)};
    return misbehave(host, value.text);
}

const struct penstock_exit penstock_exit = {
    .version = PENSTOCK_EXIT_VERSION,
    .begin = begin,
    .change = change,
    .rollback = rollback,
    .end = end,
    .convert = convert,
};

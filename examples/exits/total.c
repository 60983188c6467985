/*
 * A row exit that keeps, for each value of a load's first field, the sum of its second and the
 * number of rows. A NULL in the first counts as ''.
 *
 *   on the source:  ALTER TABLE payments REPLICA IDENTITY FULL;
 *   on the target:  CREATE TABLE totals (origin text, key text, total numeric NOT NULL,
 *                                        rows bigint NOT NULL, PRIMARY KEY (origin, key));
 *
 *   load account, amount from payments by 'total.so' with 'public.totals'
 *
 * It gathers changes in arrays, and has the server add them up in one statement. So the sums are
 * exact, and live only on the target, where they commit and roll back together with the import.
 */
#ifndef _GNU_SOURCE
#define _GNU_SOURCE
#endif

#include <penstock_exit.h>

#include <stdio.h>
#include <stdlib.h>

#define ADD_SQL                                                                                  \
    "INSERT INTO %s AS t (origin, key, total, rows)"                                             \
    " SELECT $1, coalesce(key, ''), coalesce(sum(amount * sign), 0), sum(sign)"                  \
    " FROM unnest($2::text[], $3::numeric[], $4::int[]) AS c (key, amount, sign) GROUP BY 2"     \
    " ON CONFLICT (origin, key) DO UPDATE SET total = t.total + excluded.total, rows = t.rows +" \
    " excluded.rows"
#define PURGE_SQL "DELETE FROM %s WHERE origin = $1"

enum {
    KEYS,
    AMOUNTS,
    SIGNS,
    ARRAY_COUNT
};

struct totals {
    char *add_sql;
    char *purge_sql;
    const struct penstock_table *table; /* whose rows are in the arrays; NULL if they are closed */
    FILE *arrays[ARRAY_COUNT];
    char *texts[ARRAY_COUNT];
    size_t sizes[ARRAY_COUNT];
};

static bool begin(struct penstock_host *host)
{
    static struct totals totals; /* a process hosts one exit */

    if (host->argument[0] == '\0') {
        return host->fail(host, "name the table of totals: with 'public.totals'");
    }
    host->state = &totals;
    return (asprintf(&totals.add_sql, ADD_SQL, host->argument) >= 0 &&
            asprintf(&totals.purge_sql, PURGE_SQL, host->argument) >= 0) ||
           host->fail(host, "out of memory");
}

static void rollback(struct penstock_host *host)
{
    struct totals *totals = host->state;

    for (int i = 0; i < ARRAY_COUNT; i++) {
        if (totals->arrays[i] != NULL) {
            (void)fclose(totals->arrays[i]);
        }
        free(totals->texts[i]);
        totals->arrays[i] = NULL;
        totals->texts[i] = NULL;
    }
    totals->table = NULL;
}

/* Sums are kept by source table, so that one can be purged or cloned without the others. */
static bool run(struct penstock_host *host, const char *sql, const struct penstock_table *table,
                size_t count)
{
    char *const *texts = ((struct totals *)host->state)->texts;
    char *origin = NULL;

    if (asprintf(&origin, "%s:%s.%s", host->source, table->schema, table->name) < 0) {
        return host->fail(host, "out of memory");
    }
    host->execute(host, sql, count,
                  (const char *const[]){origin, texts[KEYS], texts[AMOUNTS], texts[SIGNS]});
    free(origin);
    return true;
}

static bool commit(struct penstock_host *host)
{
    struct totals *totals = host->state;

    if (totals->table == NULL) {
        return true;
    }
    for (int i = 0; i < ARRAY_COUNT; i++) {
        FILE *array = totals->arrays[i];

        if (fputc('}', array) == EOF || fflush(array) != 0 || ferror(array)) {
            return host->fail(host, "out of memory");
        }
        totals->texts[i][0] = '{'; /* in place of the first comma */
    }
    bool sent = run(host, totals->add_sql, totals->table, 1 + ARRAY_COUNT);

    rollback(host);
    return sent;
}

static void add_element(FILE *array, const char *text)
{
    (void)fputs_unlocked(text != NULL ? ",\"" : ",NULL", array);
    for (; text != NULL; text++) {
        if (*text == '\0') {
            (void)fputc_unlocked('"', array);
            return;
        }
        if (*text == '"' || *text == '\\') {
            (void)fputc_unlocked('\\', array);
        }
        (void)fputc_unlocked(*text, array);
    }
}

static bool add_row(struct penstock_host *host, const struct penstock_table *table,
                    const struct penstock_value *row, const char *sign)
{
    struct totals *totals = host->state;
    const char *const elements[ARRAY_COUNT] = {row[KEYS].text, row[AMOUNTS].text, sign};

    totals->table = table;
    for (int i = 0; i < ARRAY_COUNT; i++) {
        if (totals->arrays[i] == NULL) {
            totals->arrays[i] = open_memstream(&totals->texts[i], &totals->sizes[i]);
        }
        if (totals->arrays[i] == NULL) {
            return host->fail(host, "out of memory");
        }
        add_element(totals->arrays[i], elements[i]);
    }
    return true;
}

static bool change(struct penstock_host *host, const struct penstock_change *change)
{
    struct totals *totals = host->state;
    const struct penstock_table *table = change->table;

    if (table->column_count != 2 || !table->columns[KEYS].identity ||
        !table->columns[AMOUNTS].identity) {
        return host->fail(host, "it needs two fields, of a table with REPLICA IDENTITY FULL");
    }
    if ((table != totals->table || change->kind == PENSTOCK_PURGE) && !commit(host)) {
        return false;
    }
    if (change->kind == PENSTOCK_PURGE) {
        return run(host, totals->purge_sql, table, 1);
    }
    if (change->kind == PENSTOCK_UPDATE && change->old_row == NULL) {
        return true; /* both fields are in the identity, and so are as they were */
    }
    return (change->old_row == NULL || add_row(host, table, change->old_row, "-1")) &&
           (change->new_row == NULL || add_row(host, table, change->new_row, "1"));
}

static void end(struct penstock_host *host)
{
    struct totals *totals = host->state;

    rollback(host);
    free(totals->add_sql);
    free(totals->purge_sql);
}

const struct penstock_exit penstock_exit = {
    .version = PENSTOCK_EXIT_VERSION,
    .begin = begin,
    .change = change,
    .commit = commit,
    .rollback = rollback,
    .end = end,
};

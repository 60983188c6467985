/*
 * penstock cutover.
 *
 * No setting proves that a source is closed to all writers. So it is watched instead, from a while
 * before the last verify until after it.
 */
#include "command/verify.h"

#include <stdlib.h>

#include "command/leftovers.h"
#include "command/wait.h"
#include "common/sql.h"
#include "plan/ledger.h"
#include "plan/sequences.h"

enum {
    QUIET_MS = 2000
};

struct watched {
    struct links links;
    uint64_t changes;    /* that had been received at the first look */
    PGresult *sequences; /* from then too */
    struct buf leftovers;
};

struct cutover {
    const struct invocation *call;
    const struct config *config;
    struct control *control; /* NULL if the server was stopped already */
    struct watched *sources;
};

static enum exit_status refuse(const struct watched *watched, const char *sign)
{
    struct error err;

    /* Through a sender, the connection string does not name it. */
    PGresult *database = pg_query(watched->links.source, "SELECT quote_ident(current_database())",
                                  PG_NO_PARAMS, &err);

    error_set(&err, ERROR_USAGE, "source \"%s\" still takes writes: %s",
              watched->links.config->name, sign);
    error_hint(&err,
               "Stop the applications. To keep new sessions from writing, run on the source:\n"
               "ALTER DATABASE %s SET default_transaction_read_only = on;\n"
               "Then run \"penstock cutover\" again.",
               database != NULL ? PQgetvalue(database, 0, 0) : "...");
    PQclear(database);
    return command_fail(&err);
}

static enum exit_status check_open_writers(struct watched *watched)
{
    static const char sql[] =
        "SELECT coalesce('process ' || l.pid, 'a prepared transaction') || ' has not committed'"
        " FROM pg_locks l"
        " JOIN pg_database d ON d.oid = l.database AND d.datname = current_database()"
        " JOIN pg_publication_rel r ON r.prrelid = l.relation"
        " JOIN pg_publication p ON p.oid = r.prpubid AND p.pubname = $1"
        " WHERE l.mode IN ('RowExclusiveLock', 'AccessExclusiveLock') AND l.virtualtransaction IN"
        "  (SELECT virtualtransaction FROM pg_locks WHERE locktype = 'transactionid') LIMIT 1";
    struct error err;
    struct pg *source = links_source(&watched->links, &err);
    PGresult *writer =
        source != NULL ? pg_query(source, sql, PG_PARAMS(watched->links.config->slot), &err) : NULL;
    enum exit_status status = writer != NULL ? EXIT_DONE : command_fail(&err);

    if (PQntuples(writer) > 0) {
        status = refuse(watched, PQgetvalue(writer, 0, 0));
    }
    PQclear(writer);
    return status;
}

/* The first look only takes note. */
static enum exit_status check_unchanged(const struct cutover *cutover, struct watched *watched)
{
    const struct source_config *source = watched->links.config;
    struct error err;
    const struct board_source *shown =
        cutover->control != NULL ? standstill_board(cutover->control, source, &err) : NULL;
    uint64_t changes = shown != NULL ? shown->reception.changes : 0;
    PGresult *sequences = sequences_list(watched->links.source, source, &err);

    if (sequences == NULL) {
        return command_fail(&err);
    }
    if (watched->sequences == NULL) {
        watched->sequences = sequences;
        watched->changes = changes;
        return EXIT_DONE;
    }
    bool unmoved = sequences_unmoved(sequences, watched->sequences);

    PQclear(sequences);
    if (changes != watched->changes) {
        return refuse(watched, "changes keep arriving");
    }
    return unmoved ? EXIT_DONE : refuse(watched, "a sequence has moved");
}

/* In this order, a writer is either still open or has its changes counted. */
static enum exit_status look(struct cutover *cutover)
{
    size_t count = cutover->config->source_count;
    enum exit_status status = EXIT_DONE;

    for (size_t i = 0; status == EXIT_DONE && i < count; i++) {
        status = check_open_writers(&cutover->sources[i]);
        if (status == EXIT_DONE && cutover->control == NULL) {
            status = standstill_check_imported(&cutover->config->sources[i]);
        }
    }
    if (status == EXIT_DONE && cutover->control != NULL) {
        status = wait_for_import(cutover->call, cutover->config);
    }
    for (size_t i = 0; status == EXIT_DONE && i < count; i++) {
        status = check_unchanged(cutover, &cutover->sources[i]);
    }
    return status;
}

static enum exit_status watch(struct cutover *cutover)
{
    enum exit_status status = look(cutover);

    if (status != EXIT_DONE) {
        return status;
    }
    clock_sleep_ms(QUIET_MS);
    return look(cutover);
}

static bool set_sequences(struct watched *watched, size_t endpoint, struct error *err)
{
    const struct source_config *source = watched->links.config;
    struct carriage carriage = {.source = watched->links.source, .list = watched->sequences};
    struct pg *target = links_target(&watched->links, endpoint, err);
    bool set = target != NULL && sequences_carry_over(&carriage, target, err) &&
               ledger_flush(target, source, err);

    if (set && carriage.refused.count > 0) {
        error_set(err, ERROR_OPERATOR, "not every sequence could be set on the %s",
                  pg_label(target));
        set = error_hint(err, "The role needs SELECT on each sequence at both ends, and UPDATE on "
                              "the target. Then run \"penstock cutover\" again.");
    } else if (set) {
        (void)printf("Source \"%s\": %zu of %d sequences set on the %s.\n", source->name,
                     carriage.carried, PQntuples(watched->sequences), pg_label(target));
    }
    for (size_t i = 0; endpoint == 0 && i < carriage.absent.count; i++) {
        leftovers_add(&watched->leftovers, "sequence", carriage.absent.items[i].message,
                      "the target has none of this name");
    }
    sequences_conclude(&carriage);
    return set;
}

static enum exit_status take_stock(struct cutover *cutover)
{
    struct error err;
    bool sound = true;

    for (size_t i = 0; sound && i < cutover->config->source_count; i++) {
        struct watched *watched = &cutover->sources[i];

        sound = leftovers_find(&watched->links, &watched->leftovers, &err);
        for (size_t j = 0; sound && j < watched->links.config->endpoint_count; j++) {
            sound = set_sequences(watched, j, &err);
        }
    }
    return sound ? EXIT_DONE : command_fail(&err);
}

static enum exit_status verify(struct cutover *cutover)
{
    enum exit_status status = verify_sources(cutover->call, cutover->config, cutover->control);

    if (status == EXIT_FAILED) {
        (void)fputs("error: the target is not ready, so there was no cut-over\n", stderr);
    }
    return status;
}

static enum exit_status conclude(struct cutover *cutover)
{
    for (size_t i = 0; i < cutover->config->source_count; i++) {
        struct buf *leftovers = &cutover->sources[i].leftovers;

        if (leftovers->length > 0) {
            (void)printf("Not replicated from source \"%s\":\n%s", cutover->config->sources[i].name,
                         buf_text(leftovers));
        }
    }
    if (cutover->control != NULL) {
        (void)control_stop(cutover->control, STOP_NORMAL, -1);
    }
    (void)puts("The server has stopped. Point the applications at the target.\n"
               "Then run \"penstock drop\": until then, the source keeps its log for Penstock.");
    return EXIT_DONE;
}

static enum exit_status run_cutover(const struct invocation *call)
{
    static enum exit_status (*const stages[])(struct cutover *) = {watch, take_stock, verify, look,
                                                                   conclude};
    struct config *config = command_config(call);

    if (config == NULL) {
        return EXIT_USAGE;
    }
    struct cutover cutover = {call, config, NULL, NEW(struct watched, config->source_count)};
    enum exit_status status = standstill_begin(call, config, &cutover.control);

    for (size_t i = 0; i < config->source_count; i++) {
        cutover.sources[i].links.config = &config->sources[i];
    }
    for (size_t i = 0; status == EXIT_DONE && i < COUNT_OF(stages); i++) {
        status = stages[i](&cutover);
    }
    for (size_t i = 0; i < config->source_count; i++) {
        links_close(&cutover.sources[i].links);
        PQclear(cutover.sources[i].sequences);
        buf_free(&cutover.sources[i].leftovers);
    }
    control_close(cutover.control);
    free(cutover.sources);
    config_free(config);
    return status;
}

const struct command command_cutover = {
    .name = "cutover",
    .summary = "Ends a migration: drains, sets sequences, verifies and stops",
    .description =
        "Run it once the applications have stopped writing to every source. It refuses, with exit "
        "status 2, if a replicated table has an open writer, or if a change arrives or a sequence "
        "moves between two seconds before the verify and its end. It lists what was not "
        "replicated.\n\n"
        "Unless it succeeds, the server goes on, and the command can be repeated.",
    .source_use = SOURCE_NEEDED,
    .run = run_cutover,
};

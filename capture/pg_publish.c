/* Alters the source's tables and its publication, giving way to the applications' locks. */
#include "capture/pg_publish.h"

#include <stdlib.h>

#define SQLSTATE_LOCK_TIMEOUT "55P03"
#define SQLSTATE_DEADLOCK "40P01"

/*
 * For SHARE UPDATE EXCLUSIVE, which holds up no query. Long enough for the server to make an
 * autovacuum worker give way.
 */
#define WAIT_FOR_MILD_LOCK "SET LOCAL lock_timeout = '2s';"

/* For ACCESS EXCLUSIVE, behind which every query on the table queues. */
#define WAIT_FOR_FULL_LOCK "SET LOCAL lock_timeout = '100ms';"

enum {
    LOCK_PATIENCE_MS = 10000,
    LOCK_PAUSE_MS = 400,
    TABLES_AT_ONCE = 500, /* each takes a place in the server's lock table until the commit */
};

/* Several statements in one query are one transaction. */
static bool run_with_retries(struct pg *pg, const char *sql, struct error *err)
{
    int64_t deadline_ms = clock_steady_ms() + LOCK_PATIENCE_MS;

    while (!pg_run(pg, sql, PG_NO_PARAMS, err)) {
        if (!error_is_sqlstate(err, SQLSTATE_LOCK_TIMEOUT) &&
            !error_is_sqlstate(err, SQLSTATE_DEADLOCK)) {
            return false;
        }
        if (clock_steady_ms() > deadline_ms) {
            error_set(err, ERROR_RETRY, "another session holds a lock");
            return error_hint(err, "Find it in the source's pg_locks, and try again when its "
                                   "transaction has ended.");
        }
        clock_sleep_ms(LOCK_PAUSE_MS);
    }
    return true;
}

bool pg_publish_identity(struct pg *pg, const struct source_table *table, const char *clause,
                         struct error *err)
{
    char *sql = memory_printf(WAIT_FOR_MILD_LOCK
                              "LOCK ONLY %s IN SHARE UPDATE EXCLUSIVE MODE;" WAIT_FOR_FULL_LOCK
                              "ALTER TABLE ONLY %s REPLICA IDENTITY %s",
                              table->sql_name, table->sql_name, clause);
    bool done = run_with_retries(pg, sql, err);

    free(sql);
    return done || error_context(err, "could not set the replica identity of source table %s",
                                 table->display);
}

bool pg_publish_some(struct pg *pg, const struct source_config *source,
                     const struct source_tables *tables, size_t *next, struct error *err)
{
    struct buf sql = {0};
    size_t added = 0;

    buf_printf(&sql, WAIT_FOR_MILD_LOCK "ALTER PUBLICATION %s ADD TABLE", source->slot);
    for (; *next < tables->count && added < TABLES_AT_ONCE; (*next)++) {
        if (tables->tables[*next].chosen) {
            buf_printf(&sql, "%s ONLY %s", added++ > 0 ? "," : "", tables->tables[*next].sql_name);
        }
    }
    bool done = added == 0 || run_with_retries(pg, buf_text(&sql), err);

    if (!done && (error_is_sqlstate(err, "42P01") || error_is_sqlstate(err, "3F000"))) {
        error_hint(err, "It has just been dropped or renamed. Try again, with --exclude for tables "
                        "that come and go.");
    }
    buf_free(&sql);
    return done;
}

/*
 * The changes that init makes on the source.
 *
 * Applications go on working meanwhile, so no lock that stops them is waited for long, and no table
 * is in the publication while it lacks an identity.
 */
#include "command/init.h"

#include <stdlib.h>

#include "capture/pg_catalog_sql.h"
#include "command/interrupt.h"

#define SQLSTATE_LOCK_TIMEOUT "55P03"
#define SQLSTATE_DEADLOCK "40P01"
#define SQLSTATE_NO_FREE_SLOT "53400"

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
    FAILOVER_VERSION = 170000,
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

static bool set_identity(struct pg *pg, const struct source_table *table, const char *clause,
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

bool init_alter_identities(struct init *init, struct error *err)
{
    const struct source_tables *tables = &init->audit.tables;

    for (size_t i = 0; i < tables->count; i++) {
        const struct source_table *table = &tables->tables[i];

        if (!table->chosen || table->identity == IDENTITY_USABLE) {
            continue;
        }
        if (!interrupt_check(err) || !set_identity(init->audit.ends.source, table, "FULL", err)) {
            return false;
        }
        *ARRAY_PUSH(init->altered, init->altered_count) = table;
    }
    return true;
}

void init_restore_identities(struct init *init, struct problems *left)
{
    if (init->altered_count == 0) {
        return;
    }
    struct pg_options options = config_source_options(init->source);
    struct error err;
    struct pg *pg = pg_connect(&options, &err);

    for (size_t i = 0; i < init->altered_count; i++) {
        const struct source_table *table = init->altered[i];

        if (pg == NULL || !set_identity(pg, table, table->identity_clause, &err)) {
            error_hint(problems_add(left, "source table %s is left with replica identity FULL: %s",
                                    table->display, err.message),
                       "ALTER TABLE %s REPLICA IDENTITY %s;", table->sql_name,
                       table->identity_clause);
        }
    }
    pg_close(pg);
}

/* Publishes the next few chosen tables, and moves *next past them. */
static bool publish_some(struct init *init, size_t *next, struct error *err)
{
    const struct source_tables *tables = &init->audit.tables;
    struct buf sql = {0};
    size_t added = 0;

    buf_printf(&sql, WAIT_FOR_MILD_LOCK "ALTER PUBLICATION %s ADD TABLE", init->source->slot);
    for (; *next < tables->count && added < TABLES_AT_ONCE; (*next)++) {
        if (tables->tables[*next].chosen) {
            buf_printf(&sql, "%s ONLY %s", added++ > 0 ? "," : "", tables->tables[*next].sql_name);
        }
    }
    bool done = added == 0 || run_with_retries(init->audit.ends.source, buf_text(&sql), err);

    buf_free(&sql);
    return done;
}

bool init_publish(struct init *init, struct error *err)
{
    struct pg *pg = init->audit.ends.source;
    const char *sql = arena_printf(&init->arena, "CREATE PUBLICATION %s%s", init->source->slot,
                                   PQserverVersion(pg_raw(pg)) >= SENDS_GENERATED_VERSION
                                       ? " WITH (publish_generated_columns = stored)"
                                       : "");
    bool done = pg_run(pg, sql, PG_NO_PARAMS, err);

    for (size_t next = 0; done && next < init->audit.tables.count;) {
        done = interrupt_check(err) && publish_some(init, &next, err);
    }
    /* Changes nothing but the row's age: reception takes a newer membership for a gap. */
    sql =
        arena_printf(&init->arena, "ALTER PUBLICATION %s SET (publish_via_partition_root = false)",
                     init->source->slot);
    return (done && pg_run(pg, sql, PG_NO_PARAMS, err)) ||
           error_context(err, "could not create the publication");
}

/* Making a slot waits for every transaction that has written. Say so if one is not brand new. */
static void mention_old_writers(struct pg *pg)
{
    static const char sql[] =
        "SELECT string_agg(pid::text, ', ') FROM pg_stat_activity WHERE backend_xid IS NOT NULL"
        " AND (xact_start < now() - '2s'::interval) IS NOT FALSE HAVING count(*) > 0";
    struct error ignored;
    PGresult *result = pg_query(pg, sql, PG_NO_PARAMS, &ignored);

    if (PQntuples(result) > 0) {
        (void)fprintf(stderr, "Waiting for open transactions on the source to end (process %s).\n",
                      PQgetvalue(result, 0, 0));
    }
    PQclear(result);
}

/* The connection check makes the server give up the slot if this process is killed as it waits. */
bool init_create_slot(struct init *init, source_pos *position, struct error *err)
{
    struct pg *pg = init->audit.ends.source;
    const char *sql = arena_printf(
        &init->arena, "SELECT lsn FROM pg_create_logical_replication_slot($1, 'pgoutput'%s)",
        PQserverVersion(pg_raw(pg)) >= FAILOVER_VERSION ? ", failover => true" : "");
    struct error unsupported;

    (void)pg_run(pg, "SET client_connection_check_interval = '1s'", PG_NO_PARAMS, &unsupported);
    mention_old_writers(pg);

    PGresult *result = interrupt_check(err) && pg_run(pg, "SET lock_timeout = 0", PG_NO_PARAMS, err)
                           ? pg_query(pg, sql, PG_PARAMS(init->source->slot), err)
                           : NULL;

    if (result == NULL) {
        if (error_is_sqlstate(err, SQLSTATE_NO_FREE_SLOT)) {
            error_hint(err, "Others have just taken the last ones. Raise max_replication_slots.");
        }
        return error_context(err, "could not create the replication slot");
    }
    *position = pg_lsn(result, 0, 0);
    PQclear(result);
    return true;
}

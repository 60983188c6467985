/*
 * Takes a snapshot from a temporary slot, whose consistent point is the snapshot's position.
 *
 * An ordinary session takes the snapshot over and exports it again, so that the slot is gone at
 * once and holds back no WAL while the tables are copied.
 */
#include "clone/snapshot.h"

#include <inttypes.h>
#include <poll.h>
#include <stdlib.h>

#include "common/log.h"
#include "common/sql.h"

#define NO_SLOT_SQLSTATE "53400"

enum {
    QUIET_WAIT_MS = 1000,
    SLOT_ATTEMPTS = 30,
    SLOT_RETRY_MS = 100,
};

static void add_begin(struct buf *sql, const char *snapshot_name)
{
    buf_add_text(sql, "BEGIN ISOLATION LEVEL REPEATABLE READ READ ONLY; SET TRANSACTION SNAPSHOT ");
    sql_add_literal(sql, snapshot_name);
    buf_add_char(sql, ';');
}

static void say_who_is_awaited(struct pg *source, const struct pg *walsender)
{
    static const char sql[] = "SELECT string_agg(CASE pid WHEN 0 THEN 'a prepared transaction'"
                              " ELSE 'the transaction of process ' || pid END, ', ')"
                              " FROM unnest(pg_blocking_pids($1)) pid";
    struct error ignored;
    PGresult *result =
        pg_query(source, sql, PG_PARAMS(pg_int_text(pg_backend_pid(walsender)).text), &ignored);
    bool known = result != NULL && !PQgetisnull(result, 0, 0);

    log_info("the snapshot waits until the writers that are open in the source's cluster end%s%s",
             known ? ", first " : "", known ? PQgetvalue(result, 0, 0) : "");
    PQclear(result);
}

static PGresult *create_slot(struct pg *walsender, struct pg *source, struct error *err)
{
    struct pollfd socket = {.fd = PQsocket(pg_raw(walsender)), .events = POLLIN};
    char *sql = memory_printf(
        "CREATE_REPLICATION_SLOT penstock_clone_%d TEMPORARY LOGICAL pgoutput EXPORT_SNAPSHOT",
        pg_backend_pid(walsender));
    bool sent = PQsendQuery(pg_raw(walsender), sql) == 1 || pg_fail(walsender, NULL, err);

    free(sql);
    if (!sent || !pg_flush(walsender, err)) {
        return NULL;
    }
    if (poll(&socket, 1, QUIET_WAIT_MS) == 0) {
        say_who_is_awaited(source, walsender);
    }
    return pg_finish(walsender, err);
}

/* Another snapshot may have the last slot for a moment. For longer, only the operator can help. */
static PGresult *await_slot(struct pg *walsender, struct pg *source, struct error *err)
{
    for (int attempt = 0; attempt < SLOT_ATTEMPTS; attempt++) {
        PGresult *slot = create_slot(walsender, source, err);

        if (slot != NULL || !error_is_sqlstate(err, NO_SLOT_SQLSTATE)) {
            return slot;
        }
        clock_sleep_ms(SLOT_RETRY_MS);
    }
    err->kind = ERROR_OPERATOR;
    error_hint(err, "A snapshot needs one more slot for a moment. Drop an unused one, or raise "
                    "max_replication_slots. For a clone, then run \"penstock import resume\".");
    return NULL;
}

static bool take_over(struct pg *source, const PGresult *slot, struct arena *arena,
                      struct snapshot *snapshot, struct error *err)
{
    struct buf sql = {0};

    add_begin(&sql, PQgetvalue(slot, 0, PQfnumber(slot, "snapshot_name")));
    buf_add_text(&sql, "SELECT pg_export_snapshot()");

    PGresult *result = pg_query(source, buf_text(&sql), PG_NO_PARAMS, err);

    buf_free(&sql);
    if (result == NULL) {
        return false;
    }
    *snapshot = (struct snapshot){
        .name = arena_text(arena, PQgetvalue(result, 0, 0)),
        .position = pg_lsn(slot, 0, PQfnumber(slot, "consistent_point")),
        .taken_at = clock_wall_us(),
    };
    PQclear(result);
    return true;
}

bool snapshot_take(struct links *links, struct arena *arena, struct snapshot *snapshot,
                   struct error *err)
{
    struct pg_options options = links_source_options(links);

    options.replication = true;

    struct pg *source = links_source(links, err);
    struct pg *walsender = source != NULL ? pg_connect(&options, err) : NULL;
    PGresult *slot = walsender != NULL ? await_slot(walsender, source, err) : NULL;
    bool taken = slot != NULL && take_over(source, slot, arena, snapshot, err);

    PQclear(slot);
    pg_close(walsender);
    return taken || error_context(err, "could not take a snapshot of the source");
}

/* The catalog's rows are those of the snapshot, while the functions look at the present. */
static void add_intact_query(struct buf *sql, const struct table_def *table, struct arena *arena)
{
    const char *name = sql_qualified(arena, table->name.schema, table->name.name);

    buf_printf(sql,
               "LOCK TABLE ONLY %s IN ACCESS SHARE MODE;"
               "SELECT FROM pg_class c WHERE c.oid = %" PRIu32 " AND c.oid = %s::regclass"
               " AND c.relfilenode = pg_relation_filenode(c.oid) AND NOT EXISTS ("
               "  SELECT FROM pg_attribute WHERE attrelid = c.oid AND attnum > 0"
               "  AND NOT attisdropped AND attname::text IS DISTINCT FROM"
               "  (pg_identify_object_as_address(c.tableoid, attrelid, attnum)).object_names[3])",
               name, table->relation, sql_literal(arena, name));
}

bool snapshot_open_table(const struct snapshot *snapshot, struct pg *pg,
                         const struct table_def *table, bool *intact, struct error *err)
{
    struct arena arena = {0};
    struct buf sql = {0};

    if (PQtransactionStatus(pg_raw(pg)) == PQTRANS_IDLE) {
        add_begin(&sql, snapshot->name);
    }
    add_intact_query(&sql, table, &arena);

    PGresult *result = pg_query(pg, buf_text(&sql), PG_NO_PARAMS, err);
    bool answered =
        result != NULL || error_is_sqlstate(err, "42P01") || error_is_sqlstate(err, "3F000");

    /* An identifier that is not valid means that the session which held the snapshot was lost. */
    if (!answered && (error_is_sqlstate(err, "22023") || error_is_sqlstate(err, "42704"))) {
        err->kind = ERROR_RETRY;
    }
    *intact = PQntuples(result) > 0;
    PQclear(result);
    buf_free(&sql);
    arena_free(&arena);
    return answered;
}

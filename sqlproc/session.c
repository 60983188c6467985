/*
 * The pipeline to the target.
 *
 * It is synchronized only when it is settled. Until then an error makes the server skip all that
 * follows, which is what lets a COMMIT travel behind statements whose results are not in yet.
 */
#include "sqlproc/session.h"

#include <inttypes.h>
#include <stdlib.h>

enum {
    MAX_PENDING = 2048, /* libpq slows down quadratically behind a longer queue */
    FLUSH_BYTES = 64 * 1024,
};

struct pending {
    const struct row *about;
    struct statement *prepares; /* or NULL */
    size_t expected_rows;
};

struct session {
    struct pg_options options;
    bool replica_role;
    const struct import_config *import;
    struct pg *pg;
    uint64_t epoch;
    uint32_t statement_count;
    enum planning planning;
    struct statement set_planning[PLANNING_COUNT];
    struct pending pending[MAX_PENDING];
    size_t pending_count;
    bool has_counts_to_check;
    const struct row *culprit;
    char constraint[TABLE_NAME_SIZE];
};

#define PLANNER_SETTINGS(lookup, scan, cache, local)                 \
    "SELECT set_config('enable_nestloop', '" lookup "', " local ")," \
    " set_config('enable_hashjoin', '" scan "', " local "),"         \
    " set_config('enable_seqscan', '" scan "', " local "),"          \
    " set_config('enable_bitmapscan', '" scan "', " local "),"       \
    " set_config('plan_cache_mode', '" cache "', " local ")"
#define LOOKUP_SETTINGS(local) PLANNER_SETTINGS("on", "off", "force_generic_plan", local)

/*
 * Commits are not flushed unless the importer asks: after a crash of the target, the progress rows
 * have gone back with the data, and the queue still holds the rest.
 */
/* clang-format off */
static const char set_up[] =
    "SET synchronous_commit = off; SET enable_mergejoin = off; SET enable_memoize = off;"
    "SET max_parallel_workers_per_gather = 0; SET work_mem = '64MB';"
    "SET client_connection_check_interval = '1s';"
    "SELECT set_config('penstock.backend', pg_backend_pid()::text, false);"
    LOOKUP_SETTINGS("false");
/* clang-format on */

const char session_intact_sql[] =
    "current_setting('penstock.backend', true) IS NOT DISTINCT FROM pg_backend_pid()::text";

struct session *session_new(const struct pg_options *options, bool replica_role,
                            const struct import_config *import)
{
    struct session *session = NEW(struct session, 1);

    session->options = *options;
    session->replica_role = replica_role;
    session->import = import;
    session->epoch = 1;
    return session;
}

void session_free(struct session *session)
{
    if (session != NULL) {
        session_disconnect(session);
        free(session);
    }
}

static bool enter_pipeline(struct session *session, struct error *err)
{
    return PQenterPipelineMode(pg_raw(session->pg)) == 1 || pg_fail(session->pg, NULL, err);
}

static bool set_timeouts(struct session *session, struct error *err)
{
    const struct import_config *import = session->import;

    return (import->lock_timeout_ms == 0 && import->statement_timeout_ms == 0) ||
           pg_run(session->pg,
                  "SELECT set_config('lock_timeout', $1, false),"
                  " set_config('statement_timeout', $2, false)",
                  PG_PARAMS(pg_int_text(import->lock_timeout_ms).text,
                            pg_int_text(import->statement_timeout_ms).text),
                  err);
}

bool session_connect(struct session *session, struct error *err)
{
    session->culprit = NULL;
    if (session->pg != NULL) {
        return true;
    }
    session->pg = pg_connect(&session->options, err);
    if (session->pg == NULL || !pg_run(session->pg, set_up, PG_NO_PARAMS, err) ||
        !set_timeouts(session, err) ||
        (session->replica_role &&
         !pg_run(session->pg, "SET session_replication_role = replica", PG_NO_PARAMS, err))) {
        session_disconnect(session);
        return false;
    }
    return true;
}

void session_disconnect(struct session *session)
{
    pg_close(session->pg);
    session->pg = NULL;
    session->epoch++;
    session->pending_count = 0;
    session->planning = PLANNING_LOOKUP;
}

int session_socket(const struct session *session)
{
    return session->pg != NULL ? PQsocket(pg_raw(session->pg)) : -1;
}

bool session_check_idle(struct session *session, struct error *err)
{
    PGconn *raw = pg_raw(session->pg);

    return (PQconsumeInput(raw) == 1 && PQstatus(raw) == CONNECTION_OK) ||
           pg_fail(session->pg, NULL, err);
}

struct pg *session_pg(const struct session *session)
{
    return session->pg;
}

bool session_in_transaction(const struct session *session)
{
    return session->pg != NULL && PQtransactionStatus(pg_raw(session->pg)) != PQTRANS_IDLE;
}

bool session_use_encoding(struct session *session, const char *encoding, struct error *err)
{
    return pg_char_to_encoding(encoding) == PQclientEncoding(pg_raw(session->pg)) ||
           pg_run(session->pg, "SELECT set_config('client_encoding', $1, false)",
                  PG_PARAMS(encoding), err);
}

static bool check_count(PGresult *result, size_t expected_rows, struct error *err)
{
    if (expected_rows == 0 || strtoull(PQcmdTuples(result), NULL, 10) == expected_rows) {
        return true;
    }
    return error_set(err, ERROR_OPERATOR, "a statement found %s of %zu rows", PQcmdTuples(result),
                     expected_rows);
}

/* Takes one statement's results. Only the first failure of a pipeline goes into err. */
static bool take_results(struct session *session, const struct pending *pending, bool *failed,
                         struct error *err)
{
    struct error lost;
    PGresult *result = NULL;

    while (pg_next_result(session->pg, &result, *failed ? &lost : err)) {
        ExecStatusType status = PQresultStatus(result);

        if (result == NULL) {
            return true;
        }
        if (status != PGRES_COMMAND_OK && status != PGRES_TUPLES_OK) {
            if (pending->prepares != NULL) {
                pending->prepares->epoch = 0;
            }
            if (!*failed) {
                const char *constraint = PQresultErrorField(result, PG_DIAG_CONSTRAINT_NAME);

                (void)snprintf(session->constraint, sizeof(session->constraint), "%s",
                               constraint != NULL ? constraint : "");
                *failed = !pg_fail(session->pg, result, err);
                session->culprit = pending->about;
            }
        } else if (!*failed && !check_count(result, pending->expected_rows, err)) {
            *failed = true;
            session->culprit = pending->about;
        }
        PQclear(result);
        if (PQstatus(pg_raw(session->pg)) != CONNECTION_OK) {
            return false;
        }
    }
    return false;
}

static bool take_synchronization(struct session *session, struct error *err)
{
    PGresult *result = NULL;

    if (!pg_next_result(session->pg, &result, err)) {
        return false;
    }
    bool taken = (PQresultStatus(result) == PGRES_PIPELINE_SYNC &&
                  PQexitPipelineMode(pg_raw(session->pg)) == 1) ||
                 pg_fail(session->pg, result, err);

    PQclear(result);
    return taken;
}

bool session_settle(struct session *session, struct error *err)
{
    size_t count = session->pending_count;
    bool failed = false;
    struct error later;

    session->pending_count = 0;
    session->has_counts_to_check = false;
    if (count == 0) {
        return true;
    }
    if (PQpipelineSync(pg_raw(session->pg)) != 1) {
        return pg_fail(session->pg, NULL, err);
    }
    for (size_t i = 0; i < count; i++) {
        if (!take_results(session, &session->pending[i], &failed, err)) {
            err->kind = ERROR_RETRY;
            return false;
        }
    }
    return take_synchronization(session, failed ? &later : err) && !failed;
}

static bool make_room(struct session *session, struct error *err)
{
    if (session->pending_count == MAX_PENDING && !session_settle(session, err)) {
        return false;
    }
    return session->pending_count > 0 || enter_pipeline(session, err);
}

static bool note_sent(struct session *session, int sent, struct pending pending, struct error *err)
{
    if (sent != 1) {
        return pg_fail(session->pg, NULL, err);
    }
    session->pending[session->pending_count++] = pending;
    session->has_counts_to_check = session->has_counts_to_check || pending.expected_rows > 0;
    return true;
}

struct statement_name {
    char text[24];
};

static struct statement_name name_of(const struct statement *statement)
{
    struct statement_name name;

    (void)snprintf(name.text, sizeof(name.text), "penstock_%" PRIu32, statement->number);
    return name;
}

uint64_t session_epoch(const struct session *session)
{
    return session->epoch;
}

bool session_is_prepared(const struct session *session, const struct statement *statement)
{
    return statement->epoch == session->epoch;
}

bool session_prepare(struct session *session, struct statement *statement, const char *sql,
                     const struct arguments *arguments, const struct row *about, struct error *err)
{
    if (!make_room(session, err)) {
        return false;
    }
    *statement = (struct statement){session->epoch, ++session->statement_count};

    int sent = PQsendPrepare(pg_raw(session->pg), name_of(statement).text, sql,
                             arguments->types != NULL ? arguments->count : 0, arguments->types);

    return note_sent(session, sent, (struct pending){about, statement, 0}, err);
}

bool session_execute(struct session *session, const struct statement *statement,
                     const struct arguments *arguments, const struct row *about, struct error *err)
{
    size_t bytes = 0;

    if (!make_room(session, err)) {
        return false;
    }
    int sent = PQsendQueryPrepared(pg_raw(session->pg), name_of(statement).text, arguments->count,
                                   arguments->values, arguments->lengths, arguments->formats, 0);

    for (int i = 0; arguments->lengths != NULL && i < arguments->count; i++) {
        bytes += (size_t)arguments->lengths[i];
    }
    /* The server can start on a large statement while the next is being made. */
    return note_sent(session, sent, (struct pending){about, NULL, arguments->expected_rows}, err) &&
           (bytes < FLUSH_BYTES || pg_flush(session->pg, err));
}

bool session_send(struct session *session, const char *sql, const struct row *about,
                  struct error *err)
{
    return make_room(session, err) &&
           note_sent(session,
                     PQsendQueryParams(pg_raw(session->pg), sql, 0, NULL, NULL, NULL, NULL, 0),
                     (struct pending){about, NULL, 0}, err);
}

bool session_plan_for(struct session *session, enum planning planning, struct error *err)
{
    static const char *const sql[] = {
        [PLANNING_LOOKUP] = LOOKUP_SETTINGS("true"),
        [PLANNING_SCAN] = PLANNER_SETTINGS("off", "on", "force_custom_plan", "true"),
        [PLANNING_FREE] = PLANNER_SETTINGS("on", "on", "auto", "true"),
    };
    static const struct arguments none = {0};
    struct statement *statement = &session->set_planning[planning];

    if (planning == session->planning) {
        return true;
    }
    session->planning = planning;
    return (session_is_prepared(session, statement) ||
            session_prepare(session, statement, sql[planning], &none, NULL, err)) &&
           session_execute(session, statement, &none, NULL, err);
}

struct pg *session_copy_begin(struct session *session, const char *sql, const struct row *about,
                              struct error *err)
{
    if (!session_settle(session, err)) {
        return NULL;
    }
    session->culprit = about;
    return pg_run(session->pg, sql, PG_NO_PARAMS, err) ? session->pg : NULL;
}

bool session_copy_end(struct session *session, size_t expected_rows, struct error *err)
{
    uint64_t rows = 0;

    if (!pg_copy_end(session->pg, &rows, err)) {
        return false;
    }
    if (rows != expected_rows) {
        return error_set(err, ERROR_OPERATOR, "COPY stored %" PRIu64 " of %zu rows", rows,
                         expected_rows);
    }
    session->culprit = NULL;
    return true;
}

bool session_finish(struct session *session, const char *sql, struct error *err)
{
    session->planning = PLANNING_LOOKUP;
    session->culprit = NULL;
    return (!session->has_counts_to_check || session_settle(session, err)) &&
           session_send(session, sql, NULL, err) && session_settle(session, err);
}

bool session_forget(struct session *session, struct error *err)
{
    session->epoch++;
    return session_send(session, "DEALLOCATE ALL", NULL, err);
}

const struct row *session_culprit(const struct session *session)
{
    return session->culprit;
}

const char *session_constraint(const struct session *session)
{
    return session->constraint;
}

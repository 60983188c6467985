/* Runs commands on a non-blocking connection, and turns libpq's failures into errors. */
#include "common/pg_private.h"

#include <errno.h>
#include <inttypes.h>
#include <poll.h>
#include <stdlib.h>
#include <sys/param.h>

#include "common/memory.h"
#include "common/trace.h"

enum {
    COPY_PIECE_BYTES = 256 * 1024
};

static bool is_transient(const char *sqlstate)
{
    static const char *const prefixes[] = {
        "08",    /* connection */
        "40",    /* deadlock, serialization */
        "53",    /* disk, memory or connection slots */
        "57",    /* shutdown, cancel */
        "55P03", /* lock not available */
        "25006", /* read-only, as during a failover */
    };

    for (size_t i = 0; i < COUNT_OF(prefixes); i++) {
        if (strncmp(sqlstate, prefixes[i], strlen(prefixes[i])) == 0) {
            return true;
        }
    }
    return false;
}

/* A data exception (class 22) quotes the offending value, which must not reach a log. */
static void copy_without_values(struct error *err, const char *message)
{
    const char *first = strchr(message, '"');
    const char *last = strrchr(message, '"');

    if (first == last) {
        error_set(err, ERROR_OPERATOR, "%s", message);
    } else {
        error_set(err, ERROR_OPERATOR, "%.*s\"...%s", (int)(first - message), message, last);
    }
}

bool pg_fail(const struct pg *pg, const PGresult *result, struct error *err)
{
    const char *sqlstate = PQresultErrorField(result, PG_DIAG_SQLSTATE);
    const char *message = PQresultErrorField(result, PG_DIAG_MESSAGE_PRIMARY);

    if (sqlstate == NULL || message == NULL) {
        message = PQerrorMessage(pg->raw);
        return error_set(err, ERROR_RETRY, "lost the connection to the %s: %.*s", pg->options.label,
                         (int)strcspn(message, "\n"), message);
    }
    if (strncmp(sqlstate, "22", 2) == 0) {
        copy_without_values(err, message);
    } else {
        error_set(err, is_transient(sqlstate) ? ERROR_RETRY : ERROR_OPERATOR, "%s", message);
    }
    (void)snprintf(err->sqlstate, sizeof(err->sqlstate), "%s", sqlstate);
    return false;
}

/*
 * A backend that has only just answered looks like one that was cut off, so a bad verdict counts
 * only if the socket stays silent for a moment after it.
 */
static bool await_socket(struct pg *pg, short events, struct error *err)
{
    struct pollfd socket = {.fd = PQsocket(pg->raw), .events = events};
    int timeout_ms = (int)MIN(pg->options.timeout_ms, INT32_MAX);
    bool suspect = false;

    if (socket.fd < 0) {
        return pg_fail(pg, NULL, err);
    }
    for (;;) {
        struct trace_mark began = trace_begin();
        int ready = poll(&socket, 1, suspect ? MIN(timeout_ms, 1000) : timeout_ms);

        trace_waited(began);
        if (ready > 0) {
            return (socket.revents & ~POLLOUT) == 0 || PQconsumeInput(pg->raw) == 1 ||
                   pg_fail(pg, NULL, err);
        }
        if (ready < 0 && errno != EINTR) {
            return error_os(err, "could not wait for the %s", pg->options.label);
        }
        if (ready == 0 && suspect) {
            return error_set(err, ERROR_RETRY, "the connection to the %s has gone silent",
                             pg->options.label);
        }
        suspect = suspect || (ready == 0 && !pg_backend_is_busy(pg));
    }
}

bool pg_await_input(struct pg *pg, struct error *err)
{
    return await_socket(pg, POLLIN, err);
}

bool pg_flush(struct pg *pg, struct error *err)
{
    int unsent = 0;

    while ((unsent = PQflush(pg->raw)) > 0) {
        if (!await_socket(pg, POLLIN | POLLOUT, err)) {
            return false;
        }
    }
    return unsent == 0 || pg_fail(pg, NULL, err);
}

bool pg_next_result(struct pg *pg, PGresult **result, struct error *err)
{
    while (PQisBusy(pg->raw)) {
        if (!pg_flush(pg, err) || (PQisBusy(pg->raw) && !pg_await_input(pg, err))) {
            return false;
        }
    }
    *result = PQgetResult(pg->raw);
    return true;
}

static bool begins_copy(const PGresult *result)
{
    ExecStatusType status = PQresultStatus(result);

    return status == PGRES_COPY_IN || status == PGRES_COPY_OUT || status == PGRES_COPY_BOTH;
}

PGresult *pg_finish(struct pg *pg, struct error *err)
{
    PGresult *last = NULL;
    PGresult *next = NULL;
    bool connected = true;

    while (!begins_copy(last) && (connected = pg_next_result(pg, &next, err)) && next != NULL) {
        if (last != NULL && PQresultStatus(last) == PGRES_FATAL_ERROR) {
            PQclear(next);
        } else {
            PQclear(last);
            last = next;
        }
    }
    /* The server's last words say more than the loss of the connection that follows them. */
    if (PQresultStatus(last) == PGRES_FATAL_ERROR && (connected || last != NULL)) {
        pg_fail(pg, last, err);
    } else if (connected) {
        return last;
    }
    PQclear(last);
    return NULL;
}

PGresult *pg_query(struct pg *pg, const char *sql, struct pg_params params, struct error *err)
{
    int sent = params.count == 0 ? PQsendQuery(pg->raw, sql)
                                 : PQsendQueryParams(pg->raw, sql, params.count, NULL,
                                                     params.values, NULL, NULL, 0);

    if (sent == 0) {
        pg_fail(pg, NULL, err);
        return NULL;
    }
    return pg_finish(pg, err);
}

bool pg_run(struct pg *pg, const char *sql, struct pg_params params, struct error *err)
{
    PGresult *result = pg_query(pg, sql, params, err);
    bool succeeded = result != NULL;

    PQclear(result);
    return succeeded;
}

bool pg_begin_trial(struct pg *pg, bool *nested, struct error *err)
{
    *nested = PQtransactionStatus(pg_raw(pg)) != PQTRANS_IDLE;
    return pg_run(pg, *nested ? "SAVEPOINT trial" : "BEGIN ISOLATION LEVEL REPEATABLE READ",
                  PG_NO_PARAMS, err);
}

bool pg_end_trial(struct pg *pg, bool nested, struct error *err)
{
    return pg_run(pg, nested ? "ROLLBACK TO trial; RELEASE trial" : "ROLLBACK", PG_NO_PARAMS, err);
}

bool pg_copy_put(struct pg *pg, struct slice data, struct error *err)
{
    for (size_t sent = 0; sent < data.length; sent += COPY_PIECE_BYTES) {
        int length = (int)MIN(data.length - sent, COPY_PIECE_BYTES);

        if (PQputCopyData(pg->raw, data.data + sent, length) != 1) {
            return pg_fail(pg, NULL, err);
        }
        if (!pg_flush(pg, err)) {
            return false;
        }
    }
    return true;
}

bool pg_copy_end(struct pg *pg, uint64_t *rows, struct error *err)
{
    if (PQputCopyEnd(pg->raw, NULL) != 1) {
        return pg_fail(pg, NULL, err);
    }
    PGresult *result = pg_finish(pg, err);

    if (result == NULL) {
        return false;
    }
    *rows = strtoull(PQcmdTuples(result), NULL, 10);
    PQclear(result);
    return true;
}

bool pg_copy_get(struct pg *pg, struct slice *row, struct error *err)
{
    int length = 0;

    PQfreemem(pg->copy_row);
    pg->copy_row = NULL;
    while ((length = PQgetCopyData(pg->raw, &pg->copy_row, 1)) == 0) {
        if (!pg_await_input(pg, err)) {
            return false;
        }
    }
    *row = (struct slice){pg->copy_row, length > 0 ? (size_t)length : 0};
    if (length > 0) {
        return true;
    }
    if (length < -1) {
        return pg_fail(pg, NULL, err);
    }
    PGresult *result = pg_finish(pg, err);
    bool succeeded = result != NULL;

    PQclear(result);
    return succeeded;
}

bool pg_bool(const PGresult *result, int row, int column)
{
    return PQgetvalue(result, row, column)[0] == 't';
}

int64_t pg_int(const PGresult *result, int row, int column)
{
    return strtoll(PQgetvalue(result, row, column), NULL, 10);
}

source_pos pg_lsn(const PGresult *result, int row, int column)
{
    char *slash = NULL;
    source_pos high = strtoull(PQgetvalue(result, row, column), &slash, 16);

    return *slash == '/' ? high << 32 | strtoull(slash + 1, NULL, 16) : 0;
}

struct pg_text pg_int_text(int64_t value)
{
    struct pg_text result;

    (void)snprintf(result.text, sizeof(result.text), "%" PRId64, value);
    return result;
}

struct pg_text pg_lsn_text(source_pos position)
{
    struct pg_text result;

    (void)snprintf(result.text, sizeof(result.text), SOURCE_POS_FORMAT, SOURCE_POS_ARGS(position));
    return result;
}

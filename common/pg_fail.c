/* Turns libpq's failures into errors, and judges whether they may pass. */
#include "common/pg_private.h"

#include "common/memory.h"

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

/*
 * A query reads the catalog's rows under its snapshot, while the functions that it calls look at
 * the present. Internal errors are not translated, and the others keep the word "OID".
 */
static bool has_raced_with_ddl(const char *sqlstate, const char *message)
{
    static const struct {
        const char *sqlstate;
        const char *words;
    } symptoms[] = {
        {"XX000", "could not open relation"},
        {"XX000", "cache lookup failed"},
        {"XX000", "could not find tuple"},
        {"XX000", "invalid attnum"},
        {"XX000", "tuple concurrently"},
        {"42P01", " OID "},
        {"42704", " OID "},
        {"42883", " OID "},
        {"3F000", " OID "},
    };

    for (size_t i = 0; i < COUNT_OF(symptoms); i++) {
        if (strcmp(sqlstate, symptoms[i].sqlstate) == 0 &&
            strstr(message, symptoms[i].words) != NULL) {
            return true;
        }
    }
    return false;
}

bool pg_outdated(const struct pg *pg, struct error *err)
{
    error_set(err, ERROR_RETRY, "the catalog of the %s has changed while it was read",
              pg->options.label);
    (void)snprintf(err->sqlstate, sizeof(err->sqlstate), SQLSTATE_OUTDATED);
    return error_hint(err, "Try again when fewer objects are being altered or dropped there.");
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
    if (has_raced_with_ddl(sqlstate, message)) {
        pg_outdated(pg, err);
        return error_detail(err, "cause: %s", message);
    }
    if (strncmp(sqlstate, "22", 2) == 0) {
        copy_without_values(err, message);
    } else {
        error_set(err, is_transient(sqlstate) ? ERROR_RETRY : ERROR_OPERATOR, "%s", message);
    }
    (void)snprintf(err->sqlstate, sizeof(err->sqlstate), "%s", sqlstate);
    return false;
}

/* Compares two databases row by row, without holding a table in memory. */
#include "tests/support/cluster.h"

#include <string.h>

/* Yields each table's name and the statement that lists its rows. */
static const char tables_query[] =
    "SELECT format('%I.%I', nspname, relname), format("
    "    'COPY (SELECT ROW(%s)::text COLLATE \"C\" FROM ONLY %I.%I ORDER BY 1) TO STDOUT',"
    "    (SELECT string_agg(quote_ident(attname), ', ' ORDER BY attnum) FROM pg_attribute"
    "     WHERE attrelid = c.oid AND attnum > 0 AND NOT attisdropped), nspname, relname)"
    " FROM pg_class c JOIN pg_namespace n ON n.oid = relnamespace"
    " WHERE relkind = 'r' AND relpersistence = 'p'"
    "   AND nspname NOT IN ('pg_catalog', 'information_schema', 'penstock') ORDER BY 1";

struct rows {
    PGconn *connection;
    char *row; /* NULL after the last */
    const char *error;
};

static void note_error(struct rows *rows, PGresult *result)
{
    if (PQresultStatus(result) == PGRES_FATAL_ERROR) {
        rows->error = fixture_printf("%s", PQerrorMessage(rows->connection));
    }
    PQclear(result);
}

static void next_row(struct rows *rows)
{
    PQfreemem(rows->row);
    rows->row = NULL;
    if (PQgetCopyData(rows->connection, &rows->row, 0) < 0) {
        for (PGresult *result; (result = PQgetResult(rows->connection)) != NULL;) {
            note_error(rows, result);
        }
    }
}

static struct rows first_row(PGconn *connection, const char *sql)
{
    struct rows rows = {.connection = connection};

    note_error(&rows, PQexec(connection, sql));
    if (rows.error == NULL) {
        next_row(&rows);
    }
    return rows;
}

static const char *describe(const struct rows *rows)
{
    if (rows->error != NULL) {
        return rows->error;
    }
    return rows->row != NULL ? rows->row : "no more rows\n";
}

static const char *table_difference(PGconn *source, PGconn *target, const char *name,
                                    const char *sql)
{
    struct rows ours = first_row(source, sql);
    struct rows theirs = first_row(target, sql);
    const char *difference = NULL;

    while (ours.row != NULL && theirs.row != NULL && strcmp(ours.row, theirs.row) == 0) {
        next_row(&ours);
        next_row(&theirs);
    }
    if (ours.row != NULL || theirs.row != NULL || ours.error != NULL || theirs.error != NULL) {
        difference = fixture_printf("table %s differs\n  source: %.300s  target: %.300s", name,
                                    describe(&ours), describe(&theirs));
    }
    while (ours.row != NULL) {
        next_row(&ours);
    }
    while (theirs.row != NULL) {
        next_row(&theirs);
    }
    return difference;
}

const char *db_difference(struct db *source, struct db *target)
{
    PGconn *ours = db_connection(source);
    PGconn *theirs = db_connection(target);
    PGresult *tables = PQexec(ours, tables_query);
    const char *difference = NULL;

    if (PQntuples(tables) == 0) {
        difference = fixture_printf("found no tables to compare %s", PQerrorMessage(ours));
    }
    for (int i = 0; i < PQntuples(tables) && difference == NULL; i++) {
        difference =
            table_difference(ours, theirs, PQgetvalue(tables, i, 0), PQgetvalue(tables, i, 1));
    }
    PQclear(tables);
    return difference;
}

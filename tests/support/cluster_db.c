/* Databases, and the test's own sessions in them. */
#include "tests/support/cluster.h"

#include <signal.h>
#include <string.h>

#include "common/bytes.h"
#include "tests/support/scratch.h"

/* These win over a database's own defaults, so that equal values print alike everywhere. */
#define SESSION_SETTINGS                                                                      \
    "-c DateStyle=ISO,MDY -c IntervalStyle=postgres -c TimeZone=UTC -c extra_float_digits=3 " \
    "-c bytea_output=hex -c lc_monetary=C -c search_path=public -c client_min_messages=error"

static void close_session(void *object, bool failed)
{
    struct db *db = object;

    (void)failed;
    PQfinish(db->connection);
    db->connection = NULL;
}

struct db *db_open(struct cluster *cluster, const char *name)
{
    struct db *db = ARENA_NEW(fixture_arena(), struct db, 1);

    db->cluster = cluster;
    db->name = name;
    db->conninfo =
        fixture_printf("host=127.0.0.1 port=%d user=postgres dbname=%s", cluster->port, name);
    fixture_defer(close_session, db);
    return db;
}

PGconn *db_connection(struct db *db)
{
    if (PQstatus(db->connection) != CONNECTION_OK || db->connected_to != db->cluster->pid) {
        PQfinish(db->connection);
        db->connection = PQconnectdb(fixture_printf("%s application_name=test options='%s'",
                                                    db->conninfo, SESSION_SETTINGS));
        db->connected_to = db->cluster->pid;
    }
    if (PQstatus(db->connection) != CONNECTION_OK) {
        fixture_fail("%s", PQerrorMessage(db->connection));
    }
    return db->connection;
}

static void print_server_errors(const struct db *db)
{
    const char *tag = fixture_printf("] %s ", db->name);
    char *log = scratch_read(fixture_printf("%s/log", db->cluster->directory));
    int left = 20;

    for (const char *line; left > 0 && (line = strsep(&log, "\n")) != NULL;) {
        if (strstr(line, tag) != NULL && strstr(line, " LOG: ") == NULL &&
            strstr(line, " DETAIL: ") == NULL && strstr(line, " STATEMENT: ") == NULL) {
            printf("postgres: %.300s\n", line);
            left--;
        }
    }
}

/* Gives up quietly: a test may leave a cluster down, or a database that cannot be dropped. */
static void drop_database(void *object, bool failed)
{
    const struct db *db = object;

    if (failed) {
        print_server_errors(db);
    }
    if (db->cluster->pid != 0) {
        PGconn *admin = PQconnectdb(db_open(db->cluster, "postgres")->conninfo);

        PQclear(
            PQexec(admin, fixture_printf("SELECT pg_terminate_backend(active_pid, 5000) FROM "
                                         "pg_replication_slots WHERE database = '%s' AND active",
                                         db->name)));
        PQclear(PQexec(admin, fixture_printf("DROP DATABASE %s (FORCE)", db->name)));
        PQfinish(admin);
    }
}

struct db *db_create_with(struct cluster *cluster, const char *options)
{
    static unsigned count;
    struct db *admin = db_open(cluster, "postgres");
    const char *name = fixture_printf("db%u", ++count);

    db_run(admin, "CREATE DATABASE %s TEMPLATE template0 %s", name, options);
    close_session(admin, false);
    fixture_defer(drop_database, db_open(cluster, name));
    return db_open(cluster, name);
}

struct db *db_create(struct cluster *cluster)
{
    return db_create_with(cluster, "");
}

static const char *result_text(const PGresult *result)
{
    struct buf text = {0};

    for (int row = 0; row < PQntuples(result); row++) {
        buf_add_text(&text, row > 0 ? "\n" : "");
        for (int column = 0; column < PQnfields(result); column++) {
            buf_add_text(&text, column > 0 ? "|" : "");
            buf_add_text(&text, PQgetisnull(result, row, column) ? "NULL"
                                                                 : PQgetvalue(result, row, column));
        }
    }
    const char *copy = arena_text(fixture_arena(), buf_text(&text));

    buf_free(&text);
    return copy;
}

static const char *query(struct db *db, const char *sql)
{
    PGresult *result = PQexec(db_connection(db), sql);
    ExecStatusType status = PQresultStatus(result);
    const char *text = result_text(result);

    PQclear(result);
    if (status != PGRES_TUPLES_OK && status != PGRES_COMMAND_OK) {
        fixture_fail("%.500s\n  %s", sql, PQerrorMessage(db->connection));
    }
    return text;
}

void db_run(struct db *db, const char *format, ...)
{
    va_list arguments;

    va_start(arguments, format);
    const char *sql = fixture_vprintf(format, arguments);
    va_end(arguments);
    query(db, sql);
}

const char *db_text(struct db *db, const char *format, ...)
{
    va_list arguments;

    va_start(arguments, format);
    const char *sql = fixture_vprintf(format, arguments);
    va_end(arguments);
    return query(db, sql);
}

void db_wait(struct db *db, const char *format, ...)
{
    va_list arguments;

    va_start(arguments, format);
    const char *sql = fixture_vprintf(format, arguments);
    va_end(arguments);

    for (struct patience patience = {0}; strcmp(query(db, sql), "t") != 0;) {
        fixture_be_patient(&patience, sql);
    }
}

void db_script(struct db *db, const char *script)
{
    program_run("'%s/psql' --no-psqlrc --quiet --set ON_ERROR_STOP=1 --file '%s' '%s'",
                db->cluster->bindir, scratch_file("script.sql", script), db->conninfo);
}

struct program *db_pgbench(struct db *db, const char *options)
{
    return program_start("'%s/pgbench' %s '%s'", db->cluster->bindir, options, db->conninfo);
}

void db_pgbench_stop(struct db *db, struct program *pgbench)
{
    if (program_stop(pgbench, SIGKILL) != 128 + SIGKILL) {
        program_succeed(pgbench);
    }
    db_wait(db, "SELECT count(*) = 0 FROM pg_stat_activity "
                "WHERE application_name = 'pgbench' AND datname = current_database()");
}

/* Times the way from an empty target to a whole copy. */
#include <string.h>
#include <unistd.h>

#include "bench/measure.h"
#include "bench/meter.h"
#include "common/clock.h"
#include "tests/support/scratch.h"

#define PGCOPYDB_PATH "/usr/bin/pgcopydb"

enum {
    INDEX_SESSIONS = 3,
    POLL_MS = 20,
};

static void restore_schema(const struct stage *stage, const char *options)
{
    const char *bindir = stage->source->cluster->bindir;
    const char *path = fixture_printf("%s/schema.sql", scratch_directory());

    program_run("'%s/pg_dump' --schema-only --no-publications %s --file '%s' '%s'", bindir, options,
                path, stage->source->conninfo);
    program_run("'%s/psql' --no-psqlrc --single-transaction --file '%s' '%s'", bindir, path,
                stage->target->conninfo);
}

static double begin_timing(const struct stage *stage)
{
    db_run(stage->source, "CHECKPOINT");
    db_run(stage->target_admin, "CHECKPOINT");
    return meter_now();
}

static double run_subscription(struct stage *stage)
{
    restore_schema(stage, "");
    db_run(stage->source, "CREATE PUBLICATION everything FOR ALL TABLES");

    double began = begin_timing(stage);

    db_run(stage->target,
           "CREATE SUBSCRIPTION subscription CONNECTION '%s' PUBLICATION everything"
           " WITH (binary = true)",
           stage->source->conninfo);
    while (db_int(stage->target,
                  "SELECT count(*) FROM pg_subscription_rel WHERE srsubstate NOT IN ('s', 'r')") >
           0) {
        clock_sleep_ms(POLL_MS);
    }
    double seconds = meter_now() - began;

    db_run(stage->target, "DROP SUBSCRIPTION subscription");
    db_run(stage->source, "DROP PUBLICATION everything");
    return seconds;
}

static double run_penstock(struct stage *stage)
{
    struct replica *replica = replica_between(stage->source, stage->target);
    double began = begin_timing(stage);

    replica_init(replica, "");
    replica_do(replica, "run --once");

    double seconds = meter_now() - began;

    replica_do(replica, "drop --force");
    return seconds;
}

static void await_success(PGconn *connection)
{
    for (PGresult *result = NULL; (result = PQgetResult(connection)) != NULL; PQclear(result)) {
        if (PQresultStatus(result) != PGRES_COMMAND_OK) {
            fixture_fail("%s", PQerrorMessage(connection));
        }
    }
}

static void copy_table(PGconn *from, PGconn *to, const char *table)
{
    char *row = NULL;

    PQclear(PQexec(from, fixture_printf("COPY %s TO STDOUT (FORMAT binary)", table)));
    PQclear(PQexec(to, fixture_printf("COPY %s FROM STDIN (FORMAT binary)", table)));
    for (int length = 0; (length = PQgetCopyData(from, &row, 0)) > 0; PQfreemem(row)) {
        (void)PQputCopyData(to, row, length);
    }
    (void)PQputCopyEnd(to, NULL);
    await_success(from);
    await_success(to);
}

static double run_bare_copy(struct stage *stage)
{
    PGconn *sessions[INDEX_SESSIONS];
    const char *builds[INDEX_SESSIONS];
    char *tables = arena_text(
        fixture_arena(),
        db_text(stage->source, "SELECT tablename FROM pg_tables WHERE schemaname = 'public'"));
    char *rest = NULL;

    restore_schema(stage, "--section pre-data");
    for (int i = 0; i < INDEX_SESSIONS; i++) {
        sessions[i] = PQconnectdb(stage->target->conninfo);
        builds[i] =
            db_text(stage->source,
                    "SELECT 'SET synchronous_commit = off;' UNION ALL SELECT indexdef || ';'"
                    " FROM (SELECT *, row_number() OVER (ORDER BY tablename DESC) AS n"
                    " FROM pg_indexes WHERE schemaname = 'public') i WHERE n %% %d = %d",
                    INDEX_SESSIONS, i);
    }
    double began = begin_timing(stage);

    for (char *table = strtok_r(tables, "\n", &rest); table != NULL;
         table = strtok_r(NULL, "\n", &rest)) {
        copy_table(db_connection(stage->source), db_connection(stage->target), table);
    }
    for (int i = 0; i < INDEX_SESSIONS; i++) {
        (void)PQsendQuery(sessions[i], builds[i]);
    }
    for (int i = 0; i < INDEX_SESSIONS; i++) {
        await_success(sessions[i]);
        PQfinish(sessions[i]);
    }
    return meter_now() - began;
}

static double run_pgcopydb(struct stage *stage)
{
    double began = begin_timing(stage);

    program_run(PGCOPYDB_PATH " clone --dir '%s/work' --source '%s' --target '%s'",
                scratch_directory(), stage->source->conninfo, stage->target->conninfo);
    return meter_now() - began;
}

const char *measure_clone(struct stage *stage, enum contender contender, struct figures *figures)
{
    static double (*const runners[CONTENDER_COUNT])(struct stage * stage) = {
        [BUILT_IN] = run_subscription,
        [END_TO_END] = run_penstock,
        [BARE_COPY] = run_bare_copy,
        [PGCOPYDB] = run_pgcopydb,
    };

    if (contender == PGCOPYDB && access(PGCOPYDB_PATH, X_OK) != 0) {
        return NULL;
    }
    db_run(stage->target_admin, "CREATE DATABASE %s", stage->target->name);
    figures->of[SECONDS] = runners[contender](stage);

    const char *digest = db_text(stage->target, "SELECT digest('public')");

    stage_drop_target(stage);
    return digest;
}

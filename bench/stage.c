#include "bench/stage.h"

#include "tests/support/relay.h"
#include "tests/support/scratch.h"

#define SERVER_SETTINGS                 \
    "fsync = on\n"                      \
    "shared_buffers = 1GB\n"            \
    "max_wal_size = 16GB\n"             \
    "checkpoint_timeout = 1h\n"         \
    "max_locks_per_transaction = 256\n" \
    "wal_retrieve_retry_interval = 50ms\n"

/* The source has no work of its own while a backlog is read from it. */
static const char source_settings[] = SERVER_SETTINGS "autovacuum = off\n";
static const char target_settings[] = SERVER_SETTINGS "wal_level = replica\n";

static const char *workload_file(const char *name, const char *extension)
{
    return fixture_printf("%s/%s.%s", fixture_setting("WORKLOADS", "bench/workloads"), name,
                          extension);
}

static struct program *start_setup(const struct db *db, const struct workload *workload,
                                   const char *mapping)
{
    const char *more =
        mapping != NULL ? fixture_printf("--file '%s'", workload_file(mapping, "sql")) : "";

    return program_start("'%s/psql' --no-psqlrc --set ON_ERROR_STOP=1 --set size=%ld --file '%s' "
                         "--file '%s' %s --command 'VACUUM (FREEZE, ANALYZE)' '%s'",
                         db->cluster->bindir, workload->size, workload_file("common", "sql"),
                         workload_file(workload->script, "sql"), more, db->conninfo);
}

static void disconnect_target(struct stage *stage)
{
    PQfinish(stage->target->connection);
    stage->target->connection = NULL;
}

static void copy_database(struct stage *stage, const char *template)
{
    bool has_strategies = PQserverVersion(db_connection(stage->target_admin)) >= 150000;

    db_run(stage->target_admin, "CREATE DATABASE %s TEMPLATE %s %s", stage->target->name, template,
           has_strategies ? "STRATEGY file_copy" : "");
}

static void copy_slot(struct stage *stage, const char *from, const char *to)
{
    db_run(stage->source, "SELECT pg_copy_logical_replication_slot('%s', '%s')", from, to);
}

static void drop_slot(struct stage *stage, const char *slot)
{
    db_wait(stage->source, "SELECT NOT active FROM pg_replication_slots WHERE slot_name = '%s'",
            slot);
    db_run(stage->source, "SELECT pg_drop_replication_slot('%s')", slot);
}

/* Turns the target database, the slot and the working directory in use into the starting point. */
static void keep(struct stage *stage, const struct starting_point *point)
{
    db_wait(stage->source, "SELECT NOT bool_or(active) FROM pg_replication_slots");
    copy_slot(stage, point->slot, point->name);
    drop_slot(stage, point->slot);
    disconnect_target(stage);
    db_run(stage->target_admin, "ALTER DATABASE %s RENAME TO %s", stage->target->name, point->name);
    if (point->replica != NULL) {
        program_run("mv '%s' '%s.kept'", point->replica->directory, point->replica->directory);
    }
}

static struct starting_point prepare_built_in(struct stage *stage)
{
    struct starting_point point = {"built_in", "subscription", NULL};

    db_run(stage->source, "CREATE PUBLICATION everything FOR ALL TABLES");
    db_run(stage->source, "SELECT pg_create_logical_replication_slot('%s', 'pgoutput')",
           point.slot);
    keep(stage, &point);
    return point;
}

static struct starting_point prepare_penstock(struct stage *stage, const char *name,
                                              const char *target_conninfo, const char *options)
{
    struct starting_point point = {name, NULL, replica_between(stage->source, stage->target)};
    const char *mapping = stage->workload->mapping;

    copy_database(stage, stage->built_in.name);
    point.replica->target_conninfo = target_conninfo;
    replica_init(point.replica,
                 fixture_printf("--no-clone %s %s", options, fixture_setting("INIT_OPTIONS", "")));
    if (mapping != NULL) {
        scratch_write(fixture_printf("%s/sources/main.def", point.replica->directory),
                      scratch_read(workload_file(mapping, "def")));
    }
    point.slot = db_text(stage->source,
                         "SELECT slot_name FROM pg_replication_slots WHERE slot_name ~ 'penstock'");
    keep(stage, &point);
    return point;
}

static const char *conninfo_at_distance(const struct db *db, int round_trip_ms)
{
    if (round_trip_ms == 0) {
        return db->conninfo;
    }
    struct relay *relay = relay_start(db->cluster);

    relay_delay(relay, round_trip_ms / 2);
    return relay_conninfo(relay, db);
}

static void create_tables(struct stage *stage)
{
    db_run(stage->target_admin, "CREATE DATABASE %s", stage->target->name);

    struct program *on_source = start_setup(stage->source, stage->workload, NULL);

    program_succeed(start_setup(stage->target, stage->workload, stage->workload->mapping));
    program_succeed(on_source);
}

static struct stage *start_servers(const struct workload *workload)
{
    struct stage *stage = ARENA_NEW(fixture_arena(), struct stage, 1);
    struct cluster *target = cluster_create(NULL, target_settings);

    stage->workload = workload;
    stage->source = db_open(cluster_create(NULL, source_settings), "postgres");
    stage->target = db_open(target, "bench");
    stage->target_admin = db_open(target, "postgres");
    return stage;
}

struct stage *stage_create_empty(const struct workload *workload)
{
    struct stage *stage = start_servers(workload);

    program_succeed(start_setup(stage->source, workload, NULL));
    return stage;
}

struct stage *stage_create(const struct workload *workload)
{
    struct stage *stage = start_servers(workload);

    create_tables(stage);

    /* Penstock runs beside the source, and a subscription inside the target. */
    const char *distant_target = conninfo_at_distance(stage->target, workload->round_trip_ms);

    stage->publisher = conninfo_at_distance(stage->source, workload->round_trip_ms);
    stage->built_in = prepare_built_in(stage);
    stage->running = prepare_penstock(stage, "running", distant_target, "");
    stage->paused = prepare_penstock(stage, "paused", distant_target, "--set import.method=paused");
    return stage;
}

struct program *stage_serve(const struct starting_point *point)
{
    struct program *server = replica_spawn(point->replica, "run");

    WAIT_UNTIL(program_ended(server) || replica_try(point->replica, "status") == 0);
    if (program_ended(server)) {
        fixture_fail("the server did not start:\n%s", server->errors);
    }
    replica_do(point->replica, "wait --received");
    return server;
}

static void fill_queue(struct stage *stage, const struct starting_point *point)
{
    stage_enter(stage, point);

    struct program *server = stage_serve(point);

    replica_do(point->replica, "stop");
    program_succeed(server);

    drop_slot(stage, point->name);
    db_run(stage->target_admin, "DROP DATABASE %s", point->name);
    scratch_remove(fixture_printf("%s.kept", point->replica->directory));
    keep(stage, point);
}

void stage_make_backlog(struct stage *stage)
{
    db_run(stage->source, "SET synchronous_commit = off; SELECT setseed(0)");
    db_run(stage->source, "CALL backlog(%ld, %ld)", stage->workload->size,
           stage->workload->changes);
    db_run(stage->source, "RESET ALL");
    stage_mark(stage);
    fill_queue(stage, &stage->paused);
}

long stage_mark(struct stage *stage)
{
    return (long)db_int(stage->source,
                        "INSERT INTO bench_mark "
                        "SELECT coalesce(max(id), 0) + 1 FROM bench_mark RETURNING id");
}

void stage_enter(struct stage *stage, const struct starting_point *point)
{
    copy_database(stage, point->name);
    copy_slot(stage, point->name, point->slot);
    if (point->replica != NULL) {
        program_run("cp -a '%s.kept' '%s'", point->replica->directory, point->replica->directory);
        program_run("sync --file-system '%s'", point->replica->directory);
    } else {
        db_run(stage->target,
               "CREATE SUBSCRIPTION subscription CONNECTION '%s' PUBLICATION everything WITH "
               "(binary = true, enabled = false, copy_data = false, create_slot = false)",
               stage->publisher);
    }
    db_run(stage->source, "CHECKPOINT");
    db_run(stage->target_admin, "CHECKPOINT");
}

const char *stage_leave(struct stage *stage, const struct starting_point *point)
{
    const char *result = db_text(stage->target, "SELECT digest('%s')",
                                 point->replica != NULL ? "rebuilt" : "public");

    if (point->replica != NULL) {
        scratch_remove(point->replica->directory);
    } else {
        db_run(stage->target, "ALTER SUBSCRIPTION subscription DISABLE");
        db_run(stage->target, "ALTER SUBSCRIPTION subscription SET (slot_name = NONE)");
        db_run(stage->target, "DROP SUBSCRIPTION subscription");
    }
    drop_slot(stage, point->slot);
    stage_drop_target(stage);
    return result;
}

void stage_drop_target(struct stage *stage)
{
    disconnect_target(stage);
    db_run(stage->target_admin, "DROP DATABASE %s (FORCE)", stage->target->name);
}

const char *stage_source_digest(struct stage *stage)
{
    return db_text(stage->source, "SELECT digest('public')");
}

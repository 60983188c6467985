/*
 * Has $PENSTOCK store something in each of its formats, kills it with work left undone, and keeps
 * what it leaves in a new folder. README.md describes the result, which released_test.c opens.
 */
#include <signal.h>
#include <string.h>

#include "tests/support/definitions.h"
#include "tests/support/loading.h"
#include "tests/support/loopback.h"
#include "tests/support/pushing.h"
#include "tests/support/scratch.h"
#include "tests/support/services.h"

#define OLDEST_POSTGRES "14"

static const char main_tables[] =
    "CREATE TYPE mood AS ENUM ('calm', 'cross'); CREATE TYPE pair AS (a int, b text);"
    "CREATE TABLE hashed (id int, tag text, v int, PRIMARY KEY (id, tag));"
    "CREATE TABLE ranged (id int PRIMARY KEY, v int);"
    "CREATE TABLE \"odd näme%\" (id int PRIMARY KEY, large text, m mood NOT NULL DEFAULT 'calm',"
    "  p pair, codes varchar(3)[] COLLATE \"C\", twice int GENERATED ALWAYS AS (id * 2) STORED);"
    "ALTER TABLE \"odd näme%\" ALTER large SET STORAGE EXTERNAL;"
    "CREATE TABLE keyless (v int); ALTER TABLE keyless REPLICA IDENTITY FULL;"
    "CREATE TABLE parted (id int PRIMARY KEY) PARTITION BY RANGE (id);"
    "CREATE TABLE part PARTITION OF parted FOR VALUES FROM (0) TO (10);"
    "CREATE TABLE dropped (id int PRIMARY KEY);"
    "INSERT INTO hashed VALUES (0, '', 0); INSERT INTO ranged VALUES (0, 0);"
    "INSERT INTO \"odd näme%\" VALUES (1, repeat('x', 2100)); INSERT INTO parted VALUES (1);"
    "INSERT INTO keyless VALUES (1), (1), (NULL)";

static const char sharded_table[] = "CREATE TABLE sharded (id int PRIMARY KEY, v int)";

static const char main_groups[] =
    "group h by hashed hash divide into 3\n"
    "group r by ranged having id < 0 having id >= 0, id < 4000 other\n"
    "group s by sharded hash in target, east\n";

/* The keys fall into every range, every part of a hash, and many stripes. */
static const char rows_for_all_lanes[] =
    "UPDATE hashed SET v = 1; UPDATE ranged SET v = 1; UPDATE pushed.striped SET v = 1;"
    "CREATE TEMP TABLE keys AS SELECT generate_series(-2383, 12000, 617) AS n;"
    "INSERT INTO hashed SELECT n, 'é' || n, n FROM keys;"
    "INSERT INTO ranged SELECT n, n FROM keys WHERE n < 6000;"
    "INSERT INTO sharded SELECT n, n FROM keys WHERE n < 7000;"
    "INSERT INTO pushed.striped SELECT n, repeat('t', abs(n) % 6), n FROM keys";

/* Every kind of record and value. The first change needs the lanes to meet, so none passes it. */
static const char main_backlog[] =
    "UPDATE ranged SET id = 9999 WHERE id = 0; DELETE FROM hashed WHERE id = 85;"
    "UPDATE \"odd näme%\" SET m = 'cross', p = (1, 'é'), codes = '{a,NULL}';"
    "UPDATE keyless SET v = 2 WHERE v IS NULL; DELETE FROM keyless WHERE ctid = '(0,1)';"
    "UPDATE sharded SET v = -v WHERE id % 3 = 0;"
    "BEGIN; TRUNCATE parted, dropped; INSERT INTO parted VALUES (2); COMMIT;"
    "ALTER TABLE keyless ADD added text DEFAULT 'old'; INSERT INTO keyless VALUES (3, 'new');"
    "DROP TABLE dropped;";

static void add_source(struct replica *replica, const char *name, const char *source,
                       const char *options)
{
    replica_do(replica, fixture_printf("init --name %s --source %s --target service=target %s",
                                       name, source, options));
}

static void define_sources(struct replica *replica, struct db *east, struct db *cloning)
{
    db_run(replica->source, "%s", main_tables);
    db_run(replica->source, "CREATE SCHEMA pushed;"
                            "CREATE TABLE pushed.striped (id int, tag text, v int,"
                            "  PRIMARY KEY (id, tag));"
                            "INSERT INTO pushed.striped VALUES (0, '', 0)");
    db_run(replica->source, "%s", sharded_table);
    db_run(replica->target, "%s", sharded_table);
    db_run(east, "%s", sharded_table);
    replica_init(replica, fixture_printf("--exclude pushed.* --set server.console=127.0.0.1:%d"
                                         " --set events.table=1 --set events.pause=2",
                                         loopback_hold()));
    definitions_set(replica, "endpoint east", "connection = service=east");
    definitions_write(replica, main_groups);

    db_run(replica->target, "CREATE TABLE items (id int PRIMARY KEY, name varchar(9) DEFAULT '-')");
    add_source(replica, "files", "file", "");

    db_run(cloning, "CREATE TABLE copied (id int PRIMARY KEY); INSERT INTO copied VALUES (1);"
                    "CREATE TABLE refused (id int PRIMARY KEY); INSERT INTO refused VALUES (1);"
                    "ALTER TABLE copied ADD FOREIGN KEY (id) REFERENCES refused");
    db_run(replica->target, "CREATE TABLE refused (id int PRIMARY KEY CHECK (id < 0))");
    add_source(replica, "cloning", "service=cloning", "");
}

/* A row that is locked holds its lane back, while the other lanes of its table go on. */
static void leave_lanes_apart(struct replica *replica)
{
    struct db *locker = db_open(replica->target->cluster, replica->target->name);

    replica_do(replica, "event 1 -s main");
    replica_do(replica, "wait -s main");
    replica_await_status(replica, "sources/2/import/lanes", "9");
    db_run(locker, "BEGIN; SELECT FROM hashed, ranged, pushed.striped FOR UPDATE");
    db_run(replica->source, "%s", rows_for_all_lanes);
    /* Of their eleven lanes on this database, three are held. */
    db_wait(replica->target, "SELECT count(*) = 8 FROM penstock.progress p"
                             " WHERE source IN ('main', 'pushed') AND transaction >"
                             "  (SELECT min(transaction) FROM penstock.progress"
                             "   WHERE stream = p.stream)");
}

static void queue_backlog(struct replica *replica)
{
    db_script(replica->source, main_backlog);
    replica_do(replica, "event 2 -s main");
    db_run(replica->source, "UPDATE hashed SET v = 2 WHERE id = 0");
    replica_do(replica, "wait --received -s main");
    replica_do(replica, "wait --received -s pushed");
}

/* A transaction of one change to the table "items", as wal2json writes it. */
static const char *change_of(const char *kind, int id, const char *name)
{
    const char *row =
        fixture_printf(",\"columnnames\":[\"id\",\"name\"],\"columnvalues\":[%d,\"%s\"]", id, name);
    const char *key = fixture_printf(",\"oldkeys\":{\"keynames\":[\"id\"],\"keyvalues\":[%d]}", id);

    return fixture_printf(
        "{\"change\":[{\"kind\":\"%s\",\"schema\":\"public\",\"table\":\"items\"%s%s}]}\n", kind,
        strcmp(kind, "delete") != 0 ? row : "", strcmp(kind, "insert") != 0 ? key : "");
}

static void await_failure(struct replica *replica, const char *source)
{
    if (replica_try(replica, fixture_printf("wait -s %s", source)) != 4) {
        fixture_fail("source %s has not stopped: %s", source, replica->errors);
    }
}

/* Two changes are skipped, and import stops at the third. A later one supersedes the first. */
static void leave_failed_changes(struct replica *replica, const char *folder)
{
    const char *loaded =
        fixture_printf("%s%s%s", change_of("insert", 1, "one"), change_of("update", 2, "it's"),
                       change_of("insert", 3, "three"));

    db_run(replica->target, "INSERT INTO items VALUES (1), (2), (3);"
                            "ALTER TABLE items ADD CONSTRAINT plain CHECK (name !~ '''')");
    scratch_write(fixture_printf("%s/mend.sql", folder),
                  "DELETE FROM items WHERE id = 3;\nALTER TABLE items DROP CONSTRAINT plain;\n");
    scratch_write(fixture_printf("%s/loaded.json", folder), loaded);
    scratch_write(fixture_printf("%s/new.json", folder), change_of("insert", 6, "six"));
    loading_do(replica, "wal2json -s files", loaded);
    for (int skips = 0; skips < 2; skips++) {
        await_failure(replica, "files");
        (void)replica_try(replica, "unimported skip -s files");
    }
    await_failure(replica, "files");
    loading_do(replica, "wal2json -s files",
               fixture_printf("%s%s%s", change_of("insert", 4, "four"),
                              change_of("insert", 5, "unwanted"), change_of("delete", 1, "")));

    const char *list = fixture_printf("%s/sources/files.skip", replica->directory);

    scratch_write(list, fixture_printf("%stransaction 5\n", scratch_read(list)));
}

/* Without the comments, which name versions, and the commands that an older psql lacks. */
static void dump(struct db *db, const char *folder, const char *name)
{
    char *rest = fixture_printf(
        "%s", program_run("'%s/pg_dump' --no-owner '%s'", db->cluster->bindir, db->conninfo));
    const char *kept = "";

    for (const char *line; (line = strsep(&rest, "\n")) != NULL;) {
        if (line[0] != '\0' && strncmp(line, "--", 2) != 0 && strstr(line, "restrict ") == NULL) {
            kept = fixture_printf("%s%s\n", kept, line);
        }
    }
    scratch_write(fixture_printf("%s/%s.sql", folder, name), kept);
}

/* The text logs are never parsed, and name this machine's paths. Git cannot hold a socket. */
static void keep_directory(const struct replica *replica, const char *folder)
{
    program_run("cp -R '%s' '%s/directory'", replica->directory, folder);
    program_run("find '%s/directory' ( -name *.log -o -type s -o -empty ) -delete", folder);
}

static void write_samples(const char *folder)
{
    struct replica *replica = replica_create();
    struct db *east = db_create(cluster_target());
    struct db *cloning = db_create(cluster_source());
    const struct service services[] = {
        {"source", replica->source},
        {"cloning", cloning},
        {"target", replica->target},
        {"east", east},
    };

    if (strncmp(db_text(east, "SHOW server_version_num"), OLDEST_POSTGRES, 2) != 0) {
        fixture_fail("set PG_BINDIR to PostgreSQL " OLDEST_POSTGRES ", whose dumps all can read");
    }
    program_run("mkdir '%s' '%s/expected'", folder, folder);
    services_define(services, COUNT_OF(services));
    replica->source_conninfo = "service=source";
    replica->target_conninfo = "service=target";
    define_sources(replica, east, cloning);

    int port = pushing_init(replica, "--name pushed --tables pushed.* --set import.method=table"
                                     " --set import.lanes=3");

    replica_do(replica, "start");
    (void)pushing_send(replica, port, "-s pushed");
    replica_do(replica, "wait -s main");
    replica_do(replica, "wait -s pushed");
    await_failure(replica, "cloning");
    leave_failed_changes(replica, folder);
    leave_lanes_apart(replica);
    queue_backlog(replica);
    replica_do(replica, "trace");

    (void)kill(replica_pid(replica, "master"), SIGKILL);
    WAIT_UNTIL(replica_process_count(replica) == 0);
    keep_directory(replica, folder);
    dump(replica->target, folder, "target");
    dump(east, folder, "east");
}

int main(int argc, char **argv)
{
    if (argc != 2) {
        fixture_fail("run this as \"make released-samples\"");
    }
    write_samples(argv[1]);
    fixture_end(false);
    return EXIT_SUCCESS;
}

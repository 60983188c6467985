/* Loads what the real plugin writes. Without the plugin in $PG_BINDIR's server, it does nothing. */
#include <string.h>
#include <unistd.h>

#include "tests/support/loading.h"
#include "tests/support/test.h"

static bool has_plugin(void)
{
    const char *directory = db_text(db_open(cluster_source(), "postgres"),
                                    "SELECT setting FROM pg_config WHERE name = 'PKGLIBDIR'");

    return access(fixture_printf("%s/wal2json.so", directory), F_OK) == 0;
}

/* Newer servers take only the plugins on a list. */
static void allow_plugin(struct db *db)
{
    if (db_int(db, "SELECT count(*) FROM pg_settings WHERE name = 'output_plugin_libraries'"
                   " AND setting NOT LIKE '%%wal2json%%'") > 0) {
        db_run(db, "ALTER SYSTEM SET output_plugin_libraries = pgoutput, wal2json");
        cluster_restart(db->cluster);
    }
}

/* Gives the target the state before the changes, and has pg_recvlogical write those to a file. */
static void replay(char *script, const char *options)
{
    char *changes = strstr(script, "\n-- changes\n");
    const char *path = fixture_printf("%s/changes", scratch_directory());
    struct replica *replica = replica_create();
    struct db *source = replica->source;

    REQUIRE(changes != NULL);
    *changes = '\0';
    allow_plugin(source);
    db_script(source, script);
    db_script(replica->target, program_run("pg_dump '%s'", source->conninfo));
    db_run(source, "SELECT pg_create_logical_replication_slot('%s', 'wal2json')", source->name);
    db_script(source, changes + 1);
    (void)program_run("pg_recvlogical -d '%s' -S %s --start -n -F 0 -f %s -E %s %s",
                      source->conninfo, source->name, path,
                      db_text(source, "SELECT pg_current_wal_flush_lsn()"), options);
    replica->source_conninfo = "file";
    replica_init(replica, "");
    replica_do(replica, fixture_printf("load --format wal2json %s", path));
    replica_do(replica, "run --once");
    replica_compare(replica);
}

#define EVERYTHING                                                                             \
    "-o include-xids -o include-timestamp -o include-lsn -o include-pk -o include-default -o " \
    "include-not-null -o include-type-oids -o include-column-positions -o include-origin "

static void scenarios_arrive(void)
{
    static const char *const cases[][2] = {
        {"bytea", "-o include-types=0 -o include-schemas=0"},
        {"exact-numbers", EVERYTHING "-o pretty-print -o write-in-chunks"},
        {"full-identity-nulls", ""},
        {"key-swap-with-toast", "-o write-in-chunks"},
        {"arrays-enums-composites", "-o format-version=2 -o include-transaction=0"},
        {"identity-using-index", EVERYTHING "-o format-version=2"},
        {"quoted-names", "-o format-version=2"},
        {"truncate-with-foreign-keys", "-o format-version=2"},
    };

    for (size_t i = 0; i < COUNT_OF(cases) && has_plugin(); i++) {
        replay(scratch_read(fixture_printf("tests/scenarios/%s.sql", cases[i][0])), cases[i][1]);
    }
}

TEST_SUITE(TEST(scenarios_arrive))

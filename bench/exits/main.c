/* Times the import of one queued backlog without an exit, and through each kind of exit. */
#include <inttypes.h>
#include <stdio.h>

#include "common/clock.h"
#include "common/memory.h"
#include "tests/support/definitions.h"

static const struct way {
    const char *name;
    const char *before; /* the definition, around the build directory */
    const char *after;
} ways[] = {
    {"no exit", "load * from pay to pay --", ""},
    {"mask.so", "format pay name id name account name amount name card by '",
     "/examples/exits/mask.so' load * from pay to pay"},
    {"total.so", "load account, amount from pay by '",
     "/examples/exits/total.so' with 'public.totals'"},
    {"a statement for each change", "load id, amount from pay by '", "/bench/exits/each.so'"},
};

static void measure(const struct way *way, const char *build, int64_t rows)
{
    static const char table_sql[] =
        "CREATE TABLE pay (id int PRIMARY KEY, account int, amount int, card text);"
        "ALTER TABLE pay REPLICA IDENTITY FULL";
    struct replica *replica = replica_create();

    db_run(replica->source, table_sql);
    db_run(replica->target, table_sql);
    db_run(replica->target,
           "CREATE TABLE journal (id int, amount int); CREATE TABLE totals (origin"
           " text, key text, total numeric, rows bigint, PRIMARY KEY (origin, key))");
    replica_init(replica, "");
    definitions_write(replica, fixture_printf("%s%s%s", way->before, build, way->after));
    replica_do(replica, "start");
    replica_do(replica, "wait");
    replica_do(replica, "import pause");
    for (int64_t done = 0; done < rows; done += 1000) {
        db_run(replica->source,
               "INSERT INTO pay SELECT n, n %% 1000, n %% 977, 4000000000000000 + n"
               " FROM generate_series(%" PRId64 " + 1, %" PRId64 " + 1000) n",
               done, done);
    }
    replica_do(replica, "wait --received");

    int64_t began_ms = clock_steady_ms();

    replica_do(replica, "import resume");
    replica_do(replica, "wait");
    (void)printf("%-28s %8" PRId64 " changes/s\n", way->name,
                 rows * 1000 / (clock_steady_ms() - began_ms));
    fixture_end(false);
}

int main(void)
{
    int64_t rows = 1000 * (int64_t)(1000 * strtod(fixture_setting("SCALE", "1"), NULL));

    for (size_t i = 0; i < COUNT_OF(ways); i++) {
        measure(&ways[i], fixture_setting("BUILD_DIRECTORY", "."), rows);
    }
    return 0;
}

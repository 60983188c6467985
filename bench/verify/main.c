/* Times the clone of a large table, and a verify that finds one changed value, both under load. */
#include <inttypes.h>
#include <stdio.h>
#include <string.h>

#include "common/clock.h"
#include "tests/support/replica.h"
#include "tests/support/scratch.h"

static struct program *start_load(struct replica *replica, int64_t rows)
{
    const char *script = fixture_printf("%s.sql", replica->directory);

    scratch_write(script, fixture_printf("\\set id random(1, %" PRId64 ")\n"
                                         "UPDATE orders SET amount = amount + 1 WHERE id = :id\n",
                                         rows - 1));
    return db_pgbench(replica->source,
                      fixture_printf("--no-vacuum --rate=1000 --time=3600 --file=%s", script));
}

int main(void)
{
    int64_t rows = (int64_t)(1e7 * strtod(fixture_setting("SCALE", "1"), NULL));
    struct replica *replica = replica_create();

    db_run(
        replica->source,
        "CREATE TABLE orders AS SELECT n::bigint AS id, n %% 100000 AS customer, n %% 977 AS "
        "amount,"
        " 'order number ' || n AS note, timestamptz '2026-01-01' + n * interval '1s' AS placed_at"
        " FROM generate_series(1, %" PRId64 ") n; ALTER TABLE orders ADD PRIMARY KEY (id)",
        rows);
    db_run(replica->source, "VACUUM ANALYZE orders");
    replica_init(replica, "");

    struct program *load = start_load(replica, rows);
    int64_t began_ms = clock_steady_ms();

    replica_do(replica, "start");
    replica_do(replica, "wait");
    (void)printf("clone of %" PRId64 " rows: %.1f s\n", rows,
                 (double)(clock_steady_ms() - began_ms) / 1000);
    db_run(replica->target, "UPDATE orders SET note = upper(note) WHERE id = %" PRId64, rows);
    began_ms = clock_steady_ms();
    if (replica_try(replica, "verify") != 1 ||
        strstr(replica->output, "0 extra, 1 changed") == NULL) {
        fixture_fail("verify did not find the change: %s%s", replica->output, replica->errors);
    }
    (void)printf("verify: %.1f s\n%s", (double)(clock_steady_ms() - began_ms) / 1000,
                 replica->output);
    db_pgbench_stop(replica->source, load);
    fixture_end(false);
    return 0;
}

/* Measures how long a commit takes to show on the target while pgbench runs on the source. */
#include <math.h>
#include <time.h>

#include "bench/measure.h"
#include "bench/meter.h"
#include "common/clock.h"

enum {
    PGBENCH_RATE = 1000,
    WARM_UP_MS = 1000,
    PROBE_PAUSE_MS = 10,
    POLL_NS = 100000,
};

#define HAS_ARRIVED "SELECT EXISTS (SELECT FROM bench_mark WHERE id = %ld)"

static void catch_up(struct stage *stage)
{
    db_wait(stage->target, HAS_ARRIVED, stage_mark(stage));
}

static double probe_ms(struct stage *stage)
{
    long mark = stage_mark(stage);
    double committed = meter_now();

    while (db_text(stage->target, HAS_ARRIVED, mark)[0] != 't') {
        nanosleep(&(struct timespec){.tv_nsec = POLL_NS}, NULL);
        if (meter_now() - committed > 60) {
            fixture_fail("a commit has not reached the target within a minute");
        }
    }
    return (meter_now() - committed) * 1000;
}

static double pgbench_transactions(struct stage *stage)
{
    return (double)db_int(stage->source, "SELECT count(*) FROM pgbench_history");
}

static struct figures probe_until(struct stage *stage, double end)
{
    struct figures figures = {0};
    double transactions = pgbench_transactions(stage);
    double began = meter_now();
    double *delays_ms = NULL;
    size_t count = 0;

    do {
        double delay_ms = probe_ms(stage);

        *ARRAY_PUSH(delays_ms, count) = delay_ms;
        clock_sleep_ms(PROBE_PAUSE_MS);
    } while (meter_now() < end);

    figures.of[TRANSACTION_RATE] =
        (pgbench_transactions(stage) - transactions) / (meter_now() - began);
    figures.of[MEDIAN_DELAY_MS] = meter_percentile(delays_ms, count, 0.5);
    figures.of[P99_DELAY_MS] = meter_percentile(delays_ms, count, 0.99);
    free(delays_ms);
    return figures;
}

struct figures measure_delay(struct stage *stage, enum contender contender, double seconds)
{
    struct program *server = NULL;

    if (contender == BUILT_IN) {
        db_run(stage->target, "ALTER SUBSCRIPTION subscription ENABLE");
    } else {
        server = stage_serve(&stage->running);
    }
    catch_up(stage);

    double duration = ceil(seconds + WARM_UP_MS / 1000.0);
    double end = meter_now() + duration;
    struct program *load = db_pgbench(
        stage->source,
        fixture_printf("--no-vacuum --protocol=prepared --client=4 --rate=%d --time=%.0f",
                       PGBENCH_RATE, duration));

    clock_sleep_ms(WARM_UP_MS);

    struct figures figures = probe_until(stage, end);

    program_succeed(load);
    catch_up(stage);
    if (server != NULL) {
        replica_do(stage->running.replica, "stop");
        program_succeed(server);
    }
    return figures;
}

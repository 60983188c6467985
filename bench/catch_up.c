/* Times one contender on a backlog. */
#include <math.h>
#include <signal.h>
#include <sys/wait.h>

#include "bench/measure.h"
#include "bench/meter.h"
#include "common/clock.h"

enum {
    POLL_MS = 2,
    POLLS_PER_SAMPLE = 25,
    SUBSCRIPTION_POLL_MS = 10,
};

/* Leaves the process a zombie, whose CPU time can still be read. */
static bool has_exited(const struct program *program)
{
    siginfo_t info = {0};

    return waitid(P_PID, (id_t)program->pid, &info, WEXITED | WNOHANG | WNOWAIT) != 0 ||
           info.si_pid != 0;
}

static void watch_memory(const struct program *until_end_of, pid_t master, struct figures *figures)
{
    for (unsigned polls = 0; !has_exited(until_end_of); polls++) {
        if (polls % POLLS_PER_SAMPLE == 0) {
            figures->of[PEAK_MB] = fmax(figures->of[PEAK_MB], meter_memory_mb(master));
        }
        clock_sleep_ms(POLL_MS);
    }
}

static double target_cpu_seconds(const struct stage *stage)
{
    return meter_cpu_seconds(stage->target->cluster->pid);
}

/* The clock starts with the apply worker, so the launcher's naps do not count. */
static struct figures run_subscription(struct stage *stage)
{
    struct figures figures = {0};
    double target_cpu = target_cpu_seconds(stage);

    db_run(stage->target, "ALTER SUBSCRIPTION subscription ENABLE");
    db_wait(stage->target, "SELECT pid IS NOT NULL FROM pg_stat_subscription");

    long long worker = db_int(stage->target, "SELECT pid FROM pg_stat_subscription");

    while (db_int(stage->target, "SELECT count(*) FROM bench_mark") == 0) {
        clock_sleep_ms(SUBSCRIPTION_POLL_MS);
        if (kill((pid_t)worker, 0) != 0) {
            fixture_fail("the subscription's worker has failed");
        }
    }
    figures.of[SECONDS] = strtod(db_text(stage->target,
                                         "SELECT extract(epoch FROM now() - backend_start) "
                                         "FROM pg_stat_get_activity(%lld)",
                                         worker),
                                 NULL);
    figures.of[TARGET_CPU_SECONDS] = target_cpu_seconds(stage) - target_cpu;
    return figures;
}

static struct figures run_once(struct stage *stage)
{
    struct figures figures = {0};
    double target_cpu = target_cpu_seconds(stage);
    double began = meter_now();
    struct program *server = replica_spawn(stage->running.replica, "run --once");

    watch_memory(server, server->pid, &figures);
    figures.of[SECONDS] = meter_now() - began;
    figures.of[OWN_CPU_SECONDS] = meter_cpu_seconds(server->pid);
    program_succeed(server);

    /* A backend that is just leaving could be counted twice or not at all. */
    db_wait(stage->target_admin, "SELECT count(*) = 0 FROM pg_stat_activity WHERE datname = '%s'",
            stage->target->name);
    figures.of[TARGET_CPU_SECONDS] = target_cpu_seconds(stage) - target_cpu;
    return figures;
}

static struct figures run_from_queue(struct stage *stage, const char *order)
{
    struct replica *replica = stage->paused.replica;
    struct program *server = stage_serve(&stage->paused);

    replica_do(replica, order);

    struct figures figures = {0};
    double own_cpu = meter_cpu_seconds(server->pid);
    double target_cpu = target_cpu_seconds(stage);
    double began = meter_now();
    struct program *resuming = replica_spawn(replica, "import resume");

    watch_memory(resuming, server->pid, &figures);
    program_succeed(resuming);

    struct program *waiting = replica_spawn(replica, "wait");

    watch_memory(waiting, server->pid, &figures);
    figures.of[SECONDS] = meter_now() - began;
    figures.of[OWN_CPU_SECONDS] = meter_cpu_seconds(server->pid) - own_cpu;
    figures.of[TARGET_CPU_SECONDS] = target_cpu_seconds(stage) - target_cpu;
    program_succeed(waiting);
    replica_do(replica, "stop");
    program_succeed(server);
    return figures;
}

struct figures measure_catch_up(struct stage *stage, enum contender contender)
{
    if (contender == BUILT_IN) {
        return run_subscription(stage);
    }
    if (contender == END_TO_END) {
        return run_once(stage);
    }
    return run_from_queue(stage, contender == QUEUE_TABLE ? "import table" : "import transaction");
}

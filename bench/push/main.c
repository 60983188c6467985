/*
 * Times one backlog, from the server's start until its last row shows on the target, received
 * directly and pushed. Every run begins with a copy of the same slot, directory and target.
 */
#include <signal.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

#include "bench/meter.h"
#include "bench/stage.h"
#include "common/clock.h"
#include "common/workdir.h"
#include "defs/settings.h"
#include "tests/support/loopback.h"
#include "tests/support/pushing.h"
#include "tests/support/relay.h"
#include "tests/support/scratch.h"

enum {
    MAX_RUNS = 25,
    POLL_MS = 10,
};

/* The first is the yardstick. */
static const struct way {
    const char *title;
    bool pushed;
    int round_trip_ms; /* between the source's side and the server */
} ways[] = {
    {"Direct", false, 0},
    {"Pushed", true, 0},
    {"Pushed across 20 ms", true, 20},
    {"Direct across 20 ms", false, 20},
};

static void set(const struct replica *replica, const char *name, const char *value)
{
    const char *paths[SETTINGS_FILE_COUNT] = {
        fixture_printf("%s/" WORKDIR_SYSTEM_FILE, replica->directory),
        fixture_printf("%s/" WORKDIR_SOURCES "/main.ini", replica->directory),
    };
    struct settings_texts texts = {0};
    struct error err;

    for (size_t i = 0; i < SETTINGS_FILE_COUNT; i++) {
        buf_add_text(&texts.files[i], scratch_read(paths[i]));
    }
    if (!settings_set(&texts, name, value, &err)) {
        fixture_fail("%s", err.message);
    }
    for (size_t i = 0; i < SETTINGS_FILE_COUNT; i++) {
        scratch_write(paths[i], buf_text(&texts.files[i]));
        buf_free(&texts.files[i]);
    }
}

/* Sets the copy up for that way. Returns the port for the sender, if there is to be one. */
static int route(struct stage *stage, const struct way *way, int listen_port)
{
    struct replica *replica = stage->running.replica;
    struct relay *relay = NULL;

    if (way->round_trip_ms > 0) {
        relay = relay_start_at(way->pushed ? listen_port : stage->source->cluster->port);
        relay_delay(relay, way->round_trip_ms / 2);
    }
    if (way->pushed) {
        set(replica, "source.connection", "push");
        set(replica, "server.listen", fixture_printf("%d", listen_port));
    } else if (relay != NULL) {
        set(replica, "source.connection", relay_conninfo(relay, stage->source));
    }
    return relay != NULL ? relay_port(relay) : listen_port;
}

static double catch_up(struct stage *stage, const struct way *way, int listen_port)
{
    struct replica *replica = stage->running.replica;
    const char *door = fixture_printf("%s/" WORKDIR_LINK_FORMAT, replica->directory, "main");
    int port = route(stage, way, listen_port);
    double began = meter_now();
    struct program *server = replica_spawn(replica, "run");
    struct program *sender = NULL;

    while (db_int(stage->target, "SELECT count(*) FROM bench_mark") == 0) {
        if (way->pushed && sender == NULL && access(door, F_OK) == 0) {
            sender = pushing_send(replica, port, "");
        }
        if (program_ended(server) || (sender != NULL && program_ended(sender))) {
            fixture_fail("%s: the server or the sender has ended", way->title);
        }
        clock_sleep_ms(POLL_MS);
    }
    double seconds = meter_now() - began;

    replica_do(replica, "stop");
    program_succeed(server);
    if (sender != NULL) {
        program_stop(sender, SIGTERM);
    }
    return seconds;
}

static struct workload choose_workload(void)
{
    const char *name = fixture_setting("W", "tpcb");

    for (size_t i = 0; i < workload_count; i++) {
        if (strcmp(workloads[i].name, name) == 0 && workloads[i].changes > 0) {
            return workload_scaled(&workloads[i], strtod(fixture_setting("SCALE", "1"), NULL));
        }
    }
    fixture_fail("there is no workload \"%s\" with a backlog", name);
}

static void report(const struct workload *workload, double seconds[][MAX_RUNS], size_t runs)
{
    printf("\n%s, %ld changes, median of %zu\n\n", workload->title, workload->changes, runs);
    printf("| | Seconds | Changes a second | Of the direct rate |\n|---|--:|--:|--:|\n");
    for (size_t i = 0; i < COUNT_OF(ways); i++) {
        double median = meter_percentile(seconds[i], runs, 0.5);

        printf("| %s | %.2f | %.0f | %.0f%% |\n", ways[i].title, median,
               (double)workload->changes / median,
               100 * meter_percentile(seconds[0], runs, 0.5) / median);
    }
}

int main(void)
{
    struct workload workload = choose_workload();
    size_t runs = strtoul(fixture_setting("RUNS", "3"), NULL, 10);
    double seconds[COUNT_OF(ways)][MAX_RUNS];
    const char *digest = NULL;
    int listen_port = 0;

    (void)setvbuf(stdout, NULL, _IOLBF, 0);
    if (runs < 1 || runs > MAX_RUNS) {
        fixture_fail("RUNS goes from 1 to %d", MAX_RUNS);
    }
    struct stage *stage = stage_create(&workload);

    (void)loopback_reserve(&listen_port);
    stage_make_backlog(stage);
    for (size_t turn = 0; turn < runs * COUNT_OF(ways); turn++) {
        size_t run = turn / COUNT_OF(ways);
        size_t way = (run + turn) % COUNT_OF(ways);

        stage_enter(stage, &stage->running);
        seconds[way][run] = catch_up(stage, &ways[way], listen_port);
        printf("%7.2f s  %s\n", seconds[way][run], ways[way].title);

        const char *left = stage_leave(stage, &stage->running);

        if (digest != NULL && strcmp(left, digest) != 0) {
            fixture_fail("%s: the target differs from that of the run before", ways[way].title);
        }
        digest = left;
    }
    if (digest == NULL || strcmp(digest, stage_source_digest(stage)) != 0) {
        fixture_fail("the targets differ from the source");
    }
    report(&workload, seconds, runs);
    fixture_end(false);
    return 0;
}

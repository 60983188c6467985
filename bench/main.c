/* Runs Penstock and a built-in subscription side by side. bench.mk lists the options. */
#include <errno.h>
#include <signal.h>
#include <string.h>
#include <unistd.h>

#include "bench/measure.h"
#include "bench/meter.h"

enum {
    MAX_RUNS = 99,
    DELAY_SECONDS = 10,
};

struct options {
    const char *choice;
    size_t runs;
    double scale;
    const char *output; /* the reports' path, without the extension */
};

static bool answers_to(const struct workload *workload, const char *word)
{
    return strcmp(word, "all") == 0 || strcmp(word, workload->name) == 0 ||
           strcmp(word, group_names[workload->group]) == 0;
}

static _Noreturn void refuse_choice(const char *word)
{
    const char *known = "all";

    for (size_t i = 0; i < workload_count; i++) {
        bool opens_group = i == 0 || workloads[i].group != workloads[i - 1].group;

        if (opens_group) {
            known = fixture_printf("%s\n  %s:", known, group_names[workloads[i].group]);
        }
        known = fixture_printf("%s %s", known, workloads[i].name);
    }
    fixture_fail("there is no workload or group \"%s\"; W takes:\n  %s", word, known);
}

/* A flag for each workload; the caller frees them. */
static bool *choose_workloads(const char *choice)
{
    bool *chosen = NEW(bool, workload_count);
    char *rest = NULL;

    for (const char *word = strtok_r(arena_text(fixture_arena(), choice), ", ", &rest);
         word != NULL; word = strtok_r(NULL, ", ", &rest)) {
        bool known = false;

        for (size_t i = 0; i < workload_count; i++) {
            if (answers_to(&workloads[i], word)) {
                chosen[i] = known = true;
            }
        }
        if (!known) {
            free(chosen);
            refuse_choice(word);
        }
    }
    return chosen;
}

static double number_option(const char *name, const char *fallback, double least, double most)
{
    char *end = NULL;
    double value = strtod(fixture_setting(name, fallback), &end);

    if (*end != '\0' || !(value >= least && value <= most)) {
        fixture_fail("%s must be a number from %g to %g", name, least, most);
    }
    return value;
}

static const struct starting_point *starting_point_of(const struct stage *stage,
                                                      enum contender contender)
{
    if (contender == BUILT_IN) {
        return &stage->built_in;
    }
    return contender == END_TO_END ? &stage->running : &stage->paused;
}

static void check_digest(const char *actual, const char *expected, const char *title)
{
    if (strcmp(actual, expected) != 0) {
        fixture_fail("%s: the target differs from the source\nsource:\n%.2000s\ntarget:\n%.2000s",
                     title, expected, actual);
    }
}

static struct figures medians_of(const struct figures *runs, size_t count)
{
    struct figures medians;
    double values[MAX_RUNS];

    for (size_t figure = 0; figure < FIGURE_COUNT; figure++) {
        for (size_t run = 0; run < count; run++) {
            values[run] = runs[run].of[figure];
        }
        medians.of[figure] = meter_percentile(values, count, 0.5);
    }
    return medians;
}

/*
 * Reading the source's tables writes WAL, which "run --once" would have to pass and a subscription
 * would not. So the targets' digests are kept, and the source's is taken last.
 */
static void race_backlog(struct result *result, const struct options *options)
{
    struct stage *stage = stage_create(&result->workload);
    struct figures runs[CONTENDER_COUNT][MAX_RUNS];
    const char *digests[CONTENDER_COUNT][MAX_RUNS];

    stage_make_backlog(stage);
    for (size_t run = 0; run < options->runs; run++) {
        for (size_t turn = 0; turn < CONTENDER_COUNT; turn++) {
            enum contender contender = (enum contender)((run + turn) % CONTENDER_COUNT);
            const struct starting_point *point = starting_point_of(stage, contender);

            stage_enter(stage, point);
            runs[contender][run] = measure_catch_up(stage, contender);
            digests[contender][run] = stage_leave(stage, point);
            printf("%-14s %7.2f s  %s\n", result->workload.name, runs[contender][run].of[SECONDS],
                   contender_titles[contender]);
        }
    }
    const char *expected = stage_source_digest(stage);

    for (enum contender contender = BUILT_IN; contender < CONTENDER_COUNT; contender++) {
        for (size_t run = 0; run < options->runs; run++) {
            check_digest(digests[contender][run], expected, contender_titles[contender]);
        }
        result->medians[contender] = medians_of(runs[contender], options->runs);
    }
}

static void race_delay(struct result *result, const struct options *options)
{
    struct stage *stage = stage_create(&result->workload);
    struct figures runs[END_TO_END + 1][MAX_RUNS];

    for (size_t run = 0; run < options->runs; run++) {
        for (size_t turn = 0; turn < COUNT_OF(runs); turn++) {
            enum contender contender = (enum contender)((run + turn) % COUNT_OF(runs));
            const struct starting_point *point = starting_point_of(stage, contender);

            stage_enter(stage, point);
            runs[contender][run] = measure_delay(stage, contender, DELAY_SECONDS * options->scale);
            check_digest(stage_leave(stage, point), stage_source_digest(stage),
                         contender_titles[contender]);
            printf("%-14s %7.2f ms %s\n", result->workload.name,
                   runs[contender][run].of[MEDIAN_DELAY_MS], contender_titles[contender]);
        }
    }
    for (size_t contender = 0; contender < COUNT_OF(runs); contender++) {
        result->medians[contender] = medians_of(runs[contender], options->runs);
    }
}

static void race_clone(struct result *result, const struct options *options)
{
    struct stage *stage = stage_create_empty(&result->workload);
    const char *expected = stage_source_digest(stage);
    struct figures runs[CONTENDER_COUNT][MAX_RUNS] = {0};

    for (size_t run = 0; run < options->runs; run++) {
        for (size_t turn = 0; turn < CONTENDER_COUNT; turn++) {
            enum contender contender = (enum contender)((run + turn) % CONTENDER_COUNT);
            const char *digest = measure_clone(stage, contender, &runs[contender][run]);

            if (digest != NULL) {
                check_digest(digest, expected, clone_titles[contender]);
                printf("%-14s %7.2f s  %s\n", result->workload.name,
                       runs[contender][run].of[SECONDS], clone_titles[contender]);
            }
        }
    }
    for (size_t contender = 0; contender < CONTENDER_COUNT; contender++) {
        result->medians[contender] = medians_of(runs[contender], options->runs);
    }
}

static void race(struct result *result, const struct options *options)
{
    if (result->workload.group == GROUP_CLONE) {
        race_clone(result, options);
    } else {
        (result->workload.group == GROUP_DELAY ? race_delay : race_backlog)(result, options);
    }
}

static void save(const struct report *report, const char *path,
                 void (*print)(const struct report *report, FILE *stream))
{
    FILE *file = fopen(path, "we");

    if (file != NULL) {
        print(report, file);
    }
    if (file == NULL || fclose(file) != 0) {
        fixture_fail("could not write %s: %s", path, strerror(errno));
    }
}

static char *describe_conditions(const struct options *options)
{
    const char *version = program_run("'%s/postgres' --version", fixture_setting("PG_BINDIR", "."));

    version += strcspn(version, "0123456789");
    return memory_printf("PostgreSQL %.*s, %ld cores, scale %g, medians of %zu.",
                         (int)strcspn(version, " \n"), version, sysconf(_SC_NPROCESSORS_ONLN),
                         options->scale, options->runs);
}

int main(void)
{
    const struct options options = {
        .choice = fixture_setting("W", "ordinary"),
        .runs = (size_t)number_option("RUNS", "3", 1, MAX_RUNS),
        .scale = number_option("SCALE", "1", 0.001, 100),
        .output = fixture_setting("OUTPUT", "bench"),
    };
    char *conditions = describe_conditions(&options);
    bool *chosen = choose_workloads(options.choice);
    struct report report = {.conditions = conditions};

    (void)setvbuf(stdout, NULL, _IOLBF, 0);
    (void)signal(SIGPIPE, SIG_IGN);
    for (size_t i = 0; i < workload_count; i++) {
        if (!chosen[i]) {
            continue;
        }
        struct result *result = ARRAY_PUSH(report.results, report.count);

        result->workload = workload_scaled(&workloads[i], options.scale);
        race(result, &options);

        /* After each workload, so that an interrupted benchmark leaves what it has. */
        save(&report, fixture_printf("%s.md", options.output), report_print_markdown);
        save(&report, fixture_printf("%s.svg", options.output), report_print_chart);
        fixture_end(false);
    }
    putchar('\n');
    report_print_markdown(&report, stdout);
    printf("\nEvery target equalled its source. See %s.md and %s.svg.\n", options.output,
           options.output);
    free(report.results);
    free(chosen);
    free(conditions);
    return EXIT_SUCCESS;
}

/* The results as Markdown tables. */
#include <math.h>

#include "bench/result.h"

const char *const contender_titles[CONTENDER_COUNT] = {
    [BUILT_IN] = "Built-in",
    [END_TO_END] = "End to end",
    [QUEUE_TRANSACTION] = "From the queue, transaction method",
    [QUEUE_TABLE] = "From the queue, table method",
};

const char *const clone_titles[CONTENDER_COUNT] = {
    [BUILT_IN] = "Built-in",
    [END_TO_END] = "Penstock",
    [BARE_COPY] = "Bare COPY",
    [PGCOPYDB] = "pgcopydb",
};

/* The first and one past the last result of a group. */
struct span {
    const struct result *first;
    const struct result *end;
};

static struct span span_of(const struct report *report, enum workload_group group)
{
    const struct result *end = report->results + report->count;
    struct span span = {report->results, NULL};

    while (span.first < end && span.first->workload.group != group) {
        span.first++;
    }
    for (span.end = span.first; span.end < end && span.end->workload.group == group;) {
        span.end++;
    }
    return span;
}

static void print_head(const char *leading, const char *rule, FILE *stream)
{
    fprintf(stream, "\n| %s |", leading);
    for (enum contender contender = BUILT_IN; contender < CONTENDER_COUNT; contender++) {
        fprintf(stream, " %s |", contender_titles[contender]);
    }
    fprintf(stream, "\n|%s|--:|--:|--:|--:|\n", rule);
}

static void print_times(struct span span, FILE *stream)
{
    fputs("\nSeconds to work off the backlog, and how many times as fast as the built-in:\n",
          stream);
    print_head("Workload | Changes", "---|--:", stream);
    for (const struct result *result = span.first; result < span.end; result++) {
        fprintf(stream, "| %s | %ld | %.2f |", result->workload.title, result->workload.changes,
                result->medians[BUILT_IN].of[SECONDS]);
        for (enum contender contender = END_TO_END; contender < CONTENDER_COUNT; contender++) {
            fprintf(stream, " %.2f (%.1f×) |", result->medians[contender].of[SECONDS],
                    result_speedup(result, contender));
        }
        fputc('\n', stream);
    }
}

typedef double result_ratio(const struct result *result, enum contender contender);

static double geometric_mean(struct span span, result_ratio *ratio, enum contender contender)
{
    double sum = 0;

    for (const struct result *result = span.first; result < span.end; result++) {
        sum += log(ratio(result, contender));
    }
    return exp(sum / (double)(span.end - span.first));
}

static void print_mean_speedups(struct span span, FILE *stream)
{
    fputs("| **Geometric mean** | | |", stream);
    for (enum contender contender = END_TO_END; contender < CONTENDER_COUNT; contender++) {
        fprintf(stream, " **%.2f×** |", geometric_mean(span, result_speedup, contender));
    }
    fputc('\n', stream);
}

static double cpu_ratio(const struct result *result, enum contender contender)
{
    const double *figures = result->medians[contender].of;

    return figures[OWN_CPU_SECONDS] / figures[TARGET_CPU_SECONDS];
}

static void print_mean_cpu_ratios(struct span span, FILE *stream)
{
    fputs("| **Penstock's CPU to the target's, geometric mean** | |", stream);
    for (enum contender contender = END_TO_END; contender < CONTENDER_COUNT; contender++) {
        fprintf(stream, " **%.2f** |", geometric_mean(span, cpu_ratio, contender));
    }
    fputc('\n', stream);
}

static void print_growth(struct span span, FILE *stream)
{
    fputs("| **Times as long** | |", stream);
    for (enum contender contender = BUILT_IN; contender < CONTENDER_COUNT; contender++) {
        fprintf(stream, " **%.1f** |",
                span.end[-1].medians[contender].of[SECONDS] /
                    span.first->medians[contender].of[SECONDS]);
    }
    fputc('\n', stream);
}

static void print_costs(struct span span, FILE *stream)
{
    fputs("\nCPU seconds of the target server + those of Penstock, and Penstock's peak memory:\n",
          stream);
    print_head("Workload", "---", stream);
    for (const struct result *result = span.first; result < span.end; result++) {
        fprintf(stream, "| %s | %.2f |", result->workload.title,
                result->medians[BUILT_IN].of[TARGET_CPU_SECONDS]);
        for (enum contender contender = END_TO_END; contender < CONTENDER_COUNT; contender++) {
            const double *figures = result->medians[contender].of;

            fprintf(stream, " %.2f + %.2f, %.0f MB |", figures[TARGET_CPU_SECONDS],
                    figures[OWN_CPU_SECONDS], figures[PEAK_MB]);
        }
        fputc('\n', stream);
    }
}

static void print_ordinary(struct span span, FILE *stream)
{
    print_times(span, stream);
    print_mean_speedups(span, stream);
    print_costs(span, stream);
    print_mean_cpu_ratios(span, stream);
}

static void print_slow(struct span span, FILE *stream)
{
    print_times(span, stream);
    print_costs(span, stream);
}

static void print_scaling(struct span span, FILE *stream)
{
    print_times(span, stream);
    print_growth(span, stream);
    print_costs(span, stream);
}

static void print_delay(struct span span, FILE *stream)
{
    fputs("\n| | Median, ms | 99th percentile, ms | Source transactions a second |\n"
          "|---|--:|--:|--:|\n",
          stream);
    for (enum contender contender = BUILT_IN; contender <= END_TO_END; contender++) {
        const double *figures = span.first->medians[contender].of;

        fprintf(stream, "| %s | %.2f | %.2f | %.0f |\n",
                contender == BUILT_IN ? contender_titles[BUILT_IN] : "Penstock",
                figures[MEDIAN_DELAY_MS], figures[P99_DELAY_MS], figures[TRANSACTION_RATE]);
    }
}

static void print_clone(struct span span, FILE *stream)
{
    fputs("\nSeconds, and how many times as fast as the built-in:\n\n| Workload |", stream);
    for (enum contender contender = BUILT_IN; contender < CONTENDER_COUNT; contender++) {
        fprintf(stream, " %s |", clone_titles[contender]);
    }
    fputs("\n|---|--:|--:|--:|--:|\n", stream);
    for (const struct result *result = span.first; result < span.end; result++) {
        fprintf(stream, "| %s | %.2f |", result->workload.title,
                result->medians[BUILT_IN].of[SECONDS]);
        for (enum contender contender = END_TO_END; contender < CONTENDER_COUNT; contender++) {
            double seconds = result->medians[contender].of[SECONDS];

            if (seconds > 0) {
                fprintf(stream, " %.2f (%.1f×) |", seconds, result_speedup(result, contender));
            } else {
                fputs(" not installed |", stream);
            }
        }
        fputc('\n', stream);
    }
}

void report_print_markdown(const struct report *report, FILE *stream)
{
    static const struct {
        const char *heading;
        void (*print)(struct span span, FILE *stream);
    } sections[GROUP_COUNT] = {
        [GROUP_ORDINARY] = {"Ordinary workloads", print_ordinary},
        [GROUP_SLOW] = {"Slow paths", print_slow},
        [GROUP_SCALING] = {"Ten times the backlog", print_scaling},
        [GROUP_DELAY] = {"From commit to visible", print_delay},
        [GROUP_CLONE] = {"From an empty target", print_clone},
    };

    fprintf(stream, "%s\n", report->conditions);
    for (enum workload_group group = GROUP_ORDINARY; group < GROUP_COUNT; group++) {
        struct span span = span_of(report, group);

        if (span.first < span.end) {
            fprintf(stream, "\n### %s\n", sections[group].heading);
            sections[group].print(span, stream);
        }
    }
}

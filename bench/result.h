/* What the benchmark finds, and the measurements and reports that deal in it. */
#ifndef BENCH_RESULT_H
#define BENCH_RESULT_H

#include <stdio.h>

#include "bench/workload.h"

enum contender {
    BUILT_IN,
    END_TO_END,
    QUEUE_TRANSACTION,
    QUEUE_TABLE,
    CONTENDER_COUNT,
    BARE_COPY = QUEUE_TRANSACTION, /* these two in GROUP_CLONE, which has no queue */
    PGCOPYDB = QUEUE_TABLE,
};

enum figure {
    SECONDS,
    OWN_CPU_SECONDS,
    TARGET_CPU_SECONDS,
    PEAK_MB,
    MEDIAN_DELAY_MS, /* this and the rest only in GROUP_DELAY, for the first two contenders */
    P99_DELAY_MS,
    TRANSACTION_RATE,
    FIGURE_COUNT,
};

struct figures {
    double of[FIGURE_COUNT];
};

struct result {
    struct workload workload;
    struct figures medians[CONTENDER_COUNT];
};

struct report {
    const char *conditions; /* one sentence */
    size_t count;
    struct result *results;
};

extern const char *const contender_titles[CONTENDER_COUNT];
extern const char *const clone_titles[CONTENDER_COUNT];

static inline double result_speedup(const struct result *result, enum contender contender)
{
    return result->medians[BUILT_IN].of[SECONDS] / result->medians[contender].of[SECONDS];
}

void report_print_markdown(const struct report *report, FILE *stream);
void report_print_chart(const struct report *report, FILE *stream);

#endif

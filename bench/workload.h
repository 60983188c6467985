/* What the benchmark measures. The SQL is in bench/workloads/. */
#ifndef BENCH_WORKLOAD_H
#define BENCH_WORKLOAD_H

#include <stddef.h>

enum workload_group {
    GROUP_ORDINARY,
    GROUP_SLOW,
    GROUP_SCALING, /* the same work at two sizes, the smaller first */
    GROUP_DELAY,   /* has no backlog */
    GROUP_CLONE,   /* nor has this, whose target starts empty */
    GROUP_COUNT,
};

struct workload {
    const char *name;
    enum workload_group group;
    const char *title;
    const char *script; /* SCRIPT.sql makes the tables and the backlog */
    long size;          /* rows before the backlog */
    long changes;
    const char *mapping; /* MAPPING.def, with MAPPING.sql for the target; or NULL */
    int round_trip_ms;   /* between the source's side and the target's */
};

extern const struct workload workloads[];
extern const size_t workload_count;
extern const char *const group_names[GROUP_COUNT];

/* A copy with that fraction of the rows and changes. */
struct workload workload_scaled(const struct workload *workload, double scale);

#endif

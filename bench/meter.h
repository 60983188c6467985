/* Time, and what a family of processes uses, as /proc tells it. */
#ifndef BENCH_METER_H
#define BENCH_METER_H

#include <sys/types.h>

/* Seconds on a clock that never goes back. */
double meter_now(void);

/* Of a process, its children, and all that either has waited for. It may be a zombie. */
double meter_cpu_seconds(pid_t parent);

/* Of a process and its children, without the page cache. Shared memory counts once. */
double meter_memory_mb(pid_t parent);

/* Sorts the values. A fraction of 0.5 gives the median. */
double meter_percentile(double *values, size_t count, double fraction);

#endif

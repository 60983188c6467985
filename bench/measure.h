/* One run of one contender, between stage_enter and stage_leave. */
#ifndef BENCH_MEASURE_H
#define BENCH_MEASURE_H

#include "bench/result.h"
#include "bench/stage.h"

/* Works off the backlog. */
struct figures measure_catch_up(struct stage *stage, enum contender contender);

/* Follows pgbench for that long, and ends level with the source. Not for the queue contenders. */
struct figures measure_delay(struct stage *stage, enum contender contender, double seconds);

/*
 * Fills a new target from stage_create_empty's source. Returns its digest; NULL if not installed.
 */
const char *measure_clone(struct stage *stage, enum contender contender, struct figures *figures);

#endif

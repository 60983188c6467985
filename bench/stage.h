/*
 * Two servers with one workload's tables, on which each contender can start over again and again.
 *
 * A starting point is a target database, a slot, and for Penstock its working directory. All are
 * made before the backlog, and only ever copied. Everything lasts until fixture_end.
 */
#ifndef BENCH_STAGE_H
#define BENCH_STAGE_H

#include "bench/workload.h"
#include "tests/support/replica.h"

struct starting_point {
    const char *name;        /* of the template database, and of the slot that is kept */
    const char *slot;        /* the name under which its copy is used */
    struct replica *replica; /* NULL for the built-in subscription */
};

struct stage {
    const struct workload *workload;
    struct db *source;
    struct db *target; /* exists between stage_enter and stage_leave */
    struct db *target_admin;
    const char *publisher; /* the source, as a subscription reaches it */
    struct starting_point built_in;
    struct starting_point running; /* Penstock with default settings */
    struct starting_point paused;  /* Penstock with import paused at its start */
};

/* Only the servers and the source's tables. */
struct stage *stage_create_empty(const struct workload *workload);

struct stage *stage_create(const struct workload *workload);

/* Runs the workload, and has the paused starting point take all of it into its queue. */
void stage_make_backlog(struct stage *stage);

/* Commits a new row of bench_mark, and returns its number. */
long stage_mark(struct stage *stage);

/* Sets up copies of the starting point; the built-in's subscription is not yet enabled. */
void stage_enter(struct stage *stage, const struct starting_point *point);

/* Starts "penstock run", and returns once it has received all that the source has committed. */
struct program *stage_serve(const struct starting_point *point);

/* Removes the copies, and returns a digest of what the target held. Penstock must have stopped. */
const char *stage_leave(struct stage *stage, const struct starting_point *point);

void stage_drop_target(struct stage *stage);

/* The digest of an equal target. */
const char *stage_source_digest(struct stage *stage);

#endif

/*
 * What the parts of the clone share.
 *
 * A round copies, under one snapshot, the tables that have no position yet. Another follows if a
 * table changed under it. While the pool of threads works, a thread changes only its own job and
 * that job's steps, and only the main thread writes to the log.
 */
#ifndef CLONE_ROUND_H
#define CLONE_ROUND_H

#include "clone/links.h"
#include "clone/snapshot.h"
#include "plan/plan.h"

/* The work on one table in TABLE_CLONE. */
struct job {
    struct ledger_table *row;
    struct board_table *shown;
    const struct table_def *definition; /* NULL if the source no longer has the table */
    int64_t bytes;
    size_t index_count;
    struct ledger_step **indexes;
};

struct round {
    struct board_source *board;
    const struct source_config *config;
    struct links links; /* the main thread's; its source connection keeps the snapshot alive */
    struct pg *target;  /* the main one of those */
    struct ledger_tables tables;
    struct ledger_steps steps; /* those that have been dealt with have no SQL */
    bool may_replace;
    struct snapshot snapshot;
    const char *relations; /* of all the tables, as an SQL array */
    struct table_set definitions;
    struct lookup claimed; /* the target tables of other streams, from before the survey */
    struct plan *plan;
    size_t job_count;
    struct job *jobs; /* the largest table first */
    bool *filled;     /* by endpoint, then by target table: whether a job gave it rows */
    struct arena arena;
};

static inline bool round_takes_everything(const struct round *round)
{
    return round->config->tables[0] == '\0' && round->config->exclude[0] == '\0';
}

/* schema.c: stores, and adds to the round, the steps that make what the target lacks. */
bool schema_prepare(struct round *round, struct error *err);

/* steps.c: runs a step and deletes it from the ledger. */
bool step_run(struct links *links, struct ledger_step *step, struct error *err);

/* Runs the remaining steps up to this phase. Those that are not required may fail, with a warning.
 */
bool steps_run(struct round *round, enum step_phase last, struct error *err);

/* Runs the steps for foreign keys, but leaves those that must wait for import to level the tables.
 */
bool steps_add_foreign_keys(struct round *round, struct error *err);

/* jobs.c: lists a job for each table in TABLE_CLONE. Fails if the plan has a problem with one. */
bool jobs_list(struct round *round, struct error *err);

/* Counts the tables that have changed since the snapshot, and so are left for another round. */
bool jobs_run(struct round *round, size_t *outdated, struct error *err);
void jobs_free(struct round *round);

/* clear.c: sees to it that a target table holds no rows of these loads, which all lead to it. */
bool clear_loads(const struct round *round, struct links *links, size_t endpoint,
                 const struct plan_load *const *loads, size_t count, struct error *err);

/* Does that ahead of the copies where the rows of several loads cannot be told apart. */
bool clear_shared_targets(struct round *round, struct error *err);

/* Adds the target tables that other streams have claimed to a set. */
bool clear_read_claims(struct pg *target, const struct source_config *config, struct arena *arena,
                       struct lookup *claimed, struct error *err);

/* Whether some of a load's rows go to the database of this endpoint. */
bool load_reaches(const struct plan *plan, const struct plan_load *load, size_t endpoint);

/* copy.c: commits a table's rows and its position, unless it has changed since the snapshot. */
bool copy_table(const struct round *round, struct links *links, struct job *job, struct error *err);

/* Begins a transaction whose commit is flushed, and in which triggers act as they do for import. */
bool copy_begin(const struct round *round, struct pg *pg, struct error *err);

/* rows.c: streams one load's rows, within the transactions that copy_table has begun. */
bool rows_stream(const struct round *round, struct links *links, const struct job *job,
                 const struct plan_load *load, struct error *err);

/* sequences.c: moves the target's sequences forward to the source's values. */
bool sequences_carry_over(struct round *round, struct error *err);

#endif

/* Lists the work on each table of a round, and has the pool of threads do it. */
#include "clone/round.h"

#include <stdlib.h>

#include "clone/pool.h"
#include "common/log.h"

static int larger_first(const void *a, const void *b)
{
    const struct job *left = a;
    const struct job *right = b;

    if (left->bytes != right->bytes) {
        return left->bytes < right->bytes ? 1 : -1;
    }
    return (left->row > right->row) - (left->row < right->row);
}

static void add_job(struct round *round, size_t table, const PGresult *sizes)
{
    struct job *job = &round->jobs[round->job_count++];

    *job = (struct job){
        .row = &round->tables.tables[table],
        .shown = &round->board->tables[table],
        .definition = table_set_newest(&round->definitions, round->tables.tables[table].relation),
        .bytes = pg_int(sizes, (int)table, 0),
    };
    if (job->row->position == 0) {
        job->shown->rows_copied = 0;
        job->shown->rows_expected = (uint64_t)pg_int(sizes, (int)table, 1);
    }
    if (job->definition == NULL) {
        log_warning("the source no longer has table %s", job->shown->name);
    }
}

static void hand_out_indexes(struct round *round)
{
    struct job **by_id = NEW(struct job *, round->plan->id_count);

    for (size_t i = 0; i < round->job_count; i++) {
        if (round->jobs[i].definition != NULL) {
            by_id[round->jobs[i].definition->id] = &round->jobs[i];
        }
    }
    for (size_t i = 0; i < round->steps.count; i++) {
        struct ledger_step *step = &round->steps.steps[i];
        const struct table_def *table = table_set_newest(&round->definitions, step->relation);
        struct job *job = table != NULL ? by_id[table->id] : NULL;

        if (job != NULL && step->phase == STEP_INDEXES && step->sql != NULL) {
            *ARRAY_PUSH(job->indexes, job->index_count) = step;
        }
    }
    free((void *)by_id);
}

static bool check_problems(const struct round *round, struct error *err)
{
    for (size_t i = 0; i < round->job_count; i++) {
        const struct table_def *table = round->jobs[i].definition;
        const struct error *problem =
            table != NULL ? plan_table(round->plan, table->id)->problem : NULL;

        if (problem != NULL) {
            *err = *problem;
            err->kind = ERROR_OPERATOR;
            return false;
        }
    }
    return true;
}

bool jobs_list(struct round *round, struct error *err)
{
    static const char sql[] = "SELECT pg_table_size(oid), greatest(reltuples, 0)::bigint"
                              " FROM unnest($1::oid[]) WITH ORDINALITY t (oid, nth)"
                              " LEFT JOIN pg_class USING (oid) ORDER BY nth";
    PGresult *sizes = pg_query(round->links.source, sql, PG_PARAMS(round->relations), err);

    if (sizes == NULL) {
        return error_context(err, "could not read the sizes of the source's tables");
    }
    round->jobs = ARENA_NEW(&round->arena, struct job, round->tables.count);
    for (size_t i = 0; i < round->tables.count; i++) {
        if (round->tables.tables[i].state == TABLE_CLONE) {
            add_job(round, i, sizes);
        }
    }
    PQclear(sizes);
    qsort(round->jobs, round->job_count, sizeof(*round->jobs), larger_first);
    hand_out_indexes(round);
    return check_problems(round, err);
}

static bool do_job(const struct round *round, struct links *links, size_t task, struct error *err)
{
    struct job *job = &round->jobs[task];

    if (job->row->position == 0 && !copy_table(round, links, job, err)) {
        return false;
    }
    if (job->row->position == 0) {
        return true;
    }
    job->shown->rows_expected = job->shown->rows_copied;
    for (size_t i = 0; i < job->index_count; i++) {
        if (!step_run(links, job->indexes[i], err)) {
            return false;
        }
    }
    return true;
}

bool jobs_run(struct round *round, size_t *outdated, struct error *err)
{
    if (!pool_run(round, do_job, round->job_count, err)) {
        return false;
    }
    for (size_t i = 0; i < round->job_count; i++) {
        if (round->jobs[i].row->position == 0) {
            log_info("table %s was rewritten or altered after the snapshot, and needs another",
                     round->jobs[i].shown->name);
            ++*outdated;
        }
    }
    return true;
}

void jobs_free(struct round *round)
{
    for (size_t i = 0; i < round->job_count; i++) {
        free((void *)round->jobs[i].indexes);
    }
}

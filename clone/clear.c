/* Sees to it that a target table holds none of the rows that are about to be copied into it. */
#include "clone/round.h"

#include <stdlib.h>

#include "plan/map.h"

/* The loads that lead to one target table. */
struct sharers {
    const struct plan_load **loads;
    size_t count;
    bool mingled; /* the rows of one cannot be told from the rest */
    bool begun;   /* one of them has been copied */
};

bool load_reaches(const struct plan *plan, const struct plan_load *load, size_t endpoint)
{
    for (size_t i = 0; i < load->lane_count; i++) {
        if (plan->lanes[load->lanes[i]].database == endpoint) {
            return true;
        }
    }
    return false;
}

static const char *only(const struct plan_target *target)
{
    return target->partitioned ? "" : "ONLY ";
}

static bool find_rows(struct pg *pg, const struct plan_load *load, bool *found, struct error *err)
{
    char *sql =
        memory_printf("SELECT FROM %s%s WHERE %s LIMIT 1", only(load->target),
                      load->target->sql_name, load->sql_scope != NULL ? load->sql_scope : "true");
    PGresult *result = pg_query(pg, sql, PG_NO_PARAMS, err);
    bool answered = result != NULL;

    *found = PQntuples(result) > 0;
    PQclear(result);
    free(sql);
    return answered;
}

/* DELETE rather than TRUNCATE: until the copy commits, readers keep seeing the old rows. */
static bool run_purge(struct pg *pg, const struct purge_step *steps, size_t count,
                      struct arena *arena, struct error *err)
{
    for (const struct purge_step *step = steps; step < steps + count; step++) {
        const char *sql = step->sql != NULL
                              ? step->sql
                              : arena_printf(arena, "DELETE FROM %s%s", only(step->target),
                                             step->target->sql_name);

        if (!pg_run(pg, sql, PG_NO_PARAMS, err)) {
            return error_context(err, "could not empty table %s", step->target->display);
        }
    }
    return true;
}

static bool refuse(const struct pg *pg, const struct plan_target *target, struct error *err)
{
    error_set(err, ERROR_OPERATOR, "table %s on the %s already holds rows", target->display,
              pg_label(pg));
    return error_hint(err, "Empty it and run \"penstock import resume\", or run \"penstock init\" "
                           "again with --force --replace.");
}

bool clear_read_claims(struct pg *target, const struct source_config *config, struct arena *arena,
                       struct lookup *claimed, struct error *err)
{
    struct table_name *names = NULL;
    size_t count = 0;
    bool succeeded = ledger_foreign_claims(target, config, arena, &names, &count, err);

    for (size_t i = 0; i < count; i++) {
        (void)lookup_add(claimed, arena, names[i].schema, names[i].name, &names[i]);
    }
    return succeeded;
}

/* A stream claims a table before it writes there, so asking last misses no rows of another. */
static bool check_no_newcomer(const struct round *round, struct links *links,
                              const struct plan_target *target, struct arena *arena,
                              struct error *err)
{
    struct table_name name = target->name;
    struct lookup claimed = {0};

    if (!clear_read_claims(links->targets[0], round->config, arena, &claimed, err)) {
        return false;
    }
    return lookup_find(&claimed, name.schema, name.name) == NULL ||
           lookup_find(&round->claimed, name.schema, name.name) != NULL ||
           error_set(err, ERROR_RETRY, "another source has begun to write to table %s",
                     target->display);
}

bool clear_loads(const struct round *round, struct links *links, size_t endpoint,
                 const struct plan_load *const *loads, size_t count, struct error *err)
{
    struct pg *pg = links->targets[endpoint];
    struct map_times times = {round->snapshot.taken_at, clock_wall_us()};
    struct purge_step *steps = NULL;
    size_t step_count = 0;
    struct arena arena = {0};
    struct error shared;
    bool found = false;
    bool cleared = true;

    for (size_t i = 0; cleared && !found && i < count; i++) {
        cleared = loads[i]->mode == LOAD_HISTORY || find_rows(pg, loads[i], &found, err);
    }
    /* Rows that a purge could not tell from another table's or source's count as theirs. */
    if (found && plan_purge(loads, count, times, &arena, &steps, &step_count, &shared)) {
        cleared = (!round->may_replace || run_purge(pg, steps, step_count, &arena, err)) &&
                  check_no_newcomer(round, links, loads[0]->target, &arena, err) &&
                  (round->may_replace || refuse(pg, loads[0]->target, err));
    }
    arena_free(&arena);
    return cleared;
}

static bool clear_sharers(struct round *round, const struct sharers *sharers, struct error *err)
{
    for (size_t i = 0; i < round->config->endpoint_count; i++) {
        if (!load_reaches(round->plan, sharers->loads[0], i)) {
            continue;
        }
        struct pg *pg = round->links.targets[i];

        if (!copy_begin(round, pg, err) ||
            !clear_loads(round, &round->links, i, sharers->loads, sharers->count, err) ||
            !pg_run(pg, "COMMIT", PG_NO_PARAMS, err)) {
            return false;
        }
    }
    return true;
}

static bool can_purge_alone(struct round *round, const struct plan_load *load)
{
    struct purge_step *steps = NULL;
    size_t step_count = 0;
    struct error ignored;

    return plan_purge(&load, 1, (struct map_times){0}, &round->arena, &steps, &step_count,
                      &ignored);
}

bool clear_shared_targets(struct round *round, struct error *err)
{
    const struct plan *plan = round->plan;
    struct sharers *by_target = NEW(struct sharers, plan->target_count);
    bool cleared = true;

    for (size_t i = 0; i < plan->load_count; i++) {
        const struct plan_load *load = plan->loads[i];
        struct sharers *sharers = &by_target[load->target->index];

        if (load->mode != LOAD_HISTORY) {
            *ARRAY_PUSH(sharers->loads, sharers->count) = load;
            sharers->mingled |= !can_purge_alone(round, load);
            sharers->begun |= plan_table(plan, load->source->id)->cloned_at != 0;
        }
    }
    for (size_t i = 0; i < plan->target_count; i++) {
        if (cleared && by_target[i].count > 1 && by_target[i].mingled && !by_target[i].begun) {
            cleared = clear_sharers(round, &by_target[i], err);
        }
        free((void *)by_target[i].loads);
    }
    free(by_target);
    return cleared;
}

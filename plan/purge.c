/* Turns a source's TRUNCATE into what removes, or marks, the same rows on the target. */
#include <stdlib.h>

#include "common/sql.h"
#include "plan/rules.h"
#include "plan/types.h"

struct purge {
    struct map_times times;
    struct arena *arena;
    struct purge_step *steps;
    size_t step_count;
};

static int compare_targets(const void *left, const void *right)
{
    const struct plan_load *a = *(const struct plan_load *const *)left;
    const struct plan_load *b = *(const struct plan_load *const *)right;

    if (a->target != b->target) {
        return a->target->index < b->target->index ? -1 : 1;
    }
    return (a->index > b->index) - (a->index < b->index);
}

static const char *write_statement(const struct purge *purge, const struct plan_load *load,
                                   const char *scope)
{
    const char *only = plan_only(load->target);

    if (load->mode != LOAD_SOFT_DELETE) {
        return arena_printf(purge->arena, "DELETE FROM %s%s WHERE %s", only, load->target->sql_name,
                            scope);
    }
    const struct plan_column *mark = load_mark(load);

    return arena_printf(purge->arena, "UPDATE %s%s SET %s = '%s' WHERE %s IS %s AND (%s)", only,
                        load->target->sql_name, mark->sql_name,
                        map_deleted_mark(load, purge->times, purge->arena).data, mark->sql_name,
                        types_among(mark->base, " bool ") ? "NOT TRUE" : "NULL", scope);
}

static void add_step(struct purge *purge, const struct plan_target *target, const char *sql)
{
    purge->steps[purge->step_count++] = (struct purge_step){target, sql};
}

/* Whether every row of the table is to go, and all in the same way. */
static bool takes_all(const struct plan_load *const *loads, size_t count, struct arena *arena)
{
    const struct plan_target *target = loads[0]->target;
    struct lookup feeders = {0};
    size_t feeder_count = 0;

    for (size_t i = 0; i < count; i++) {
        struct table_name source = loads[i]->source->name;

        if ((loads[i]->mode == LOAD_SOFT_DELETE) != (loads[0]->mode == LOAD_SOFT_DELETE)) {
            return false;
        }
        feeder_count += lookup_add(&feeders, arena, source.schema, source.name, arena) == NULL;
    }
    return feeder_count == target->feeder_count && !target->holds_others;
}

static bool purge_target(struct purge *purge, const struct plan_load *const *loads, size_t count,
                         struct error *err)
{
    const struct plan_target *target = loads[0]->target;

    if (takes_all(loads, count, purge->arena)) {
        add_step(purge, target,
                 loads[0]->mode == LOAD_SOFT_DELETE ? write_statement(purge, loads[0], "true")
                                                    : NULL);
        return true;
    }
    for (size_t i = 0; i < count; i++) {
        struct table_name source = loads[i]->source->name;

        if (!loads[i]->rules->separable) {
            error_set(err, ERROR_OPERATOR,
                      "%s was truncated, but its rows in %s cannot be told from the others there",
                      sql_display(purge->arena, source.schema, source.name), target->display);
            return error_hint(err, "Add a column to the target's key that says where each row is "
                                   "from, fill it with a \"const\" in each table's format, and run "
                                   "\"penstock import resume\".");
        }
        add_step(purge, target, write_statement(purge, loads[i], loads[i]->sql_scope));
    }
    return true;
}

bool plan_purge(const struct plan_load *const *loads, size_t load_count, struct map_times times,
                struct arena *arena, struct purge_step **steps, size_t *step_count,
                struct error *err)
{
    const struct plan_load **sorted = ARENA_NEW(arena, const struct plan_load *, load_count);
    struct purge purge = {times, arena, ARENA_NEW(arena, struct purge_step, load_count), 0};

    for (size_t i = 0; i < load_count; i++) {
        sorted[i] = loads[i];
    }
    qsort((void *)sorted, load_count, sizeof(const struct plan_load *), compare_targets);
    for (size_t first = 0, end = 0; first < load_count; first = end) {
        while (end < load_count && sorted[end]->target == sorted[first]->target) {
            end++;
        }
        if (!purge_target(&purge, sorted + first, end - first, err)) {
            return false;
        }
    }
    *steps = purge.steps;
    *step_count = purge.step_count;
    return true;
}

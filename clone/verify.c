/* Chooses the tables to verify, and takes each of their loads through its comparison. */
#include "clone/comparison.h"

#include "capture/pattern.h"
#include "capture/pg_catalog.h"
#include "clone/round.h"
#include "common/lookup.h"
#include "common/sql.h"
#include "plan/map.h"

struct pass {
    struct verification *verification;
    struct common_point *point;
    bool repair;
    struct links *workers;
    struct ledger_tables states;
    struct lookup state_by_relation;
    struct table_set definitions;
    struct plan *plan;
    struct arena arena;
};

/* A pattern that matches a partitioned table chooses its partitions. */
static const char choice_sql[] =
    "SELECT t.oid, tn.nspname, t.relname FROM pg_publication p"
    " JOIN pg_publication_rel r ON r.prpubid = p.oid JOIN pg_class t ON t.oid = r.prrelid"
    " JOIN pg_namespace tn ON tn.oid = t.relnamespace WHERE p.pubname = $1 AND EXISTS ("
    "  SELECT FROM (SELECT t.oid UNION ALL SELECT pg_partition_ancestors(t.oid)) line (oid)"
    "  JOIN pg_class c USING (oid) JOIN pg_namespace n ON n.oid = c.relnamespace"
    "  WHERE n.nspname LIKE $2 AND c.relname LIKE $3) ORDER BY 2, 3";

static bool choose(struct verification *verification, struct pg *source,
                   const struct pattern *pattern, struct lookup *chosen, struct error *err)
{
    struct arena *arena = &verification->arena;
    PGresult *tables =
        pg_query(source, choice_sql,
                 PG_PARAMS(verification->config->slot, pattern->schema, pattern->name), err);
    bool succeeded = tables != NULL;

    if (succeeded && PQntuples(tables) == 0) {
        error_set(err, ERROR_USAGE, "no replicated table matches \"%s\"", pattern->text);
        succeeded = error_hint(err, "\"penstock status\" lists the tables.");
    }
    for (int row = 0; row < PQntuples(tables); row++) {
        const char *name =
            sql_display(arena, PQgetvalue(tables, row, 1), PQgetvalue(tables, row, 2));

        if (lookup_add(chosen, arena, "", name, verification) == NULL) {
            *ARENA_PUSH(arena, verification->verdicts, verification->count) =
                (struct verdict){.relation = (relation_id)pg_int(tables, row, 0), .name = name};
        }
    }
    PQclear(tables);
    return succeeded;
}

bool verify_choose(struct verification *verification, char *const *patterns, struct error *err)
{
    struct links links = {.config = verification->config};
    struct lookup chosen = {0};
    struct patterns parsed = {0};
    struct buf list = {0};

    for (char *const *pattern = patterns; *pattern != NULL; pattern++) {
        buf_printf(&list, "%s%s", pattern > patterns ? "," : "", *pattern);
    }
    const char *text = buf_text(&list);
    bool succeeded = patterns_parse(text[strspn(text, " \t")] != '\0' ? text : "*",
                                    &verification->arena, &parsed, err) &&
                     links_source(&links, err) != NULL;

    for (size_t i = 0; succeeded && i < parsed.count; i++) {
        succeeded = choose(verification, links.source, &parsed.items[i], &chosen, err);
    }
    links_close(&links);
    buf_free(&list);
    return succeeded;
}

bool verify_snapshot_targets(struct common_point *point, struct arena *arena, struct error *err)
{
    static const char sql[] = "BEGIN ISOLATION LEVEL REPEATABLE READ; SELECT pg_export_snapshot()";

    point->targets = ARENA_NEW(arena, const char *, point->links.config->endpoint_count);
    for (size_t i = 0; i < point->links.config->endpoint_count; i++) {
        struct pg *pg = links_target(&point->links, i, err);
        PGresult *name = pg != NULL ? pg_query(pg, sql, PG_NO_PARAMS, err) : NULL;

        if (name == NULL) {
            return false;
        }
        point->targets[i] = arena_text(arena, PQgetvalue(name, 0, 0));
        PQclear(name);
    }
    return true;
}

/*
 * One worker may queue for a lock behind an ALTER TABLE that waits for another. No server can see
 * that deadlock.
 */
#define LOCK_TIMEOUT_SQL "SET lock_timeout = '2s';"

static bool open_target(struct comparison *comparison, struct pg *pg, const char *snapshot,
                        struct error *err)
{
    static const char format[] = LOCK_TIMEOUT_SQL
        "BEGIN ISOLATION LEVEL REPEATABLE READ; SET TRANSACTION SNAPSHOT %1$s;"
        "LOCK TABLE %2$s%3$s IN ACCESS SHARE MODE;"
        "SELECT FROM (SELECT %4$s::regclass"
        " UNION SELECT relid FROM pg_partition_tree(%4$s)) t (oid)"
        " JOIN pg_class c USING (oid) WHERE relfilenode <> pg_relation_filenode(c.oid)";
    struct arena *arena = &comparison->arena;
    const char *name = comparison->load->target->sql_name;
    const char *sql =
        arena_printf(arena, format, sql_literal(arena, snapshot), comparison_only(comparison->load),
                     name, sql_literal(arena, name));
    PGresult *rewritten = pg_query(pg, sql, PG_NO_PARAMS, err);
    bool intact = rewritten != NULL && PQntuples(rewritten) == 0;

    comparison->outdated = PQntuples(rewritten) > 0;
    PQclear(rewritten);
    return intact;
}

bool comparison_open(struct comparison *comparison, struct links *worker, struct error *err)
{
    const struct common_point *point = comparison->point;
    struct pg *source = links_source(worker, err);
    bool intact = false;

    if (source == NULL || !pg_run(source, LOCK_TIMEOUT_SQL, PG_NO_PARAMS, err) ||
        !snapshot_open_table(&point->source, source, comparison->load->source, &intact, err)) {
        return false;
    }
    comparison->outdated = !intact;
    for (size_t i = 0; intact && i < worker->config->endpoint_count; i++) {
        intact = !load_reaches(comparison->plan, comparison->load, i) ||
                 (links_target(worker, i, err) != NULL &&
                  open_target(comparison, worker->targets[i], point->targets[i], err));
    }
    return intact;
}

static bool leave_transaction(struct pg *pg, struct error *err)
{
    return pg == NULL || PQtransactionStatus(pg_raw(pg)) == PQTRANS_IDLE ||
           pg_run(pg, "ROLLBACK", PG_NO_PARAMS, err);
}

/* After a failure, a connection may be in the middle of anything. */
static void release_workers(struct pass *pass, bool sound)
{
    const struct source_config *config = pass->verification->config;
    struct error ignored;

    for (struct links *worker = pass->workers; worker < pass->workers + config->clone_jobs;
         worker++) {
        bool reusable = sound && leave_transaction(worker->source, &ignored);

        for (size_t i = 0; reusable && worker->targets != NULL && i < config->endpoint_count; i++) {
            reusable = leave_transaction(worker->targets[i], &ignored);
        }
        if (!reusable) {
            links_close(worker);
        }
    }
}

static void remark(struct pass *pass, struct verdict *verdict, const char *text)
{
    struct arena *kept = &pass->verification->arena;

    *ARENA_PUSH(kept, verdict->remarks, verdict->remark_count) = arena_text(kept, text);
}

static void remark_on_failure(struct pass *pass, struct verdict *verdict, const struct error *err)
{
    verdict->outcome = OUTCOME_FAILED;
    remark(pass, verdict, err->message);
    if (err->hint[0] != '\0') {
        remark(pass, verdict, err->hint);
    }
}

/* A purge has to make the same distinction, except between the loads of one table. */
static bool is_alone(struct pass *pass, const struct plan_table *table,
                     const struct plan_load *load)
{
    struct purge_step *steps = NULL;
    size_t step_count = 0;
    struct error ignored;

    for (size_t i = 0; i < table->load_count; i++) {
        const struct plan_load *other = table->loads[i];

        if (other != load && other->target == load->target &&
            strcmp(comparison_scope(other), comparison_scope(load)) == 0) {
            return false;
        }
    }
    return plan_purge(&load, 1, (struct map_times){0}, &pass->arena, &steps, &step_count, &ignored);
}

static void remark_on_gaps(struct pass *pass, const struct comparison *comparison)
{
    const struct plan_load *load = comparison->load;

    for (size_t i = 0; i < load->column_count; i++) {
        if (plan_is_volatile(&load->columns[i])) {
            remark(pass, comparison->verdict,
                   arena_printf(&pass->arena,
                                "column \"%s\" of %s is left out: it records the import",
                                load->columns[i].name, load->target->display));
        }
    }
    if (!comparison->alone) {
        remark(pass, comparison->verdict,
               arena_printf(&pass->arena,
                            "extra rows in %s cannot be told from those of other loads",
                            load->target->display));
    }
}

static bool compare_load(struct pass *pass, const struct plan_table *table,
                         const struct plan_load *load, struct verdict *verdict)
{
    struct comparison comparison = {
        .point = pass->point,
        .plan = pass->plan,
        .load = load,
        .workers = pass->workers,
        .alone = is_alone(pass, table, load),
        .repair = pass->repair,
        .source_doubts = "true",
        .target_doubts = "true",
        .verdict = verdict,
        .kept = &pass->verification->arena,
    };
    struct error err = {0};
    bool compared = comparison_open(&comparison, pass->workers, &err) &&
                    comparison_hash(&comparison, &err) &&
                    (comparison.source_doubts == NULL || comparison_rows(&comparison, &err));

    release_workers(pass, compared);
    if (compared) {
        remark_on_gaps(pass, &comparison);
    } else if (!comparison.outdated && !error_is_sqlstate(&err, "55P03") &&
               !error_is_sqlstate(&err, SQLSTATE_OUTDATED)) {
        remark_on_failure(pass, verdict, &err);
    }
    arena_free(&comparison.arena);
    return compared;
}

static void compare_table(struct pass *pass, const struct plan_table *table,
                          struct verdict *verdict)
{
    enum outcome outcome = OUTCOME_LEFT_OUT;

    if (table->load_count == 0) {
        remark(pass, verdict, "it is not imported");
    }
    for (size_t i = 0; i < table->load_count; i++) {
        const struct plan_load *load = table->loads[i];

        if (load->mode == LOAD_HISTORY || load->mode == LOAD_EXIT) {
            remark(pass, verdict,
                   arena_printf(&pass->arena, "%s is left out: %s", load->target->display,
                                load->mode == LOAD_EXIT ? "only it knows what it has written"
                                                        : "it is a history table"));
        } else if (compare_load(pass, table, load, verdict)) {
            outcome = OUTCOME_EQUAL;
        } else {
            return;
        }
    }
    if (verdict->listed_count > 0) {
        outcome = pass->repair ? OUTCOME_REPAIRED : OUTCOME_DIFFERENT;
    }
    verdict->outcome = outcome;
}

static void judge(struct pass *pass, struct verdict *verdict)
{
    const struct table_def *definition = table_set_newest(&pass->definitions, verdict->relation);
    const struct ledger_table *state =
        lookup_find(&pass->state_by_relation, "", pg_int_text(verdict->relation).text);

    *verdict = (struct verdict){.relation = verdict->relation, .name = verdict->name};
    if (definition == NULL) {
        verdict->outcome = OUTCOME_LEFT_OUT;
        remark(pass, verdict, "it has been dropped");
    } else if (state == NULL || table_state_is_failed(state->state)) {
        verdict->outcome = OUTCOME_FAILED;
        remark(pass, verdict, "it is not tracking: see \"penstock status\"");
    } else if (state->state != TABLE_TRACKING || state->position > pass->point->source.position) {
        verdict->outcome = OUTCOME_PENDING;
    } else if (plan_table(pass->plan, definition->id)->problem != NULL) {
        remark_on_failure(pass, verdict, plan_table(pass->plan, definition->id)->problem);
    } else {
        compare_table(pass, plan_table(pass->plan, definition->id), verdict);
    }
}

/* The tables' states and definitions are those of the point. */
static bool build_plan(struct pass *pass, struct error *err)
{
    const struct source_config *config = pass->verification->config;
    const struct links *point = &pass->point->links;
    struct buf survey = {0};
    bool ready = ledger_read_tables(point->targets[0], config, &pass->arena, &pass->states, err) &&
                 pg_catalog_read_published(point->source, config->slot, &pass->definitions, err);

    for (size_t i = 0; ready && i < config->endpoint_count; i++) {
        ready = links_target(pass->workers, i, err) != NULL;
    }
    struct survey_inputs inputs = {.config = config,
                                   .definitions = &pass->definitions,
                                   .states = &pass->states,
                                   .endpoints = pass->workers->targets};

    if (ready && plan_survey(&inputs, &survey, err)) {
        pass->plan = plan_build(config, buf_slice(&survey),
                                (struct layout_choice){.method = METHOD_TRANSACTION}, err);
    }
    for (size_t i = 0; i < pass->states.count; i++) {
        struct ledger_table *state = &pass->states.tables[i];

        (void)lookup_add(&pass->state_by_relation, &pass->arena, "",
                         pg_int_text(state->relation).text, state);
    }
    buf_free(&survey);
    return pass->plan != NULL;
}

bool verify_pass(struct verification *verification, struct common_point *point, bool repair,
                 struct error *err)
{
    const struct source_config *config = verification->config;
    struct pass pass = {.verification = verification, .point = point, .repair = repair};

    pass.workers = ARENA_NEW(&pass.arena, struct links, (size_t)config->clone_jobs);
    for (int64_t i = 0; i < config->clone_jobs; i++) {
        pass.workers[i] = (struct links){.config = config, .application = point->links.application};
    }
    bool planned = build_plan(&pass, err);

    for (size_t i = 0; planned && i < verification->count; i++) {
        if (verification->verdicts[i].outcome == OUTCOME_PENDING) {
            judge(&pass, &verification->verdicts[i]);
        }
    }
    release_workers(&pass, false);
    plan_free(pass.plan);
    table_set_free(&pass.definitions);
    arena_free(&pass.arena);
    return planned || error_is_sqlstate(err, SQLSTATE_OUTDATED); /* the tables stay pending */
}

/*
 * The transactions in which one table is copied.
 *
 * The table's position commits on the main target, together with the rows that go there. Rows for
 * other databases commit just before. In case the clone dies in between, a step that takes them out
 * again is stored first, and deleted with the position's commit.
 */
#include "clone/round.h"

#define AS_REPLICA_SQL "SET LOCAL session_replication_role = replica;"

struct copy {
    const struct round *round;
    struct links *links;
    struct job *job;
    size_t load_count;
    struct plan_load *const *loads;
    struct ledger_steps undo; /* one for each other database that takes part */
    struct arena arena;
};

bool copy_begin(const struct round *round, struct pg *pg, struct error *err)
{
    const char *sql =
        round->plan->replica_role ? LEDGER_BEGIN_SQL AS_REPLICA_SQL : LEDGER_BEGIN_SQL;

    return pg_run(pg, sql, PG_NO_PARAMS, err);
}

static const char *undo_statements(struct copy *copy, size_t endpoint, const char *xid)
{
    const char *sql = "";

    for (size_t i = 0; i < copy->load_count; i++) {
        const struct plan_target *target = copy->loads[i]->target;

        if (load_reaches(copy->round->plan, copy->loads[i], endpoint)) {
            sql = arena_printf(&copy->arena, "%sDELETE FROM %s%s WHERE xmin = '%s';", sql,
                               target->partitioned ? "" : "ONLY ", target->sql_name, xid);
        }
    }
    return sql;
}

static bool begin_elsewhere(struct copy *copy, size_t endpoint, struct error *err)
{
    struct pg *pg = links_target(copy->links, endpoint, err);
    PGresult *xid = pg != NULL && copy_begin(copy->round, pg, err)
                        ? pg_query(pg, "SELECT pg_current_xact_id()::xid", PG_NO_PARAMS, err)
                        : NULL;

    if (xid == NULL) {
        return false;
    }
    /* The schema's steps count from 1, and so stay below these numbers. */
    int64_t number = (int64_t)endpoint << 32 | copy->job->row->relation;
    const char *as_replica = copy->round->plan->replica_role ? AS_REPLICA_SQL : "";

    copy->undo.steps[copy->undo.count++] = (struct ledger_step){
        .number = number,
        .object = number,
        .phase = STEP_UNDO,
        .endpoint = endpoint,
        .required = true,
        .label = arena_printf(&copy->arena, "an unfinished copy of %s", copy->job->shown->name),
        .sql = arena_printf(&copy->arena, "%s%s", as_replica,
                            undo_statements(copy, endpoint, PQgetvalue(xid, 0, 0))),
    };
    PQclear(xid);
    return true;
}

static bool takes_part(const struct copy *copy, size_t endpoint)
{
    for (size_t i = 0; i < copy->load_count; i++) {
        if (load_reaches(copy->round->plan, copy->loads[i], endpoint)) {
            return true;
        }
    }
    return false;
}

static bool begin_all(struct copy *copy, struct error *err)
{
    const struct source_config *config = copy->round->config;
    struct pg *target = links_target(copy->links, 0, err);

    if (target == NULL) {
        return false;
    }
    copy->undo.steps = ARENA_NEW(&copy->arena, struct ledger_step, config->endpoint_count);
    for (size_t i = 1; i < config->endpoint_count; i++) {
        if (takes_part(copy, i) && !begin_elsewhere(copy, i, err)) {
            return false;
        }
    }
    return ledger_add_steps(target, config, &copy->undo, err) &&
           copy_begin(copy->round, target, err);
}

/* Every load is cleared before any is streamed, since two may lead to the same table. */
static bool write_rows(struct copy *copy, struct error *err)
{
    const struct round *round = copy->round;

    for (size_t i = 0; i < copy->load_count; i++) {
        const struct plan_load *load = copy->loads[i];

        for (size_t endpoint = 0; endpoint < round->config->endpoint_count; endpoint++) {
            if (load_reaches(round->plan, load, endpoint) &&
                !clear_loads(round, copy->links, endpoint, &load, 1, err)) {
                return false;
            }
        }
    }
    for (size_t i = 0; i < copy->load_count; i++) {
        if (!rows_stream(round, copy->links, copy->job, copy->loads[i], err)) {
            return false;
        }
    }
    return true;
}

static bool commit_all(struct copy *copy, struct error *err)
{
    const struct source_config *config = copy->round->config;
    struct pg *const *targets = copy->links->targets;
    struct ledger_table row = *copy->job->row;
    struct buf sql = {0};

    row.position = copy->round->snapshot.position;

    bool committed = ledger_write_tables(targets[0], config, &row, 1, err);

    for (size_t i = 0; committed && i < copy->undo.count; i++) {
        committed = pg_run(targets[copy->undo.steps[i].endpoint], "COMMIT", PG_NO_PARAMS, err);
        ledger_add_step_deletion(&sql, config, &copy->undo.steps[i], false);
    }
    buf_add_text(&sql, "COMMIT");
    committed = committed && pg_run(targets[0], buf_text(&sql), PG_NO_PARAMS, err);
    if (committed) {
        *copy->job->row = row;
    }
    buf_free(&sql);
    return committed;
}

static bool write_table(struct copy *copy, struct error *err)
{
    if (begin_all(copy, err) && write_rows(copy, err) && commit_all(copy, err)) {
        return true;
    }
    if (err->hint[0] == '\0' && err->kind == ERROR_OPERATOR) {
        error_hint(err, "Mend the cause and run \"penstock import resume\". The tables that are "
                        "finished will be kept.");
    }
    return error_context(err, "could not copy table %s", copy->job->shown->name);
}

static bool read_and_write(struct copy *copy, struct error *err)
{
    struct pg *source = links_source(copy->links, err);
    bool intact = false;

    if (source == NULL ||
        !snapshot_open_table(&copy->round->snapshot, source, copy->job->definition, &intact, err)) {
        return error_context(err, "could not read table %s", copy->job->shown->name);
    }
    return (!intact || write_table(copy, err)) && pg_run(source, "ROLLBACK", PG_NO_PARAMS, err);
}

bool copy_table(const struct round *round, struct links *links, struct job *job, struct error *err)
{
    struct copy copy = {.round = round, .links = links, .job = job};

    if (job->definition != NULL) {
        const struct plan_table *table = plan_table(round->plan, job->definition->id);

        copy.loads = table->loads;
        copy.load_count = table->load_count;
    }
    bool succeeded = copy.load_count > 0 ? read_and_write(&copy, err) : write_table(&copy, err);

    arena_free(&copy.arena);
    return succeeded;
}

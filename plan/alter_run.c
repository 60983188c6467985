/* Runs the script of some moves in each database, together with the change of its layouts. */
#include "plan/alter.h"

#include "common/sql.h"
#include "plan/ledger_private.h"

const char *alter_guarded(const struct alter_statement *statement, bool may_empty,
                          struct arena *arena)
{
    const char *sql = statement->sql;
    const char *guarded = sql;

    if (may_empty && statement->phase >= ALTER_TYPES) {
        guarded = arena_printf(arena,
                               "BEGIN %s; EXCEPTION WHEN data_exception OR "
                               "integrity_constraint_violation THEN DELETE FROM %s; %s; END",
                               sql, statement->sql_table, sql);
    }
    if (statement->phase == ALTER_TRIMMINGS) {
        guarded = arena_printf(arena, "BEGIN %s; EXCEPTION WHEN OTHERS THEN NULL; END", guarded);
    }
    return guarded != sql ? arena_printf(arena, "DO %s", sql_literal(arena, guarded)) : sql;
}

bool alter_run(struct pg *pg, const struct alter_statement *statement, bool may_empty,
               struct error *err)
{
    struct arena arena = {0};
    struct table_name name = statement->move->after->name;
    bool done = pg_run(pg, alter_guarded(statement, may_empty, &arena), PG_NO_PARAMS, err);

    if (!done) {
        error_context(err, "could not reorganize table %s on the %s",
                      sql_display(&arena, name.schema, name.name), pg_label(pg));
        if (error_is_sqlstate(err, "55P03")) {
            err->kind = ERROR_RETRY;
        } else if (err->kind != ERROR_RETRY) {
            error_hint(err, "Mend the cause, or make the change by hand: \"penstock redefine\" "
                            "prints the statements. Then run \"penstock import resume\".");
        }
    }
    arena_free(&arena);
    return done;
}

/* This database may be ahead of the main target, if an earlier attempt got only so far. */
static bool localize(struct pg *pg, const struct alter_terms *terms, const struct moves *moves,
                     struct moves *local, struct error *err)
{
    struct layouts layouts;

    if (!ledger_read_layouts(pg, terms->config, terms->arena, &layouts, err)) {
        return false;
    }
    *local = (struct moves){moves->count, ARENA_NEW(terms->arena, struct move, moves->count)};
    for (size_t i = 0; i < moves->count; i++) {
        const struct table_layout *layout = layouts_find(&layouts, moves->items[i].after->relation);

        local->items[i] = moves->items[i];
        if (layout != NULL) {
            local->items[i].before = &layout->table;
        }
    }
    return true;
}

static bool write_script(struct pg *pg, const struct alter_terms *terms, const struct moves *moves,
                         struct alter_script *script, struct error *err)
{
    struct moves local;

    return localize(pg, terms, moves, &local, err) && alter_write(pg, terms, &local, script, err);
}

static bool add_labels(struct pg *pg, const struct alter_terms *terms, const struct moves *moves,
                       struct error *err)
{
    struct alter_script script;
    bool added = write_script(pg, terms, moves, &script, err);

    for (size_t i = 0; added && i < script.count && script.statements[i].phase == ALTER_LABELS;
         i++) {
        added = alter_run(pg, &script.statements[i], false, err);
    }
    return added;
}

static bool store_layouts(struct pg *pg, const struct alter_terms *terms, const struct moves *moves,
                          struct error *err)
{
    struct table_layout *layouts = ARENA_NEW(terms->arena, struct table_layout, moves->count);
    size_t count = 0;

    for (size_t i = 0; i < moves->count; i++) {
        const struct move *move = &moves->items[i];

        if (terms->cloning || move->needs_clone == NULL) {
            layouts[count++] = (struct table_layout){*move->after, move->copied_at};
        }
    }
    return ledger_write_layouts(pg, terms->config, layouts, count, err);
}

/* Readers queue behind an ALTER that waits for a lock, so it gives up and is tried again. */
static bool alter_database(struct pg *pg, bool is_main, const struct alter_terms *terms,
                           const struct moves *moves, alter_runner *runner, void *context,
                           struct error *err)
{
    struct alter_script script;

    if (!add_labels(pg, terms, moves, err)) {
        return false;
    }
    bool altered = ledger_lock_layouts(pg, terms->config, err) &&
                   pg_run(pg, "SET LOCAL lock_timeout = '1s'", PG_NO_PARAMS, err) &&
                   write_script(pg, terms, moves, &script, err) &&
                   runner(context, pg, is_main, &script, err) &&
                   store_layouts(pg, terms, moves, err);

    return ledger_end(pg, altered, err);
}

bool alter_databases(struct pg *const *endpoints, const struct alter_terms *terms,
                     const struct moves *moves, alter_runner *runner, void *context,
                     struct error *err)
{
    for (size_t i = terms->config->endpoint_count; i-- > 0;) {
        struct ledger_progress progress;

        if (!ledger_read_progress(endpoints[i], terms->config, terms->arena, &progress, err) ||
            (progress.known &&
             !alter_database(endpoints[i], i == 0, terms, moves, runner, context, err))) {
            return false;
        }
    }
    return true;
}

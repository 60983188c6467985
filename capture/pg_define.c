/*
 * Completes table definitions.
 *
 * The stream is the authority on names, columns and identity, because it speaks of the moment of
 * the change. The catalog only adds what the stream leaves out.
 */
#include "capture/pg_define.h"

#include "capture/pg_catalog.h"
#include "common/clock.h"

enum {
    VISIBILITY_WAIT_MS = 2000,
    VISIBILITY_POLL_MS = 5,
};

bool pg_define_matches(const struct table_def *known, const struct table_def *sent)
{
    if (!table_name_equal(known->name, sent->name) || known->full_identity != sent->full_identity ||
        known->column_count != sent->column_count) {
        return false;
    }
    for (size_t i = 0; i < sent->column_count; i++) {
        const struct column_def *a = &known->columns[i];
        const struct column_def *b = &sent->columns[i];

        if (strcmp(a->name, b->name) != 0 || a->type_oid != b->type_oid ||
            a->type_modifier != b->type_modifier || a->identity != b->identity) {
            return false;
        }
    }
    return true;
}

/*
 * A commit is streamed once it is flushed, which is a moment before other sessions see it. The wait
 * is bounded because the commit may in turn be waiting for us, as its synchronous standby.
 */
static bool await_visibility(struct pg *pg, uint32_t xid, struct error *err)
{
    static const char sql[] = "SELECT FROM pg_locks WHERE transactionid = $1::xid AND granted";
    int64_t deadline_ms = clock_steady_ms() + VISIBILITY_WAIT_MS;

    for (;;) {
        PGresult *result = pg_query(pg, sql, PG_PARAMS(pg_int_text(xid).text), err);

        if (result == NULL) {
            return false;
        }
        bool visible = PQntuples(result) == 0;

        PQclear(result);
        if (visible || clock_steady_ms() >= deadline_ms) {
            return true;
        }
        clock_sleep_ms(VISIBILITY_POLL_MS);
    }
}

static bool borrow_base_type(const struct table_def *table, struct column_def *column)
{
    for (size_t i = 0; table != NULL && i < table->column_count; i++) {
        const struct column_def *other = &table->columns[i];

        if (other->type_oid == column->type_oid && other->type_modifier == column->type_modifier) {
            column->base = other->base;
            return true;
        }
    }
    return false;
}

/* If the type is gone too, the column keeps what the stream's Type message said. */
static bool read_base_type(struct pg *pg, struct arena *arena, struct column_def *column,
                           struct error *err)
{
    static const char sql[] =
        "WITH RECURSIVE step(depth, type, modifier, is_array) AS ("
        "  SELECT 0, $1::oid, $2::int4, false"
        "  UNION ALL"
        "  SELECT depth + 1, CASE t.typtype WHEN 'd' THEN t.typbasetype ELSE t.typelem END,"
        "         CASE modifier WHEN -1 THEN t.typtypmod ELSE modifier END,"
        "         is_array OR t.typtype <> 'd'"
        "  FROM step JOIN pg_type t ON t.oid = step.type"
        "  WHERE t.typtype = 'd' OR (NOT is_array AND t.typelem <> 0 AND t.typlen = -1"
        "                            AND t.typstorage <> 'p'))"
        "SELECT n.nspname, t.typname, modifier, is_array"
        " FROM step JOIN pg_type t ON t.oid = step.type"
        " JOIN pg_namespace n ON n.oid = t.typnamespace ORDER BY depth DESC LIMIT 1";
    PGresult *result = pg_query(
        pg, sql,
        PG_PARAMS(pg_int_text(column->type_oid).text, pg_int_text(column->type_modifier).text),
        err);

    if (result == NULL) {
        return false;
    }
    if (PQntuples(result) > 0) {
        column->base = (struct base_type){
            .schema = arena_text(arena, PQgetvalue(result, 0, 0)),
            .name = arena_text(arena, PQgetvalue(result, 0, 1)),
            .modifier = (int32_t)pg_int(result, 0, 2),
            .is_array = pg_bool(result, 0, 3),
        };
    } else if (column->base.name == NULL) {
        column->base = (struct base_type){"pg_catalog", "text", -1, false};
    }
    PQclear(result);
    return true;
}

static bool has_column(const struct table_def *table, const char *name)
{
    for (size_t i = 0; i < table->column_count; i++) {
        if (strcmp(table->columns[i].name, name) == 0) {
            return true;
        }
    }
    return false;
}

/* "model" is another state of the same table, or NULL. */
static void borrow_table_parts(const struct table_def *model, struct arena *arena,
                               struct table_def *table)
{
    table->root = table->name;
    table->partition_rows = "";
    if (model == NULL) {
        return;
    }
    if (!table_name_equal(model->root, model->name)) {
        table->root = model->root;
        table->partition_rows = model->partition_rows;
    }
    table->unsent = ARENA_NEW(arena, const char *, model->unsent_count);
    for (size_t i = 0; i < model->unsent_count; i++) {
        if (!has_column(table, model->unsent[i])) {
            table->unsent[table->unsent_count++] = model->unsent[i];
        }
    }
}

static bool merge_definitions(struct pg *pg, const struct table_def *sent,
                              const struct table_def *current, const struct table_def *previous,
                              struct table_set *result, struct error *err)
{
    struct arena arena = {0};
    struct table_def table = *sent;
    bool succeeded = true;

    borrow_table_parts(current != NULL ? current : previous, &arena, &table);
    table.columns = ARENA_NEW(&arena, struct column_def, sent->column_count);
    for (size_t i = 0; succeeded && i < sent->column_count; i++) {
        struct column_def *column = &table.columns[i];

        *column = sent->columns[i];
        succeeded = borrow_base_type(current, column) || borrow_base_type(previous, column) ||
                    read_base_type(pg, &arena, column, err);
    }
    if (succeeded) {
        table_set_add(result, &table);
    }
    arena_free(&arena);
    return succeeded;
}

bool pg_define_complete(struct pg *pg, uint32_t xid, const struct table_def *sent,
                        const struct table_def *previous, struct table_set *result,
                        struct error *err)
{
    struct table_set catalog = {0};
    bool succeeded = await_visibility(pg, xid, err) &&
                     pg_catalog_read(pg, &sent->relation, 1, &catalog, err) &&
                     merge_definitions(pg, sent, table_set_newest(&catalog, sent->relation),
                                       previous, result, err);

    table_set_free(&catalog);
    return succeeded || error_context(err, "could not read the definition of table \"%s\".\"%s\"",
                                      sent->name.schema, sent->name.name);
}

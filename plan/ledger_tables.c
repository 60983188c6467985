/* The ledger's rows about tables: the states of the source's, and the claims on the target's. */
#include "plan/ledger_private.h"

#include <inttypes.h>

#include "common/sql.h"

static struct table_name name_at(const PGresult *result, int row, struct arena *arena)
{
    return (struct table_name){arena_text(arena, PQgetvalue(result, row, 0)),
                               arena_text(arena, PQgetvalue(result, row, 1))};
}

static bool parse_state(const char *word, enum table_state *state, struct error *err)
{
    for (*state = TABLE_CLONE; *state <= TABLE_TRACKING; (*state)++) {
        if (strcmp(word, table_state_name(*state)) == 0) {
            return true;
        }
    }
    error_set(err, ERROR_OPERATOR, "penstock.tables has the unknown state \"%s\"", word);
    return error_hint(err, "Put back the state that the row had before it was edited.");
}

bool ledger_read_tables(struct pg *pg, const struct source_config *source, struct arena *arena,
                        struct ledger_tables *tables, struct error *err)
{
    static const char sql[] = "SELECT schema_name, table_name, relation, state, position"
                              " FROM penstock.tables WHERE stream = $1 ORDER BY 1, 2, 3";
    PGresult *result = NULL;
    bool succeeded = ledger_select(pg, source, sql, &result, err);

    tables->count = (size_t)PQntuples(result);
    tables->tables = ARENA_NEW(arena, struct ledger_table, tables->count);
    for (int row = 0; succeeded && row < PQntuples(result); row++) {
        struct ledger_table *table = &tables->tables[row];

        table->name = name_at(result, row, arena);
        table->relation = (relation_id)pg_int(result, row, 2);
        table->position = pg_lsn(result, row, 4);
        succeeded = parse_state(PQgetvalue(result, row, 3), &table->state, err);
    }
    PQclear(result);
    return succeeded;
}

static void add_name_values(struct buf *sql, struct table_name name)
{
    sql_add_literal(sql, name.schema);
    buf_add_char(sql, ',');
    sql_add_literal(sql, name.name);
}

/* Runs and frees a statement whose $1 is the stream's key. */
static bool run_built(struct pg *pg, const struct source_config *source, struct buf *sql,
                      struct error *err)
{
    bool succeeded = pg_run(pg, buf_text(sql), PG_PARAMS(ledger_key(source).text), err);

    buf_free(sql);
    return succeeded || ledger_fail(pg, "write to", err);
}

bool ledger_write_tables(struct pg *pg, const struct source_config *source,
                         const struct ledger_table *tables, size_t count, struct error *err)
{
    struct buf sql = {0};

    if (count == 0) {
        return true;
    }
    buf_add_text(&sql, "INSERT INTO penstock.tables"
                       " (stream, relation, state, position, schema_name, table_name) VALUES");
    for (size_t i = 0; i < count; i++) {
        buf_printf(&sql, "%s($1, %" PRIu32 ", '%s', '%s',", i > 0 ? "," : "", tables[i].relation,
                   table_state_name(tables[i].state), pg_lsn_text(tables[i].position).text);
        add_name_values(&sql, tables[i].name);
        buf_add_char(&sql, ')');
    }
    buf_add_text(&sql, " ON CONFLICT (stream, relation) DO UPDATE"
                       " SET state = excluded.state, position = excluded.position,"
                       " schema_name = excluded.schema_name, table_name = excluded.table_name");
    return run_built(pg, source, &sql, err);
}

bool ledger_mark_for_clone(struct pg *pg, const struct source_config *source,
                           const struct ledger_mark *marks, size_t count, struct error *err)
{
    struct buf sql = {0};

    if (count == 0) {
        return true;
    }
    buf_add_text(&sql, "WITH marked (relation, s, t, reshape) AS (VALUES");
    for (size_t i = 0; i < count; i++) {
        buf_printf(&sql, "%s(%" PRIu32 "::oid,", i > 0 ? "," : "", marks[i].relation);
        add_name_values(&sql, marks[i].name);
        buf_add_char(&sql, ',');
        sql_add_literal(&sql, marks[i].reshape != NULL ? marks[i].reshape : "");
        buf_add_char(&sql, ')');
    }
    buf_add_text(&sql,
                 "), owed AS (INSERT INTO penstock.steps"
                 "  SELECT $1, n, n, 'reshape', relation, 0, true,"
                 "   format('the new layout of %I.%I', s, t), reshape"
                 "  FROM (SELECT *, " LAST_STEP_SQL " + row_number() OVER () AS n FROM marked"
                 "   WHERE reshape <> '') m)"
                 " INSERT INTO penstock.tables AS old"
                 " (stream, relation, schema_name, table_name, state, position)"
                 " SELECT DISTINCT $1, relation, s, t, 'clone', '0/0'::pg_lsn FROM marked"
                 " ON CONFLICT (stream, relation) DO UPDATE SET state = 'clone', position = '0/0',"
                 " schema_name = excluded.schema_name, table_name = excluded.table_name,"
                 " marks = old.marks + 1");
    return run_built(pg, source, &sql, err);
}

bool ledger_finish_fixup(struct pg *pg, const struct source_config *source, source_pos imported,
                         struct error *err)
{
    static const char sql[] =
        "UPDATE penstock.tables SET state = CASE WHEN owed THEN 'clone' ELSE 'tracking' END"
        " FROM (SELECT EXISTS (SELECT FROM penstock.steps WHERE stream = $1), max(position)"
        "  FROM penstock.tables WHERE stream = $1) s (owed, last)"
        " WHERE stream = $1 AND state = 'fixup'"
        " AND CASE WHEN owed THEN last ELSE position END <= $2";

    return pg_run(pg, sql, PG_PARAMS(ledger_key(source).text, pg_lsn_text(imported).text), err) ||
           ledger_fail(pg, "write to", err);
}

bool ledger_claim_targets(struct pg *pg, const struct source_config *source,
                          const struct table_name *targets, size_t count, struct error *err)
{
    struct buf sql = {0};

    /* VALUES cannot be empty, so it starts with a row that is filtered out. */
    buf_add_text(&sql, "WITH wanted (s, t) AS (SELECT * FROM (VALUES (NULL, NULL)");
    for (size_t i = 0; i < count; i++) {
        buf_add_text(&sql, ",(");
        add_name_values(&sql, targets[i]);
        buf_add_char(&sql, ')');
    }
    buf_add_text(&sql,
                 ") v WHERE v IS NOT NULL),"
                 " held AS (SELECT schema_name, table_name FROM penstock.claims WHERE stream = $1),"
                 " gone AS (DELETE FROM penstock.claims WHERE stream = $1"
                 "  AND (schema_name, table_name) IN (TABLE held EXCEPT TABLE wanted))"
                 " INSERT INTO penstock.claims SELECT $1, * FROM (TABLE wanted EXCEPT TABLE held) n"
                 " ON CONFLICT DO NOTHING");
    return run_built(pg, source, &sql, err);
}

bool ledger_foreign_claims(struct pg *pg, const struct source_config *source, struct arena *arena,
                           struct table_name **targets, size_t *count, struct error *err)
{
    static const char sql[] = "SELECT DISTINCT schema_name, table_name FROM penstock.claims"
                              " WHERE stream <> $1 ORDER BY 1, 2";
    PGresult *result = NULL;

    if (!ledger_select(pg, source, sql, &result, err)) {
        return false;
    }
    *count = (size_t)PQntuples(result);
    *targets = ARENA_NEW(arena, struct table_name, *count);
    for (int row = 0; row < PQntuples(result); row++) {
        (*targets)[row] = name_at(result, row, arena);
    }
    PQclear(result);
    return true;
}

/* Matches the table patterns against the source's catalog, and judges each table found. */
#include "capture/pg_inspect.h"

#include <stdlib.h>

#include "capture/pattern.h"
#include "capture/pg_catalog_sql.h"
#include "common/sql.h"

enum {
    TABLES_NAMED = 5 /* in one message */
};

/* Follows the patterns. A hit on a partitioned table is a hit on all that lies below it. */
static const char hits_sql[] =
    "), hits (oid, nth, excludes, exact) AS ("
    " SELECT c.oid, p.nth, p.excludes, p.exact FROM pg_class c"
    " JOIN pg_namespace n ON n.oid = c.relnamespace"
    " JOIN patterns p ON n.nspname LIKE p.schema AND c.relname LIKE p.name"
    " WHERE c.relkind IN ('r', 'p', 'f') AND n.nspname !~ '^(pg_.*|information_schema|penstock)$'"
    " UNION"
    " SELECT c.oid, h.nth, h.excludes, h.exact FROM hits h"
    " JOIN pg_inherits i ON i.inhparent = h.oid"
    " JOIN pg_class c ON c.oid = i.inhrelid AND c.relispartition)";

static const char unmatched_sql[] =
    " SELECT nth FROM patterns EXCEPT SELECT nth FROM hits ORDER BY 1";

static const char tables_sql[] =
    ", facts AS (SELECT oid, bool_or(NOT excludes) AND NOT bool_or(excludes) AS matched,"
    "  bool_or(exact) AS named, bool_or(nth IS NULL) AS published"
    " FROM (TABLE hits UNION ALL SELECT r.prrelid, NULL, NULL, NULL FROM pg_publication_rel r"
    "  JOIN pg_publication p ON p.oid = r.prpubid WHERE p.pubname = $1) every GROUP BY oid)"
    " SELECT c.oid, n.nspname, c.relname, f.matched, f.published, c.relkind = 'f',"
    "  c.relpersistence = 'u',"
    "  NOT f.named AND c.oid IN (SELECT objid FROM pg_depend"
    "   WHERE classid = 'pg_class'::regclass AND deptype = 'e'),"
    "  c.relreplident = 'f' OR i.indexrelid IS NOT NULL,"
    "  c.relreplident = 'd' AND EXISTS (SELECT FROM pg_index k"
    "   WHERE k.indrelid = c.oid AND k.indisprimary AND NOT k.indimmediate),"
    "  coalesce(g.virtual AND c.relreplident = 'f' OR g.unsent && " IDENTITY_COLUMNS_SQL ", false),"
    "  g.virtual,"
    "  CASE WHEN c.relreplident = 'n' THEN 'NOTHING' WHEN c.relreplident = 'f' THEN 'FULL'"
    "   WHEN c.relreplident = 'd' THEN 'DEFAULT'"
    "   ELSE coalesce('USING INDEX ' || quote_ident(x.relname), 'NOTHING') END,"
    "  c.relowner::regrole, pg_has_role(c.relowner, 'USAGE'), has_schema_privilege(n.oid, 'USAGE'),"
    "  has_table_privilege(c.oid, 'SELECT'), row_security_active(c.oid)"
    " FROM facts f JOIN pg_class c USING (oid)"
    " JOIN pg_namespace n ON n.oid = c.relnamespace" JOIN_IDENTITY_INDEX_SQL
    " LEFT JOIN pg_class x ON x.oid = i.indexrelid"
    " LEFT JOIN (SELECT a.attrelid, array_agg(a.attnum) AS unsent,"
    "   bool_or(a.attgenerated = 'v') AS virtual FROM pg_attribute a"
    "  WHERE NOT a.attisdropped AND NOT " COLUMN_IS_SENT_SQL " GROUP BY 1) g ON g.attrelid = c.oid"
    " WHERE c.relkind <> 'p' AND (f.matched OR f.published) ORDER BY 2, 3";

enum field {
    FIELD_RELATION,
    FIELD_SCHEMA,
    FIELD_NAME,
    FIELD_MATCHED,
    FIELD_PUBLISHED,
    FIELD_FOREIGN,
    FIELD_UNLOGGED,
    FIELD_OF_EXTENSION,
    FIELD_HAS_IDENTITY,
    FIELD_DEFERRABLE_KEY,
    FIELD_IDENTITY_UNSENT,
    FIELD_VIRTUAL_COLUMNS,
    FIELD_IDENTITY_CLAUSE,
    FIELD_OWNER,
    FIELD_OWNED,
    FIELD_SCHEMA_USABLE,
    FIELD_READABLE,
    FIELD_ROW_SECURITY,
};

/* The patterns of both settings. They are numbered through, the included ones first. */
struct selection {
    struct patterns included;
    struct patterns excluded;
};

static const struct pattern *nth_pattern(const struct selection *selection, size_t nth)
{
    size_t included = selection->included.count;

    return nth < included ? &selection->included.items[nth]
                          : &selection->excluded.items[nth - included];
}

/* Patterns are UTF-8 whatever the connection speaks, so they travel as bytes. */
static void add_operand(struct buf *sql, const char *like)
{
    buf_add_text(sql, ", convert_from('\\x");
    buf_add_hex(sql, slice_of(like));
    buf_add_text(sql, "', 'UTF8')");
}

static PGresult *query_hits(struct pg *pg, const struct selection *selection, const char *rest,
                            struct pg_params params, struct error *err)
{
    struct buf sql = {0};

    buf_add_text(&sql, "WITH RECURSIVE patterns (nth, excludes, exact, schema, name) AS (VALUES");
    for (size_t i = 0; i < selection->included.count + selection->excluded.count; i++) {
        const struct pattern *pattern = nth_pattern(selection, i);

        buf_printf(&sql, "%s(%zu, %s, %s", i > 0 ? "," : "", i,
                   i < selection->included.count ? "false" : "true",
                   pattern->exact ? "true" : "false");
        add_operand(&sql, pattern->schema);
        add_operand(&sql, pattern->name);
        buf_add_char(&sql, ')');
    }
    buf_add_text(&sql, hits_sql);
    buf_add_text(&sql, rest);

    PGresult *result = pg_query(pg, buf_text(&sql), params, err);

    buf_free(&sql);
    if (result == NULL) {
        error_context(err, "could not list the tables of the %s", pg_label(pg));
    }
    return result;
}

static enum omission omission_at(const PGresult *result, int row)
{
    if (pg_bool(result, row, FIELD_FOREIGN)) {
        return OMIT_FOREIGN;
    }
    if (pg_bool(result, row, FIELD_UNLOGGED)) {
        return OMIT_UNLOGGED;
    }
    return pg_bool(result, row, FIELD_OF_EXTENSION) ? OMIT_EXTENSION : OMIT_NONE;
}

static enum identity_fault identity_at(const PGresult *result, int row)
{
    if (pg_bool(result, row, FIELD_HAS_IDENTITY)) {
        return pg_bool(result, row, FIELD_IDENTITY_UNSENT) ? IDENTITY_GENERATED : IDENTITY_USABLE;
    }
    return pg_bool(result, row, FIELD_DEFERRABLE_KEY) ? IDENTITY_DEFERRABLE : IDENTITY_MISSING;
}

static struct source_table table_at(const PGresult *result, int row, struct arena *arena)
{
    const char *schema = arena_text(arena, PQgetvalue(result, row, FIELD_SCHEMA));
    const char *name = arena_text(arena, PQgetvalue(result, row, FIELD_NAME));
    enum omission omission = omission_at(result, row);

    return (struct source_table){
        .relation = (relation_id)pg_int(result, row, FIELD_RELATION),
        .name = {schema, name},
        .sql_name = sql_qualified(arena, schema, name),
        .display = sql_display(arena, schema, name),
        .chosen = pg_bool(result, row, FIELD_MATCHED) && omission == OMIT_NONE,
        .omission = omission,
        .published = pg_bool(result, row, FIELD_PUBLISHED),
        .identity = identity_at(result, row),
        .identity_clause = arena_text(arena, PQgetvalue(result, row, FIELD_IDENTITY_CLAUSE)),
        .virtual_columns = pg_bool(result, row, FIELD_VIRTUAL_COLUMNS),
        .owner = arena_text(arena, PQgetvalue(result, row, FIELD_OWNER)),
        .owned = pg_bool(result, row, FIELD_OWNED),
        .schema_usable = pg_bool(result, row, FIELD_SCHEMA_USABLE),
        .readable = pg_bool(result, row, FIELD_READABLE),
        .row_security = pg_bool(result, row, FIELD_ROW_SECURITY),
    };
}

static bool find_tables(struct pg *pg, const struct selection *selection, const char *publication,
                        struct source_tables *tables, struct error *err)
{
    PGresult *result = query_hits(pg, selection, tables_sql, PG_PARAMS(publication), err);

    if (result == NULL) {
        return false;
    }
    tables->count = 0;
    tables->tables = ARENA_NEW(&tables->arena, struct source_table, (size_t)PQntuples(result));
    for (int row = 0; row < PQntuples(result); row++) {
        /* There are no privileges on a table that has been dropped since the query began. */
        if (!PQgetisnull(result, row, FIELD_READABLE)) {
            tables->tables[tables->count++] = table_at(result, row, &tables->arena);
        }
    }
    PQclear(result);
    return true;
}

static bool find_unmatched(struct pg *pg, const struct selection *selection,
                           struct source_tables *tables, struct error *err)
{
    PGresult *result = query_hits(pg, selection, unmatched_sql, PG_NO_PARAMS, err);

    if (result == NULL) {
        return false;
    }
    tables->unmatched_count = (size_t)PQntuples(result);
    tables->unmatched = ARENA_NEW(&tables->arena, const char *, tables->unmatched_count);
    for (int row = 0; row < PQntuples(result); row++) {
        tables->unmatched[row] = nth_pattern(selection, (size_t)pg_int(result, row, 0))->text;
    }
    PQclear(result);
    return true;
}

bool pg_inspect_tables(struct pg *pg, const struct source_config *source,
                       struct source_tables *tables, struct error *err)
{
    struct selection selection;

    return patterns_parse(source->tables, &tables->arena, &selection.included, err) &&
           (selection.included.count > 0 ||
            patterns_parse("*", &tables->arena, &selection.included, err)) &&
           patterns_parse(source->exclude, &tables->arena, &selection.excluded, err) &&
           find_tables(pg, &selection, source->slot, tables, err) &&
           find_unmatched(pg, &selection, tables, err);
}

void source_tables_free(struct source_tables *tables)
{
    arena_free(&tables->arena);
    *tables = (struct source_tables){0};
}

void source_table_explain_identity(const struct source_table *table, struct error *err)
{
    static const char *const faults[] = {
        [IDENTITY_USABLE] = "has a usable replica identity",
        [IDENTITY_MISSING] = "has no replica identity",
        [IDENTITY_DEFERRABLE] = "has no replica identity, since its primary key is deferrable",
        [IDENTITY_GENERATED] = "has a replica identity with a generated column that is not sent",
    };

    error_set(err, ERROR_USAGE, "source table %s %s", table->display, faults[table->identity]);
    if (table->virtual_columns) {
        error_hint(err,
                   "Give it a primary key that is not deferrable, and then run\n"
                   "ALTER TABLE %s REPLICA IDENTITY DEFAULT;\n"
                   "With identity FULL, its virtual generated column would make updates fail.",
                   table->sql_name);
    } else {
        error_hint(err, "ALTER TABLE %s REPLICA IDENTITY FULL;", table->sql_name);
    }
}

typedef bool table_test(const struct source_table *table);

static bool lost_identity(const struct source_table *table)
{
    return table->published && table->identity != IDENTITY_USABLE;
}

static bool unpublished(const struct source_table *table)
{
    return table->chosen && !table->published;
}

static bool unchosen(const struct source_table *table)
{
    return table->published && !table->chosen;
}

/* Lists the tables that pass the test, and returns the first. */
static const struct source_table *list_tables(const struct source_tables *tables, table_test *test,
                                              struct buf *list)
{
    const struct source_table *first = NULL;
    size_t count = 0;

    list->length = 0;
    for (size_t i = 0; i < tables->count; i++) {
        if (test(&tables->tables[i]) && ++count <= TABLES_NAMED) {
            first = first != NULL ? first : &tables->tables[i];
            buf_printf(list, "%s%s", count > 1 ? ", " : "", tables->tables[i].display);
        }
    }
    if (count > TABLES_NAMED) {
        buf_printf(list, " and %zu more", count - TABLES_NAMED);
    }
    return first;
}

void source_tables_drift(const struct source_tables *tables, const struct source_config *source,
                         struct problems *problems, struct problems *warnings)
{
    struct buf list = {0};
    const struct source_table *first = list_tables(tables, lost_identity, &list);

    if (first != NULL) {
        struct error remedy;

        source_table_explain_identity(first, &remedy);
        error_hint(problems_add(problems,
                                "published tables have lost their replica identity, so their "
                                "updates and deletes fail on the source or cannot be imported: %s",
                                buf_text(&list)),
                   "%s", remedy.hint);
    }
    if (list_tables(tables, unpublished, &list) != NULL) {
        error_hint(problems_add(warnings, "tables match the patterns but are not replicated: %s",
                                buf_text(&list)),
                   "The running server takes a table in once it has a primary key or REPLICA "
                   "IDENTITY FULL, and its role owns and can read it. To leave one out, add it to "
                   "source.exclude.");
    }
    if (list_tables(tables, unchosen, &list) != NULL) {
        error_hint(problems_add(warnings, "tables are replicated but do not match the patterns: %s",
                                buf_text(&list)),
                   "Patterns take effect at \"penstock init\". Add the tables to source.tables, or "
                   "leave them out with \"penstock init --name %s --force --replace\".",
                   source->name);
    }
    buf_free(&list);
}

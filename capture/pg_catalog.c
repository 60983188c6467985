/*
 * Reads table definitions in one query, and so under one snapshot, however many tables there are.
 */
#include "capture/pg_catalog.h"

#include <inttypes.h>
#include <stdlib.h>

#include "capture/pg_catalog_sql.h"

/*
 * A hash partition's constraint names its parent by OID, which means nothing on another server, so
 * the name is put in its place. A default partition without siblings has no constraint.
 */
#define PARTITION_ROWS_SQL                                                                     \
    "coalesce((SELECT string_agg(CASE WHEN nth = 1 THEN part ELSE 'satisfies_hash_partition('" \
    "   || quote_literal(substring(part FROM '^\\d+')::oid::regclass) || '::regclass'"         \
    "   || regexp_replace(part, '^\\d+''::oid', '') END, '' ORDER BY nth)"                     \
    "  FROM regexp_split_to_table(pg_get_partition_constraintdef(c.oid),"                      \
    "   'satisfies_hash_partition\\(''(?=\\d+''::oid)') WITH ORDINALITY p (part, nth)), 'true')"

/*
 * Follows a query for the wanted OIDs. "peeled" takes a type apart a layer at a time: any domain,
 * and one array. The elements of an array of arrays (by way of a domain) stay arrays.
 */
static const char definitions_sql[] =
    "), tables AS MATERIALIZED ("
    " SELECT c.oid, n.nspname, c.relname, rn.nspname AS root_schema, r.relname AS root_name,"
    "  CASE WHEN c.relispartition THEN " PARTITION_ROWS_SQL " ELSE '' END AS partition_rows,"
    "  c.relreplident = 'f' AS full_identity, " IDENTITY_COLUMNS_SQL " AS key"
    " FROM pg_class c JOIN pg_namespace n ON n.oid = c.relnamespace"
    " JOIN pg_class r ON r.oid = coalesce(pg_partition_root(c.oid), c.oid)"
    " JOIN pg_namespace rn ON rn.oid = r.relnamespace" JOIN_IDENTITY_INDEX_SQL
    " WHERE c.oid IN (TABLE wanted) AND c.relkind = 'r'"
    "), columns AS MATERIALIZED ("
    " SELECT t.oid, a.attnum, a.attname, a.atttypid, a.atttypmod, " COLUMN_IS_SENT_SQL " AS sent,"
    "  t.full_identity OR a.attnum = ANY (t.key) AS identity"
    " FROM tables t JOIN pg_attribute a ON a.attrelid = t.oid"
    " WHERE a.attnum > 0 AND NOT a.attisdropped"
    "), peeled (declared, depth, type, modifier, is_array) AS ("
    " SELECT DISTINCT atttypid, 0, atttypid, -1, false FROM columns"
    " UNION ALL"
    " SELECT p.declared, p.depth + 1, coalesce(e.oid, y.typbasetype),"
    "  CASE WHEN p.modifier = -1 THEN y.typtypmod ELSE p.modifier END,"
    "  p.is_array OR e.oid IS NOT NULL"
    " FROM peeled p JOIN pg_type y ON y.oid = p.type"
    " LEFT JOIN pg_type e ON e.oid = y.typelem AND e.typarray = y.oid AND NOT p.is_array"
    " WHERE y.typtype = 'd' OR e.oid IS NOT NULL"
    "), bases AS MATERIALIZED ("
    " SELECT DISTINCT ON (p.declared) p.declared, n.nspname, y.typname, p.modifier, p.is_array"
    " FROM peeled p JOIN pg_type y ON y.oid = p.type JOIN pg_namespace n ON n.oid = y.typnamespace"
    " ORDER BY p.declared, p.depth DESC"
    ") SELECT t.oid, t.nspname, t.relname, t.root_schema, t.root_name, t.partition_rows,"
    " t.full_identity, c.attname, c.sent, c.identity, c.atttypid, c.atttypmod, b.nspname,"
    " b.typname, CASE WHEN c.atttypmod = -1 THEN b.modifier ELSE c.atttypmod END, b.is_array"
    " FROM tables t LEFT JOIN columns c USING (oid) LEFT JOIN bases b ON b.declared = c.atttypid"
    " ORDER BY t.nspname, t.relname, c.attnum";

enum field {
    FIELD_RELATION,
    FIELD_SCHEMA,
    FIELD_NAME,
    FIELD_ROOT_SCHEMA,
    FIELD_ROOT_NAME,
    FIELD_PARTITION_ROWS,
    FIELD_FULL_IDENTITY,
    FIELD_COLUMN, /* NULL for a table without columns */
    FIELD_SENT,
    FIELD_IDENTITY,
    FIELD_TYPE,
    FIELD_MODIFIER,
    FIELD_BASE_SCHEMA,
    FIELD_BASE_NAME,
    FIELD_BASE_MODIFIER,
    FIELD_IS_ARRAY,
};

static void add_column(const PGresult *result, int row, struct table_def *table)
{
    const char *name = PQgetvalue(result, row, FIELD_COLUMN);

    if (!pg_bool(result, row, FIELD_SENT)) {
        *ARRAY_PUSH(table->unsent, table->unsent_count) = name;
        return;
    }
    *ARRAY_PUSH(table->columns, table->column_count) = (struct column_def){
        .name = name,
        .type_oid = (uint32_t)pg_int(result, row, FIELD_TYPE),
        .type_modifier = (int32_t)pg_int(result, row, FIELD_MODIFIER),
        .base = {.schema = PQgetvalue(result, row, FIELD_BASE_SCHEMA),
                 .name = PQgetvalue(result, row, FIELD_BASE_NAME),
                 .modifier = (int32_t)pg_int(result, row, FIELD_BASE_MODIFIER),
                 .is_array = pg_bool(result, row, FIELD_IS_ARRAY)},
        .identity = pg_bool(result, row, FIELD_IDENTITY),
    };
}

/* Adds the table whose rows begin here, and returns the row after them. */
static int add_table(const PGresult *result, int row, struct table_set *tables)
{
    struct table_def table = {
        .relation = (relation_id)pg_int(result, row, FIELD_RELATION),
        .name = {PQgetvalue(result, row, FIELD_SCHEMA), PQgetvalue(result, row, FIELD_NAME)},
        .root = {PQgetvalue(result, row, FIELD_ROOT_SCHEMA),
                 PQgetvalue(result, row, FIELD_ROOT_NAME)},
        .partition_rows = PQgetvalue(result, row, FIELD_PARTITION_ROWS),
        .full_identity = pg_bool(result, row, FIELD_FULL_IDENTITY),
    };

    for (; row < PQntuples(result) && pg_int(result, row, FIELD_RELATION) == table.relation;
         row++) {
        if (!PQgetisnull(result, row, FIELD_COLUMN)) {
            add_column(result, row, &table);
        }
    }
    table_set_add(tables, &table);
    free(table.columns);
    free((void *)table.unsent);
    return row;
}

static bool read_wanted(struct pg *pg, const char *wanted_sql, const char *parameter,
                        struct table_set *tables, struct error *err)
{
    char *sql = memory_printf("WITH RECURSIVE wanted AS (%s%s", wanted_sql, definitions_sql);
    PGresult *result = pg_query(pg, sql, PG_PARAMS(parameter), err);

    free(sql);
    if (result == NULL) {
        return error_context(err, "could not read table definitions from the %s", pg_label(pg));
    }
    for (int row = 0; row < PQntuples(result);) {
        row = add_table(result, row, tables);
    }
    PQclear(result);
    return true;
}

bool pg_catalog_read(struct pg *pg, const relation_id *relations, size_t count,
                     struct table_set *tables, struct error *err)
{
    struct buf array = {0};

    buf_add_char(&array, '{');
    for (size_t i = 0; i < count; i++) {
        buf_printf(&array, "%s%" PRIu32, i > 0 ? "," : "", relations[i]);
    }
    buf_add_char(&array, '}');

    bool succeeded = read_wanted(pg, "SELECT unnest($1::oid[])", buf_text(&array), tables, err);

    buf_free(&array);
    return succeeded;
}

bool pg_catalog_read_published(struct pg *pg, const char *publication, struct table_set *tables,
                               struct error *err)
{
    return read_wanted(pg,
                       "SELECT r.prrelid FROM pg_publication_rel r"
                       " JOIN pg_publication p ON p.oid = r.prpubid WHERE p.pubname = $1",
                       publication, tables, err);
}

/*
 * Checks that the publication still sends everything.
 *
 * The stream itself never says that it has begun to leave something out. A table that was taken
 * out and put back shows by its membership being newer than the publication's own row, which init
 * writes last.
 */
#include "capture/pg_guard.h"

#include <stdlib.h>

enum {
    FIRST_VERSION_WITH_FILTERS = 150000
};

enum table_column {
    TABLE_RELATION,
    TABLE_IS_DROPPED,
    TABLE_IS_FILTERED,
};

bool pg_guard_publication_missing(const struct source_config *source, struct error *err)
{
    error_set(err, ERROR_OPERATOR, "publication \"%s\" has been dropped on the source",
              source->slot);
    error_cause(err, CAUSE_PUBLICATION);
    return pg_guard_refuse(err);
}

static bool check_actions(struct pg *pg, const struct source_config *source, struct error *err)
{
    static const char sql[] =
        "SELECT pubinsert AND pubupdate AND pubdelete AND pubtruncate AND NOT pubviaroot"
        " FROM pg_publication WHERE pubname = $1";
    PGresult *result = pg_query(pg, sql, PG_PARAMS(source->slot), err);

    if (result == NULL) {
        return error_context(err, "could not look up publication \"%s\"", source->slot);
    }
    bool exists = PQntuples(result) > 0;
    bool complete = exists && pg_bool(result, 0, 0);

    PQclear(result);
    if (!exists) {
        return pg_guard_publication_missing(source, err);
    }
    if (!complete) {
        error_set(err, ERROR_OPERATOR,
                  "publication \"%s\" has been altered, and no longer publishes every change",
                  source->slot);
        error_cause(err, CAUSE_PUBLICATION);
        return pg_guard_refuse(err);
    }
    return true;
}

static bool is_newest(const struct table_set *known, const struct table_def *table)
{
    return table_set_newest(known, table->relation) == table;
}

static bool is_original(const struct table_set *known, const struct table_def *table)
{
    (void)known;
    return table->since == 0;
}

/* Makes an array literal. */
static const char *list_relations(const struct table_set *known,
                                  bool (*picks)(const struct table_set *, const struct table_def *),
                                  struct buf *list)
{
    buf_add_char(list, '{');
    for (size_t i = 0; i < known->count; i++) {
        if (picks(known, known->tables[i])) {
            buf_printf(list, "%s%u", list->length > 1 ? "," : "", known->tables[i]->relation);
        }
    }
    buf_add_char(list, '}');
    return buf_text(list);
}

/* Returns the known tables that are dropped, filtered, or have been out of the publication. */
static PGresult *query_tables(struct pg *pg, const struct source_config *source,
                              const struct table_set *known, struct error *err)
{
    const char *is_filtered = PQserverVersion(pg_raw(pg)) >= FIRST_VERSION_WITH_FILTERS
                                  ? "(r.prqual IS NOT NULL OR r.prattrs IS NOT NULL)"
                                  : "false";
    struct buf all = {0};
    struct buf original = {0};
    char *sql = memory_printf(
        "SELECT known, NOT EXISTS (SELECT FROM pg_class WHERE oid = known AND relkind = 'r'), %s"
        " FROM unnest($2::oid[]) known JOIN pg_publication p ON p.pubname = $1"
        " LEFT JOIN pg_publication_rel r ON r.prrelid = known AND r.prpubid = p.oid"
        " WHERE r.oid IS NULL OR %s"
        "  OR ((p.xmin::text::int8 - r.xmin::text::int8) & 2147483648 <> 0 AND known = ANY ($3))",
        is_filtered, is_filtered);
    PGresult *result = pg_query(pg, sql,
                                PG_PARAMS(source->slot, list_relations(known, is_newest, &all),
                                          list_relations(known, is_original, &original)),
                                err);

    free(sql);
    buf_free(&all);
    buf_free(&original);
    return result;
}

static bool judge_tables(const PGresult *result, const struct source_config *source,
                         const struct table_set *known, struct buf *dropped, struct error *err)
{
    for (int row = 0; row < PQntuples(result); row++) {
        const struct table_def *table =
            table_set_newest(known, (relation_id)pg_int(result, row, TABLE_RELATION));

        if (!pg_bool(result, row, TABLE_IS_DROPPED)) {
            error_set(err, ERROR_OPERATOR, "table \"%s\".\"%s\" %s publication \"%s\"",
                      table->name.schema, table->name.name,
                      pg_bool(result, row, TABLE_IS_FILTERED)
                          ? "has been given a row filter or a column list in"
                          : "has been taken out of",
                      source->slot);
            error_cause(err, CAUSE_PUBLICATION);
            return pg_guard_refuse(err);
        }
        buf_add_u32(dropped, table->id);
    }
    return true;
}

bool pg_guard_publication(struct pg *pg, const struct source_config *source,
                          const struct table_set *known, struct buf *dropped, struct error *err)
{
    if (!check_actions(pg, source, err)) {
        return false;
    }
    PGresult *result = query_tables(pg, source, known, err);

    if (result == NULL) {
        return error_context(err, "could not list the tables of publication \"%s\"", source->slot);
    }
    bool complete = judge_tables(result, source, known, dropped, err);

    PQclear(result);
    return complete;
}

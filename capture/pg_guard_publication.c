/*
 * Checks that the publication still sends everything.
 *
 * The stream itself never says that it has begun to leave something out.
 */
#include "capture/pg_guard.h"

enum {
    FIRST_VERSION_WITH_FILTERS = 150000
};

enum table_column {
    TABLE_RELATION,
    TABLE_IS_DROPPED,
    TABLE_HAS_LEFT,
};

bool pg_guard_publication_missing(const struct source_config *source, struct error *err)
{
    error_set(err, ERROR_OPERATOR, "publication \"%s\" has been dropped on the source",
              source->slot);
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
        return pg_guard_refuse(err);
    }
    return true;
}

/* Returns the known tables that are dropped, unpublished or filtered. */
static PGresult *query_tables(struct pg *pg, const struct source_config *source,
                              const struct table_set *known, struct error *err)
{
    struct buf relations = {0};
    struct buf sql = {0};

    buf_add_char(&relations, '{');
    for (size_t i = 0; i < known->count; i++) {
        const struct table_def *table = known->tables[i];

        if (table_set_newest(known, table->relation) == table) {
            buf_printf(&relations, "%s%u", relations.length > 1 ? "," : "", table->relation);
        }
    }
    buf_add_char(&relations, '}');
    buf_add_text(&sql, "SELECT known, c.oid IS NULL, r.oid IS NULL FROM unnest($2::oid[]) known"
                       " LEFT JOIN pg_class c ON c.oid = known AND c.relkind = 'r'"
                       " LEFT JOIN pg_publication_rel r ON r.prrelid = known"
                       "  AND r.prpubid = (SELECT oid FROM pg_publication WHERE pubname = $1)"
                       " WHERE r.oid IS NULL");
    if (PQserverVersion(pg_raw(pg)) >= FIRST_VERSION_WITH_FILTERS) {
        buf_add_text(&sql, " OR r.prqual IS NOT NULL OR r.prattrs IS NOT NULL");
    }
    PGresult *result =
        pg_query(pg, buf_text(&sql), PG_PARAMS(source->slot, buf_text(&relations)), err);

    buf_free(&relations);
    buf_free(&sql);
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
                      pg_bool(result, row, TABLE_HAS_LEFT)
                          ? "has been taken out of"
                          : "has been given a row filter or a column list in",
                      source->slot);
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

/* Searches a source's catalog for data that is not replicated. */
#include "command/leftovers.h"

#include "common/text.h"

static const char leftovers_sql[] =
    "SELECT CASE WHEN relkind = 'm' THEN 'materialized view'"
    " WHEN relkind = 'f' THEN 'foreign table'"
    "  WHEN relpersistence = 'u' THEN 'unlogged table' ELSE 'table' END, c.oid::regclass::text,"
    " CASE relkind WHEN 'm' THEN 'refresh it on the target' WHEN 'f' THEN 'create it on the target'"
    "  ELSE 'copy it with pg_dump --table' END"
    " FROM pg_class c JOIN pg_namespace n ON n.oid = relnamespace"
    " WHERE relkind IN ('r', 'm', 'f') AND relpersistence <> 't'"
    " AND c.oid::regclass::text <> c.oid::text"
    " AND nspname NOT IN ('pg_catalog', 'information_schema', 'penstock') AND NOT EXISTS ("
    "  SELECT FROM pg_publication_rel JOIN pg_publication p ON p.oid = prpubid"
    "  WHERE pubname = $1 AND prrelid = c.oid)"
    " UNION ALL SELECT 'large objects', '(' || count(*) || ')',"
    "  'copy them with pg_dump --blobs --data-only --exclude-schema=\"*\"'"
    " FROM pg_largeobject_metadata HAVING count(*) > 0 ORDER BY 1, 2";

void leftovers_add(struct buf *lines, const char *kind, const char *name, const char *advice)
{
    buf_printf(lines, "  %s ", kind);
    text_add_printable(lines, slice_of(name));
    buf_printf(lines, ": %s\n", advice);
}

bool leftovers_find(struct pg *source, const struct source_config *config, struct buf *lines,
                    struct error *err)
{
    PGresult *found = pg_query(source, leftovers_sql, PG_PARAMS(config->slot), err);
    bool answered = found != NULL;

    for (int row = 0; row < PQntuples(found); row++) {
        leftovers_add(lines, PQgetvalue(found, row, 0), PQgetvalue(found, row, 1),
                      PQgetvalue(found, row, 2));
    }
    PQclear(found);
    return answered;
}

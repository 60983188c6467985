/*
 * Makes room for the indexes and sequences of new tables.
 *
 * The target keeps a dropped table, and does not follow the renaming of an index. So a name that is
 * free again on the source may still be taken there.
 */
#include "clone/round.h"

#include <inttypes.h>

#include "common/log.h"

/* The indexes and the sequences that belong to a table, as "c" in "n", and that table as "t". */
#define BELONGINGS_SQL                                                                  \
    " FROM (SELECT indexrelid, indrelid FROM pg_index UNION ALL SELECT objid, refobjid" \
    "  FROM pg_depend JOIN pg_sequence ON seqrelid = objid WHERE deptype IN ('a', 'i')" \
    "  AND classid = 'pg_class'::regclass AND refclassid = classid) b (part, whole)"    \
    " JOIN pg_class c ON c.oid = part JOIN pg_class t ON t.oid = whole"                 \
    " JOIN pg_namespace n ON n.oid = c.relnamespace"

static const char wanted_sql[] =
    "SELECT coalesce(array_agg(format('%I.%I', nspname, c.relname)), '{}')" BELONGINGS_SQL
    " WHERE t.oid = ANY ($1)";

/* The OID goes on as much of the name as leaves room for it. */
static const char taken_sql[] =
    "SELECT nspname, t.relname, c.oid::regclass, format('ALTER TABLE %s RENAME TO %I',"
    " c.oid::regclass, substr((repeat('_', 11) || c.relname)::name, 12)"
    " || '_' || c.oid)" BELONGINGS_SQL
    " WHERE format('%I.%I', nspname, c.relname) IN (SELECT unnest($1::text[]))";

static PGresult *find_taken(struct round *round, const struct moves *moves, struct error *err)
{
    struct buf fresh = {0};

    buf_add_text(&fresh, "{0");
    for (size_t i = 0; i < moves->count; i++) {
        if (moves->items[i].before == NULL) {
            buf_printf(&fresh, ",%" PRIu32, moves->items[i].after->relation);
        }
    }
    buf_add_char(&fresh, '}');

    PGresult *wanted = pg_query(round->links.source, wanted_sql, PG_PARAMS(buf_text(&fresh)), err);
    PGresult *taken = wanted != NULL ? pg_query(round->target, taken_sql,
                                                PG_PARAMS(PQgetvalue(wanted, 0, 0)), err)
                                     : NULL;

    PQclear(wanted);
    buf_free(&fresh);
    return taken;
}

bool names_vacate(struct round *round, const struct moves *moves, const struct lookup *holders,
                  struct error *err)
{
    PGresult *taken = find_taken(round, moves, err);
    bool vacated = taken != NULL;

    for (int row = 0; vacated && row < PQntuples(taken); row++) {
        if (lookup_find(holders, PQgetvalue(taken, row, 0), PQgetvalue(taken, row, 1)) != NULL) {
            log_info("%s is renamed on the target, since a new table needs its name",
                     PQgetvalue(taken, row, 2));
            vacated = pg_run(round->target, PQgetvalue(taken, row, 3), PG_NO_PARAMS, err);
        }
    }
    PQclear(taken);
    return vacated || error_context(err, "could not make room for the indexes of new tables");
}

/*
 * Carries the values of sequences over to the target.
 *
 * A sequence that is in use there only moves forward: it may also serve other tables or sources.
 */
#include "clone/round.h"

#include "common/log.h"

/* With $2, all of them; otherwise those that the tables in $1, or their parents, own or draw on. */
static const char list_sql[] =
    "WITH RECURSIVE family (oid) AS (SELECT unnest($1::oid[]) UNION"
    "  SELECT inhparent FROM pg_inherits JOIN family ON inhrelid = oid),"
    " drawn AS (SELECT refobjid FROM pg_depend JOIN pg_attrdef a ON (a.tableoid, a.oid) ="
    "  (classid, objid) WHERE refclassid = 'pg_class'::regclass AND adrelid IN (TABLE family))"
    " SELECT s.oid::regclass, a.attrelid::regclass, a.attname FROM pg_class s"
    " LEFT JOIN pg_depend d ON (d.classid, d.objid, d.refclassid) = (s.tableoid, s.oid, s.tableoid)"
    "  AND d.deptype IN ('a', 'i')"
    " LEFT JOIN pg_attribute a ON (a.attrelid, a.attnum) = (d.refobjid, d.refobjsubid)"
    " WHERE s.relkind = 'S' AND s.relpersistence <> 't'"
    " AND ($2 OR a.attrelid IN (TABLE family) OR s.oid IN (TABLE drawn))";

/* A table that the target already had may call the sequence of a column something else. */
static const char counterpart_sql[] =
    "SELECT coalesce((SELECT pg_get_serial_sequence($2, attname) FROM pg_attribute"
    " WHERE attrelid = to_regclass(nullif($2, '')) AND attname = $3), to_regclass($1)::text)";

static const char advance_format[] =
    "SELECT setval(seqrelid, $2, $3), set_config('synchronous_commit', 'off', true)"
    " FROM %s, pg_sequence WHERE seqrelid = $1::regclass"
    " AND (NOT is_called AND last_value IN (seqstart, $2::bigint)"
    "  OR CASE WHEN seqincrement > 0 THEN last_value < $2 ELSE last_value > $2 END)";

static bool advance(struct round *round, const char *from, const char *to, struct error *err)
{
    const char *read = arena_printf(&round->arena, "SELECT last_value, is_called FROM %s", from);
    PGresult *value = pg_query(round->links.source, read, PG_NO_PARAMS, err);
    bool advanced = value != NULL &&
                    pg_run(round->target, arena_printf(&round->arena, advance_format, to),
                           PG_PARAMS(to, PQgetvalue(value, 0, 0), PQgetvalue(value, 0, 1)), err);

    PQclear(value);
    return advanced;
}

static bool carry_over(struct round *round, const PGresult *list, int row, struct error *err)
{
    const char *name = PQgetvalue(list, row, 0);
    PGresult *counterpart =
        pg_query(round->target, counterpart_sql,
                 PG_PARAMS(name, PQgetvalue(list, row, 1), PQgetvalue(list, row, 2)), err);
    bool carried =
        counterpart != NULL && (PQgetisnull(counterpart, 0, 0) ||
                                advance(round, name, PQgetvalue(counterpart, 0, 0), err));

    PQclear(counterpart);
    if (!carried && err->kind != ERROR_RETRY) {
        log_warning("could not carry over the value of sequence %s: %s", name, err->message);
        return true;
    }
    return carried;
}

bool sequences_carry_over(struct round *round, struct error *err)
{
    const char *everything = round_takes_everything(round) ? "true" : "false";
    PGresult *list =
        pg_query(round->links.source, list_sql, PG_PARAMS(round->relations, everything), err);
    bool succeeded = list != NULL;

    for (int row = 0; succeeded && row < PQntuples(list); row++) {
        succeeded = carry_over(round, list, row, err);
    }
    PQclear(list);
    return succeeded || error_context(err, "could not carry over the sequences");
}

/* Lists a source's sequences, finds their counterparts on a target, and sets those. */
#include "plan/sequences.h"

#include <stdlib.h>

#include "common/log.h"

enum listed {
    LISTED_NAME,
    LISTED_TABLE, /* and the column that owns it; NULL if none does */
    LISTED_COLUMN,
    LISTED_VALUE, /* NULL if it has not been drawn on */
};

/* With $2, all of them; otherwise those that the published tables, or their parents, own or draw
 * on. */
static const char list_sql[] =
    "WITH RECURSIVE family (oid) AS (SELECT prrelid FROM pg_publication_rel"
    "  JOIN pg_publication p ON p.oid = prpubid WHERE pubname = $1 UNION"
    "  SELECT inhparent FROM pg_inherits JOIN family ON inhrelid = oid),"
    " drawn AS (SELECT refobjid FROM pg_depend JOIN pg_attrdef a ON (a.tableoid, a.oid) ="
    "  (classid, objid) WHERE refclassid = 'pg_class'::regclass AND adrelid IN (TABLE family))"
    " SELECT s.oid::regclass, a.attrelid::regclass, a.attname,"
    "  CASE WHEN has_sequence_privilege(s.oid, 'SELECT') THEN pg_sequence_last_value(s.oid) END"
    " FROM pg_class s"
    " LEFT JOIN pg_depend d ON (d.classid, d.objid, d.refclassid) = (s.tableoid, s.oid, s.tableoid)"
    "  AND d.deptype IN ('a', 'i')"
    " LEFT JOIN pg_attribute a ON (a.attrelid, a.attnum) = (d.refobjid, d.refobjsubid)"
    " WHERE s.relkind = 'S' AND s.relpersistence <> 't'"
    " AND pg_relation_filenode(s.oid) IS NOT NULL"
    " AND ($2 OR a.attrelid IN (TABLE family) OR s.oid IN (TABLE drawn)) ORDER BY s.oid";

/* A table that the target already had may call the sequence of a column something else. */
static const char counterpart_sql[] =
    "SELECT coalesce((SELECT pg_get_serial_sequence($2, attname) FROM pg_attribute"
    " WHERE attrelid = to_regclass(nullif($2, '')) AND attname = $3), to_regclass($1)::text)";

static const char advance_format[] =
    "SELECT setval(seqrelid, $2, $3), set_config('synchronous_commit', 'off', true)"
    " FROM %s, pg_sequence WHERE seqrelid = $1::regclass"
    " AND (last_value, is_called) <> ($2::bigint, $3::bool)"
    " AND (seqcycle OR NOT is_called AND last_value IN (seqstart, $2)"
    "  OR CASE WHEN seqincrement > 0 THEN last_value < $2 ELSE last_value > $2 END)";

PGresult *sequences_list(struct pg *source, const struct source_config *config, struct error *err)
{
    bool everything = config_takes_everything(config);
    PGresult *list =
        pg_query(source, list_sql, PG_PARAMS(config->slot, everything ? "true" : "false"), err);

    if (list == NULL) {
        error_context(err, "could not list the sequences");
    }
    return list;
}

static bool has_moved(const PGresult *list, const PGresult *earlier, int row)
{
    return row >= PQntuples(earlier) ||
           strcmp(PQgetvalue(list, row, LISTED_NAME), PQgetvalue(earlier, row, LISTED_NAME)) != 0 ||
           strcmp(PQgetvalue(list, row, LISTED_VALUE), PQgetvalue(earlier, row, LISTED_VALUE)) != 0;
}

bool sequences_unmoved(const PGresult *list, const PGresult *earlier)
{
    int row = 0;

    while (row < PQntuples(list) && !has_moved(list, earlier, row)) {
        row++;
    }
    return row == PQntuples(list);
}

/* Reads as advance_format does, which takes SELECT. */
static bool check_settable(struct pg *target, const char *name, struct error *err)
{
    char *sql = memory_printf("SELECT has_sequence_privilege($1, 'UPDATE') FROM %s", name);
    PGresult *result = pg_query(target, sql, PG_PARAMS(name), err);
    bool settable =
        result != NULL && (pg_bool(result, 0, 0) ||
                           error_set(err, ERROR_OPERATOR, "the role lacks UPDATE on the target's"));

    PQclear(result);
    free(sql);
    return settable;
}

static bool advance(const struct carriage *carriage, const char *from, struct pg *target,
                    const char *to, struct error *err)
{
    char *read = memory_printf("SELECT last_value, is_called FROM %s", from);
    char *write = memory_printf(advance_format, to);
    PGresult *value = pg_query(carriage->source, read, PG_NO_PARAMS, err);
    bool advanced = value != NULL;

    if (advanced && carriage->dry_run) {
        advanced = check_settable(target, to, err);
    } else if (advanced) {
        advanced = pg_run(target, write,
                          PG_PARAMS(to, PQgetvalue(value, 0, 0), PQgetvalue(value, 0, 1)), err);
    }
    PQclear(value);
    free(write);
    free(read);
    return advanced;
}

static bool carry_over(struct carriage *carriage, struct pg *target, int row, struct error *err)
{
    const PGresult *list = carriage->list;
    const char *name = PQgetvalue(list, row, LISTED_NAME);
    PGresult *counterpart = pg_query(
        target, counterpart_sql,
        PG_PARAMS(name, PQgetvalue(list, row, LISTED_TABLE), PQgetvalue(list, row, LISTED_COLUMN)),
        err);
    bool sound = true;

    if (counterpart != NULL && PQgetisnull(counterpart, 0, 0)) {
        (void)problems_add(&carriage->absent, "%s", name);
    } else if (counterpart != NULL &&
               advance(carriage, name, target, PQgetvalue(counterpart, 0, 0), err)) {
        carriage->carried++;
    } else {
        error_context(err, "could not carry over the value of sequence %s", name);
        sound = err->kind != ERROR_RETRY;
        problems_keep(&carriage->refused, err);
    }
    PQclear(counterpart);
    return sound;
}

bool sequences_carry_over(struct carriage *carriage, struct pg *target, struct error *err)
{
    for (int row = 0; row < PQntuples(carriage->list); row++) {
        if (has_moved(carriage->list, carriage->earlier, row) &&
            !carry_over(carriage, target, row, err)) {
            return false;
        }
    }
    return true;
}

void sequences_conclude(struct carriage *carriage)
{
    for (size_t i = 0; i < carriage->refused.count; i++) {
        log_warning("%s", carriage->refused.items[i].message);
    }
    problems_free(&carriage->refused);
    problems_free(&carriage->absent);
}

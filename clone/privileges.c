/*
 * Carries owners and grants over, as far as the target's roles allow.
 *
 * An object is handed only to a role whose rights ours has, so that import can go on writing to it.
 * A view or a SECURITY DEFINER routine acts with its owner's rights, so it gets its grants only
 * together with its owner.
 *
 * Default privileges that were copied for our own role act on whatever a later clone creates. So
 * what they give is taken back at once, and the object gets the grants that it has on the source.
 */
#include "clone/privileges.h"

#include "common/log.h"
#include "common/sql.h"

static const char target_sql[] =
    "SELECT array_agg(rolname), array_agg(rolname) FILTER (WHERE " PRIVILEGES_MAY_OWN_SQL
    "), current_user, current_setting('server_version_num')::int >= 170000,"
    " ARRAY(SELECT (pg_identify_object(tableoid, oid, 0)).identity FROM pg_default_acl)"
    " FROM pg_roles";

enum target_field {
    TARGET_ROLES,
    TARGET_MAY_OWN,
    TARGET_OUR_ROLE,
    TARGET_HAS_MAINTAIN,
    TARGET_DEFAULTS,
};

#define GRANTEE_SQL                                    \
    "concat(coalesce(quote_ident(rolname), 'PUBLIC')," \
    " CASE WHEN is_grantable THEN ' WITH GRANT OPTION' END)"

/* $3 are the target's roles, $4 those that may be made owners, and $5 is ours. */
static const char statements_sql[] =
    "WITH e AS (SELECT * FROM unnest($1::oid[], $2::oid[]) WITH ORDINALITY e (catalog, oid, nth)),"
    " objects (nth, kind, name, owner, acl, relation, acts_as_owner, follows_table, class, home) "
    "AS ("
    "  SELECT nth, CASE relkind WHEN 'S' THEN 'SEQUENCE' ELSE 'TABLE' END, c.oid::regclass::text,"
    "   relowner, relacl, c.oid, relkind IN ('v', 'm'), relkind = 'S' AND EXISTS ("
    "    SELECT FROM pg_depend WHERE (classid, objid) = (c.tableoid, c.oid)"
    "    AND deptype IN ('a', 'i')), CASE relkind WHEN 'S' THEN 'S' ELSE 'r' END, relnamespace"
    "  FROM e JOIN pg_class c ON (c.tableoid, c.oid) = (e.catalog, e.oid)"
    "  WHERE relkind IN ('r', 'p', 'v', 'm', 'S')"
    "  UNION ALL SELECT nth, 'ROUTINE', p.oid::regprocedure::text, proowner, proacl,"
    "   0, prosecdef, false, 'f', pronamespace"
    "  FROM e JOIN pg_proc p ON (p.tableoid, p.oid) = (e.catalog, e.oid)"
    "  UNION ALL SELECT nth, 'TYPE', t.oid::regtype::text, typowner, typacl,"
    "   0, false, false, 'T', typnamespace"
    "  FROM e JOIN pg_type t ON (t.tableoid, t.oid) = (e.catalog, e.oid)"
    "  UNION ALL SELECT nth, 'SCHEMA', quote_ident(nspname), nspowner, nspacl,"
    "   0, false, false, 'n', 0"
    "  FROM e JOIN pg_namespace n ON (n.tableoid, n.oid) = (e.catalog, e.oid))"
    " SELECT nth - 1, r.rolname, r.rolname = ANY ($4::name[]), acts_as_owner,"
    "  CASE WHEN r.rolname <> $5 AND NOT follows_table"
    "   THEN format('ALTER %s %s OWNER TO %I;', kind, name, r.rolname) END, g.grants, g.lacking,"
    "  d.revocation"
    " FROM objects o JOIN pg_roles r ON r.oid = o.owner, LATERAL (SELECT count(*) > 0,"
    "  'REVOKE ALL ON ' || kind || ' ' || name || ' FROM ' || string_agg(DISTINCT"
    "   coalesce(quote_ident(rolname), 'PUBLIC'), ', ')"
    "   FILTER (WHERE a.grantee = 0 OR rolname = ANY ($3::name[]) AND rolname <> $5) || ';'"
    "  FROM pg_default_acl LEFT JOIN aclexplode(defaclacl) a ON true"
    "  LEFT JOIN pg_roles ON pg_roles.oid = a.grantee"
    "  WHERE defaclrole = (SELECT oid FROM pg_roles WHERE rolname = $5)"
    "  AND defaclobjtype::text = class AND defaclnamespace IN (0, home)) d (apply, revocation),"
    " LATERAL (SELECT"
    "  string_agg(format('GRANT %s%s ON %s %s TO %s;', privilege_type, columns, kind, name,"
    "   " GRANTEE_SQL "), '') FILTER (WHERE known),"
    "  string_agg(DISTINCT quote_ident(rolname), ', ') FILTER (WHERE NOT known)"
    "  FROM (SELECT '', coalesce(o.acl, CASE WHEN class IN ('f', 'T') AND (acts_as_owner OR "
    "d.apply)"
    "    THEN acldefault(class::\"char\", o.owner) END)"
    "   UNION ALL SELECT format(' (%I)', attname), attacl FROM pg_attribute"
    "   WHERE attrelid = o.relation AND NOT attisdropped) l (columns, acl), aclexplode(l.acl) a"
    "  LEFT JOIN pg_roles ON pg_roles.oid = a.grantee,"
    "  LATERAL (SELECT a.grantee = 0 OR rolname = ANY ($3::name[])) k (known)"
    "  WHERE a.grantee <> o.owner AND (privilege_type <> 'MAINTAIN' OR $6)) g (grants, lacking)";

/*
 * $1 are the target's roles, and $2 those that ours may act for. What is set for the whole database
 * replaces the built-in grant to PUBLIC; what is set for a schema only adds. A role keeps its own
 * rights, as an owner does.
 */
static const char defaults_sql[] =
    "SELECT (pg_identify_object(d.tableoid, d.oid, 0)).identity, r.rolname = ANY ($2::name[]),"
    "  concat(CASE WHEN defaclnamespace = 0 AND defaclobjtype IN ('f', 'T')"
    "   THEN format('%s REVOKE ALL ON %s FROM PUBLIC;', lead, kind) END, g.grants), g.lacking"
    " FROM pg_default_acl d JOIN pg_roles r ON r.oid = defaclrole"
    " JOIN (VALUES ('r', 'TABLES'), ('S', 'SEQUENCES'), ('f', 'ROUTINES'), ('T', 'TYPES'),"
    "  ('n', 'SCHEMAS'), ('L', 'LARGE OBJECTS')) t (class, kind) ON class = defaclobjtype::text"
    " LEFT JOIN pg_namespace n ON n.oid = defaclnamespace,"
    " format('ALTER DEFAULT PRIVILEGES FOR ROLE %I%s', r.rolname,"
    "  ' IN SCHEMA ' || quote_ident(nspname)) lead, LATERAL (SELECT"
    "  string_agg(format('%s GRANT %s ON %s TO %s;', lead, privilege_type, kind,"
    "   " GRANTEE_SQL "), '') FILTER (WHERE known),"
    "  string_agg(DISTINCT quote_ident(rolname), ', ') FILTER (WHERE NOT known)"
    "  FROM aclexplode(defaclacl) a LEFT JOIN pg_roles ON pg_roles.oid = a.grantee,"
    "  LATERAL (SELECT a.grantee = 0 OR rolname = ANY ($1::name[])) k (known)"
    "  WHERE a.grantee <> defaclrole AND (privilege_type <> 'MAINTAIN' OR $3)) g (grants, lacking)"
    " WHERE nspname IS DISTINCT FROM 'penstock'"
    " AND (pg_identify_object(d.tableoid, d.oid, 0)).identity <> ALL ($4::text[]) ORDER BY d.oid";

enum default_field {
    DEFAULT_IDENTITY,
    DEFAULT_MAY_SET,
    DEFAULT_STATEMENTS,
    DEFAULT_LACKING,
};

enum field {
    FIELD_ENTRY,
    FIELD_OWNER,
    FIELD_MAY_OWN,
    FIELD_ACTS_AS_OWNER,
    FIELD_HANDOVER,
    FIELD_GRANTS,
    FIELD_LACKING,
    FIELD_REVOCATION,
};

static struct entry_privileges privileges_at(const PGresult *result, int row, struct arena *arena)
{
    const char *grants = arena_text(arena, PQgetvalue(result, row, FIELD_GRANTS));
    bool acts_as_owner = pg_bool(result, row, FIELD_ACTS_AS_OWNER);
    struct entry_privileges privileges = {
        .revocation = arena_text(arena, PQgetvalue(result, row, FIELD_REVOCATION)),
        .grants = acts_as_owner ? NULL : grants,
    };

    if (pg_bool(result, row, FIELD_MAY_OWN)) {
        privileges.handover = arena_printf(arena, "%s%s", PQgetvalue(result, row, FIELD_HANDOVER),
                                           acts_as_owner ? grants : "");
    } else {
        privileges.lost_owner = sql_name(arena, PQgetvalue(result, row, FIELD_OWNER));
    }
    if (!PQgetisnull(result, row, FIELD_LACKING)) {
        privileges.lost_grantees = arena_text(arena, PQgetvalue(result, row, FIELD_LACKING));
    }
    return privileges;
}

bool privileges_read(const struct links *links, const char *catalogs, const char *oids,
                     struct entry_facts *facts, struct arena *arena, struct error *err)
{
    PGresult *target = pg_query(links->targets[0], target_sql, PG_NO_PARAMS, err);

    if (target == NULL) {
        return false;
    }
    PGresult *result = pg_query(links->source, statements_sql,
                                PG_PARAMS(catalogs, oids, PQgetvalue(target, 0, TARGET_ROLES),
                                          PQgetvalue(target, 0, TARGET_MAY_OWN),
                                          PQgetvalue(target, 0, TARGET_OUR_ROLE),
                                          PQgetvalue(target, 0, TARGET_HAS_MAINTAIN)),
                                err);
    bool succeeded = result != NULL;

    for (int row = 0; row < PQntuples(result); row++) {
        facts[pg_int(result, row, FIELD_ENTRY)].privileges = privileges_at(result, row, arena);
    }
    PQclear(result);
    PQclear(target);
    return succeeded;
}

static void add_default(const PGresult *result, int row, struct arena *arena,
                        struct ledger_steps *steps)
{
    const char *label =
        arena_printf(arena, "the default privileges %s", PQgetvalue(result, row, DEFAULT_IDENTITY));
    const char *sql = arena_text(arena, PQgetvalue(result, row, DEFAULT_STATEMENTS));
    int64_t number = (int64_t)steps->count + 1;

    if (!pg_bool(result, row, DEFAULT_MAY_SET)) {
        log_warning("left out %s: the target lacks that role, or has not granted it to Penstock's",
                    label);
        return;
    }
    if (!PQgetisnull(result, row, DEFAULT_LACKING)) {
        log_warning("the target has no role %s, so it is left out of %s",
                    PQgetvalue(result, row, DEFAULT_LACKING), label);
    }
    if (sql[0] != '\0') {
        steps->steps[steps->count++] = (struct ledger_step){
            .number = number, .object = number, .phase = STEP_REST, .label = label, .sql = sql};
    }
}

bool privileges_add_defaults(const struct links *links, struct arena *arena,
                             struct ledger_steps *steps, struct error *err)
{
    PGresult *target = pg_query(links->targets[0], target_sql, PG_NO_PARAMS, err);

    if (target == NULL) {
        return false;
    }
    PGresult *result = pg_query(links->source, defaults_sql,
                                PG_PARAMS(PQgetvalue(target, 0, TARGET_ROLES),
                                          PQgetvalue(target, 0, TARGET_MAY_OWN),
                                          PQgetvalue(target, 0, TARGET_HAS_MAINTAIN),
                                          PQgetvalue(target, 0, TARGET_DEFAULTS)),
                                err);
    bool succeeded = result != NULL;
    struct ledger_step *all =
        ARENA_NEW(arena, struct ledger_step, steps->count + (size_t)PQntuples(result));

    steps->steps = memcpy(all, steps->steps, steps->count * sizeof(*all));
    for (int row = 0; row < PQntuples(result); row++) {
        add_default(result, row, arena, steps);
    }
    PQclear(result);
    PQclear(target);
    return succeeded;
}

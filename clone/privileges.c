/*
 * Carries owners and grants over, as far as the target's roles allow.
 *
 * An object is handed only to a role whose rights ours has, so that import can go on writing to it.
 * A view or a SECURITY DEFINER routine acts with its owner's rights, so it gets its grants only
 * together with its owner.
 */
#include "clone/privileges.h"

#include "common/sql.h"

static const char roles_sql[] =
    "SELECT array_agg(rolname), array_agg(rolname) FILTER (WHERE " PRIVILEGES_MAY_OWN_SQL
    "), current_user FROM pg_roles";

/* $3 are the target's roles, $4 those that may be made owners, and $5 is ours. */
static const char statements_sql[] =
    "WITH e AS (SELECT * FROM unnest($1::oid[], $2::oid[]) WITH ORDINALITY e (catalog, oid, nth)),"
    " objects (nth, kind, name, owner, acl, relation, acts_as_owner, follows_table) AS ("
    "  SELECT nth, CASE relkind WHEN 'S' THEN 'SEQUENCE' ELSE 'TABLE' END, c.oid::regclass::text,"
    "   relowner, relacl, c.oid, relkind IN ('v', 'm'), relkind = 'S' AND EXISTS ("
    "    SELECT FROM pg_depend WHERE (classid, objid) = (c.tableoid, c.oid)"
    "    AND deptype IN ('a', 'i'))"
    "  FROM e JOIN pg_class c ON (c.tableoid, c.oid) = (e.catalog, e.oid)"
    "  WHERE relkind IN ('r', 'p', 'v', 'm', 'S')"
    "  UNION ALL SELECT nth, 'ROUTINE', p.oid::regprocedure::text, proowner,"
    "   coalesce(proacl, CASE WHEN prosecdef THEN acldefault('f', proowner) END),"
    " 0, prosecdef, false"
    "  FROM e JOIN pg_proc p ON (p.tableoid, p.oid) = (e.catalog, e.oid)"
    "  UNION ALL SELECT nth, 'TYPE', t.oid::regtype::text, typowner, typacl, 0, false, false"
    "  FROM e JOIN pg_type t ON (t.tableoid, t.oid) = (e.catalog, e.oid)"
    "  UNION ALL SELECT nth, 'SCHEMA', quote_ident(nspname), nspowner, nspacl, 0, false, false"
    "  FROM e JOIN pg_namespace n ON (n.tableoid, n.oid) = (e.catalog, e.oid))"
    " SELECT nth - 1, r.rolname, r.rolname = ANY ($4::name[]), acts_as_owner,"
    "  CASE WHEN r.rolname <> $5 AND NOT follows_table"
    "   THEN format('ALTER %s %s OWNER TO %I;', kind, name, r.rolname) END, g.grants, g.lacking"
    " FROM objects o JOIN pg_roles r ON r.oid = o.owner, LATERAL (SELECT"
    "  string_agg(format('GRANT %s%s ON %s %s TO %s%s;', privilege_type, columns, kind, name,"
    "   coalesce(quote_ident(rolname), 'PUBLIC'), CASE WHEN is_grantable"
    "   THEN ' WITH GRANT OPTION' END), '') FILTER (WHERE known),"
    "  string_agg(DISTINCT quote_ident(rolname), ', ') FILTER (WHERE NOT known)"
    "  FROM (SELECT '', o.acl UNION ALL SELECT format(' (%I)', attname), attacl FROM pg_attribute"
    "   WHERE attrelid = o.relation AND NOT attisdropped) l (columns, acl), aclexplode(l.acl) a"
    "  LEFT JOIN pg_roles ON pg_roles.oid = a.grantee,"
    "  LATERAL (SELECT a.grantee = 0 OR rolname = ANY ($3::name[])) k (known)"
    "  WHERE a.grantee <> o.owner AND (privilege_type <> 'MAINTAIN' OR $6)) g (grants, lacking)";

enum field {
    FIELD_ENTRY,
    FIELD_OWNER,
    FIELD_MAY_OWN,
    FIELD_ACTS_AS_OWNER,
    FIELD_HANDOVER,
    FIELD_GRANTS,
    FIELD_LACKING,
};

enum {
    MAINTAIN_VERSION = 170000
};

static struct entry_privileges privileges_at(const PGresult *result, int row, struct arena *arena)
{
    const char *grants = arena_text(arena, PQgetvalue(result, row, FIELD_GRANTS));
    bool acts_as_owner = pg_bool(result, row, FIELD_ACTS_AS_OWNER);
    struct entry_privileges privileges = {.grants = acts_as_owner ? NULL : grants};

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
    struct pg *target = links->targets[0];
    PGresult *roles = pg_query(target, roles_sql, PG_NO_PARAMS, err);

    if (roles == NULL) {
        return false;
    }
    const char *has_maintain = PQserverVersion(pg_raw(target)) >= MAINTAIN_VERSION ? "on" : "off";
    PGresult *result =
        pg_query(links->source, statements_sql,
                 PG_PARAMS(catalogs, oids, PQgetvalue(roles, 0, 0), PQgetvalue(roles, 0, 1),
                           PQgetvalue(roles, 0, 2), has_maintain),
                 err);
    bool succeeded = result != NULL;

    for (int row = 0; row < PQntuples(result); row++) {
        facts[pg_int(result, row, FIELD_ENTRY)].privileges = privileges_at(result, row, arena);
    }
    PQclear(result);
    PQclear(roles);
    return succeeded;
}

/*
 * Inspects a PostgreSQL source's tables: which of them the settings choose, which are published,
 * and whether each can be captured. It reads the catalog alone, and takes no lock on any table.
 */
#ifndef CAPTURE_PG_INSPECT_H
#define CAPTURE_PG_INSPECT_H

#include "common/pg.h"
#include "defs/config.h"
#include "defs/table.h"

/* Why a table that the patterns match is left out. */
enum omission {
    OMIT_NONE,
    OMIT_UNLOGGED,
    OMIT_FOREIGN,
    OMIT_EXTENSION, /* its extension fills it on the target too, and only a wildcard matched it */
};

enum identity_fault {
    IDENTITY_USABLE,
    IDENTITY_MISSING,
    IDENTITY_DEFERRABLE,
    IDENTITY_GENERATED, /* it has a generated column that the source cannot send */
};

/* A table that holds rows: never a partitioned one. */
struct source_table {
    relation_id relation;
    struct table_name name;
    const char *sql_name; /* quoted and qualified */
    const char *display;
    bool chosen; /* the patterns match it, and it is not left out */
    enum omission omission;
    bool published;
    enum identity_fault identity;
    const char *identity_clause; /* what follows REPLICA IDENTITY to put back the present one */
    bool virtual_columns;        /* so identity FULL would make updates fail */
    const char *owner;           /* quoted if need be */
    bool owned;                  /* by this role, or one whose rights it has */
    bool schema_usable;
    bool readable;
    bool row_security; /* policies apply to this role */
};

/* Zero-initialize; release with source_tables_free. */
struct source_tables {
    size_t count;
    struct source_table *tables; /* those that are matched or published, in order of name */
    size_t unmatched_count;
    const char **unmatched; /* the patterns that match no table, as the user wrote them */
    struct arena arena;
};

/* Uses the source's tables, exclude and slot. A malformed pattern is ERROR_USAGE. */
bool pg_inspect_tables(struct pg *pg, const struct source_config *source,
                       struct source_tables *tables, struct error *err);
void source_tables_free(struct source_tables *tables);

/* Says what is wrong with the table's identity, and in the hint which statement mends it. */
void source_table_explain_identity(const struct source_table *table, struct error *err);

/*
 * Adds what has changed since the publication was made: a problem for the published tables that
 * have lost their identity, and then warnings where the patterns and the publication disagree. Each
 * names a few tables and counts the rest. Both lists may be the same.
 */
void source_tables_drift(const struct source_tables *tables, const struct source_config *source,
                         struct problems *problems, struct problems *warnings);

#endif

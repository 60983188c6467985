/*
 * The interface between Penstock and a user exit, which is a shared library that defines
 * "penstock_exit". Build one with: cc -shared -fPIC -o name.so name.c
 *
 * An exit runs in a process of its own and is called from one thread. Several such processes may
 * run at once. What an exit is handed is valid until the call returns, unless noted otherwise.
 */
#ifndef PENSTOCK_EXIT_H
#define PENSTOCK_EXIT_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

/* Goes up with any change to this file that a built exit would notice. */
#define PENSTOCK_EXIT_VERSION 1

enum {
    PENSTOCK_NULL = -1,
    PENSTOCK_ABSENT = -2, /* not sent: large and unchanged, or outside an old row's identity */
};

/* PostgreSQL's text form, in the source's encoding. Penstock puts a NUL behind the text. */
struct penstock_value {
    const char *text; /* NULL if the length is negative */
    int32_t length;   /* in bytes, or PENSTOCK_NULL, or PENSTOCK_ABSENT */
};

struct penstock_column {
    const char *name;
    const char *type; /* as in pg_type, "int4"; "text" for a constant, "int4[]" for an array */
    bool identity;    /* an old row has a value for it */
};

/* A source table, with the fields that a load takes from it. Valid until the exit ends. */
struct penstock_table {
    const char *schema;
    const char *name; /* a partition goes by its own */
    size_t column_count;
    const struct penstock_column *columns;
};

enum penstock_kind {
    PENSTOCK_INSERT,
    PENSTOCK_UPDATE,
    PENSTOCK_DELETE,
    PENSTOCK_PURGE, /* all rows of the table are gone */
};

struct penstock_change {
    enum penstock_kind kind;
    const struct penstock_table *table;

    /* A value for each column, or NULL. An update that sent no old row has kept its identity. */
    const struct penstock_value *old_row;
    const struct penstock_value *new_row;

    /* A clone is a purge and an insert for each row, all with 0 for these two. */
    uint64_t transaction; /* ascending, in the order of the source's commits */
    uint32_t ordinal;     /* within the transaction, from 1 */
    int64_t committed_at; /* microseconds since 1970-01-01 UTC */
};

struct penstock_rows {
    uint64_t affected; /* as the command's tag counts them */
    size_t row_count;
    size_t column_count;
    const struct penstock_value *values; /* row after row */
};

/* Penstock's side. It lasts, with its strings, until the exit ends. */
struct penstock_host {
    void *state;          /* the exit's own; NULL at first */
    const char *argument; /* what follows "with" in the import definition; or "" */
    const char *source;   /* the source's name */
    const char *encoding; /* PostgreSQL's name for that of all text: "UTF8" */

    /*
     * Only within "change" and "commit". Each runs one statement in the transaction that imports
     * the changes, with $1, $2, ... from the parameters, where a NULL pointer is SQL's NULL. Names
     * need their schema. If a statement fails, "rollback" follows.
     *
     * "execute" only queues the statement. "query" waits for it, and returns rows that last until
     * the next query, or NULL if it or an earlier statement has failed.
     */
    void (*execute)(struct penstock_host *host, const char *sql, size_t count,
                    const char *const *parameters);
    const struct penstock_rows *(*query)(struct penstock_host *host, const char *sql, size_t count,
                                         const char *const *parameters);

    /* Says, like printf, why a call fails, and returns false. It is logged: leave values out. */
    bool (*fail)(struct penstock_host *host, const char *format, ...);
};

/* A row exit needs "change", and a column exit "convert". Any other function may be NULL. */
struct penstock_exit {
    uint32_t version; /* PENSTOCK_EXIT_VERSION */

    bool (*begin)(struct penstock_host *host);

    /* Every change, in source order. */
    bool (*change)(struct penstock_host *host, const struct penstock_change *change);

    /* Ends a series of changes: run now whatever SQL has been held back for them. */
    bool (*commit)(struct penstock_host *host);

    /*
     * SQL has been undone, perhaps also from before the last "commit", and those changes may come
     * again. Forget what has been held back, and what has been read from the target.
     */
    void (*rollback)(struct penstock_host *host);

    /* Not called if the process is killed. */
    void (*end)(struct penstock_host *host);

    /*
     * Converts a value or a NULL, and must give the same result for it every time. The result
     * starts as NULL. Its text needs no NUL, and must last until the next call.
     */
    bool (*convert)(struct penstock_host *host, const struct penstock_column *column,
                    struct penstock_value value, struct penstock_value *result);
};

extern __attribute__((visibility("default"))) const struct penstock_exit penstock_exit;

#ifdef __cplusplus
}
#endif

#endif

/* What the ledger's files share. */
#ifndef PLAN_LEDGER_PRIVATE_H
#define PLAN_LEDGER_PRIVATE_H

#include "plan/ledger.h"

/* Commits if the work succeeded, and otherwise rolls back, leaving err as it is. */
bool ledger_end(struct pg *pg, bool succeeded, struct error *err);

/*
 * Runs a query whose $1 is the stream's key. In a database without a ledger it succeeds with
 * *result NULL, which PQntuples counts as no rows.
 */
bool ledger_select(struct pg *pg, const struct source_config *source, const char *sql,
                   PGresult **result, struct error *err);

/* Runs and frees a statement whose $1 is the stream's key. */
bool ledger_run_built(struct pg *pg, const struct source_config *source, struct buf *sql,
                      struct error *err);

/* Appends the schema and the name as two literals. */
void ledger_add_name(struct buf *sql, struct table_name name);

/* Names the ledger and the database in front of the message. Returns false. */
bool ledger_fail(const struct pg *pg, const char *verb, struct error *err);

#endif

/* What the ledger's files share. */
#ifndef PLAN_LEDGER_PRIVATE_H
#define PLAN_LEDGER_PRIVATE_H

#include "plan/ledger.h"

/* The highest number of a step of stream $1. Those for undoing lie in a range of their own. */
#define LAST_STEP_SQL \
    "(SELECT greatest(max(number), 0) FROM penstock.steps WHERE stream = $1 AND phase <> 'undo')"

/* Commits if the work succeeded, and otherwise rolls back, leaving err as it is. */
bool ledger_end(struct pg *pg, bool succeeded, struct error *err);

/*
 * Runs a query whose $1 is the stream's key. In a database without a ledger it succeeds with
 * *result NULL, which PQntuples counts as no rows.
 */
bool ledger_select(struct pg *pg, const struct source_config *source, const char *sql,
                   PGresult **result, struct error *err);

/* Names the ledger and the database in front of the message. Returns false. */
bool ledger_fail(const struct pg *pg, const char *verb, struct error *err);

#endif

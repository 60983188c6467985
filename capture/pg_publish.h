/*
 * Puts tables into the publication.
 *
 * Applications go on working meanwhile, so no lock that stops them is waited for long. No table may
 * be in the publication while it lacks an identity, or their updates would fail.
 */
#ifndef CAPTURE_PG_PUBLISH_H
#define CAPTURE_PG_PUBLISH_H

#include "capture/pg_inspect.h"

/* "clause" is what follows REPLICA IDENTITY. */
bool pg_publish_identity(struct pg *pg, const struct source_table *table, const char *clause,
                         struct error *err);

/* Publishes the next few chosen tables in one transaction, and moves *next past them. */
bool pg_publish_some(struct pg *pg, const struct source_config *source,
                     const struct source_tables *tables, size_t *next, struct error *err);

#endif

/* Completes a table's definition, of which the stream tells only a part, from the catalog. */
#ifndef CAPTURE_PG_DEFINE_H
#define CAPTURE_PG_DEFINE_H

#include "common/pg.h"
#include "defs/table.h"

/* The two agree in all that a Relation message tells. */
bool pg_define_matches(const struct table_def *known, const struct table_def *sent);

/*
 * Adds the whole definition to the empty set. The catalog may have moved on since transaction "xid"
 * used the table; what it no longer has comes from the previous definition, which may be NULL.
 */
bool pg_define_complete(struct pg *pg, uint32_t xid, const struct table_def *sent,
                        const struct table_def *previous, struct table_set *result,
                        struct error *err);

#endif

/* What a source holds that does not reach the target, as lines of a report. */
#ifndef COMMAND_LEFTOVERS_H
#define COMMAND_LEFTOVERS_H

#include "defs/config.h"

void leftovers_add(struct buf *lines, const char *kind, const char *name, const char *advice);

/* Adds the large objects, the materialized views, and the tables that are not published. */
bool leftovers_find(struct pg *source, const struct source_config *config, struct buf *lines,
                    struct error *err);

#endif

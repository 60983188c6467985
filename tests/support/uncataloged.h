/* Stands in for the source's catalog, where a test decodes pgoutput without a source. */
#ifndef TESTS_SUPPORT_UNCATALOGED_H
#define TESTS_SUPPORT_UNCATALOGED_H

#include "defs/table.h"

/* Adds a table as pgoutput has sent it, with blanks for what only the catalog knows. */
const struct table_def *uncataloged_define(struct table_set *tables, const struct table_def *sent);

#endif

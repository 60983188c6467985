/* Edits a replica's definition files, as its operator would. */
#ifndef TESTS_SUPPORT_DEFINITIONS_H
#define TESTS_SUPPORT_DEFINITIONS_H

#include "tests/support/replica.h"

/* Replaces sources/main.def. */
void definitions_write(const struct replica *replica, const char *definition);

/* Puts a line, "key = value", into a section of sources/main.ini, in place of that key's. */
void definitions_set(const struct replica *replica, const char *section, const char *line);

/* Runs "init" for a further source, with the replica's target. */
void definitions_add_source(struct replica *replica, const char *name, const struct db *source,
                            const char *options);

#endif

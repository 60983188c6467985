/* The connections of one thread of the clone, each opened when it is first needed. */
#ifndef CLONE_LINKS_H
#define CLONE_LINKS_H

#include "defs/config.h"

/* Set the first two fields and zero the rest; release with links_close. */
struct links {
    const struct source_config *config;
    const char *application;
    struct pg *source;
    struct pg **targets; /* by endpoint; NULL until one is opened */
};

struct pg_options links_source_options(const struct links *links);

/* Both return NULL on failure. */
struct pg *links_source(struct links *links, struct error *err);
struct pg *links_target(struct links *links, size_t endpoint, struct error *err);

bool links_open_targets(struct links *links, struct error *err); /* all of them */

void links_close(struct links *links);

/*
 * End every session of this application name, those of these links included, and wait until they
 * are gone. A killed clone's may still be building an index, or committing.
 */
bool links_end_source_sessions(const struct links *links, struct error *err);
bool links_end_target_sessions(const struct links *links, size_t endpoint, struct error *err);

#endif

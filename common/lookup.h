/* A map from a name, or a pair of names, to a pointer. It lives in an arena. Zero-initialize. */
#ifndef COMMON_LOOKUP_H
#define COMMON_LOOKUP_H

#include "common/memory.h"

struct lookup {
    struct lookup_entry *entries;
};

/* NULL if there is none. For a single name, the qualifier is "". */
void *lookup_find(const struct lookup *lookup, const char *qualifier, const char *name);

/*
 * Stores the value and returns NULL, unless the name has a value: then that stays and is returned.
 */
void *lookup_add(struct lookup *lookup, struct arena *arena, const char *qualifier,
                 const char *name, void *value);

#endif

/* Finds the valid name that a mistyped one most resembles. */
#ifndef COMMON_NEAREST_H
#define COMMON_NEAREST_H

#include <stddef.h>

/* Set "typed", zero the rest, and offer every valid name. */
struct nearest {
    const char *typed;
    const char *best; /* NULL until a name has been offered; the first wins a tie */
    size_t distance;
};

/* The name must outlive the search. */
void nearest_offer(struct nearest *nearest, const char *name);

#endif

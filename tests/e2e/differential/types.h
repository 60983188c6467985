/* The column types that random schemas draw on, and how the source makes values of them. */
#ifndef TESTS_E2E_DIFFERENTIAL_TYPES_H
#define TESTS_E2E_DIFFERENTIAL_TYPES_H

#include "common/bytes.h"
#include "tests/e2e/differential/dice.h"

enum type_trait {
    TYPE_KEY = 1 << 0,   /* has a B-tree operator class */
    TYPE_EXACT = 1 << 1, /* equal values have equal text, so a table may be split on it */
    TYPE_TOAST = 1 << 2, /* many values are large enough to be stored out of line */
};

struct value_type {
    const char *maker; /* make_MAKER(spread) returns one of "spread" values, at random */
    const char *sql;
    unsigned traits;
    const char *formula; /* the text of the value numbered n */
    const char *edges;   /* SQL strings, which take the place of the first values */
};

extern const struct value_type *const type_integer;

/* A type that has at least these traits. */
const struct value_type *type_pick(struct rng *rng, unsigned traits);

/* Creates the extensions and the user-defined types. */
void types_add_definitions(struct buf *sql);

/* Creates the type's maker; harmless to repeat. */
void type_add_maker(struct buf *sql, const struct value_type *type);

#endif

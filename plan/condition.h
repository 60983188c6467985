/* Tests a source row against the conditions of a filter or a range, without asking a server. */
#ifndef PLAN_CONDITION_H
#define PLAN_CONDITION_H

#include "defs/import_def.h"
#include "plan/ordering.h"
#include "queue/record.h"

struct condition {
    const struct def_condition *written;
    size_t column; /* of the source */
    const struct ordering *ordering;
    struct comparand literal;
};

struct conditions {
    size_t count;
    struct condition *items;
};

struct condition_subject {
    const struct table_def *source;
    size_t column;
    bool is_enum;
    bool orders_text; /* by its bytes: that divides rows soundly, but is not SQL's order */
};

/* Fails if the column is outside the identity, or cannot be compared with the literal. */
bool condition_compile(const struct import_def *def, const struct def_condition *written,
                       struct condition_subject subject, struct arena *arena,
                       struct condition *condition, struct error *err);

/* As in SQL, NULL satisfies no comparison. Fails if a value is absent or malformed. */
bool conditions_test(const struct conditions *conditions, const struct value *row, bool *hold,
                     struct error *err);

#endif

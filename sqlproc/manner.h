/* The manners of sending a table's changes, and how long a table stays with a slower one. */
#ifndef SQLPROC_MANNER_H
#define SQLPROC_MANNER_H

#include <stdint.h>

/* From the fastest to the most faithful. */
enum manner {
    MANNER_FOLDED,
    MANNER_REPLACED, /* folded, with updates as deletes and inserts */
    MANNER_SEQUENCE,
    MANNER_ROW_BY_ROW,
};

enum {
    /* After this many batches, no earlier failure counts against a table. */
    PENALTY_FORGOTTEN_BATCHES = 512
};

/* Zero-initialize. */
struct penalty {
    enum manner manner; /* the fastest that the table may use, before batch number "until" */
    uint64_t until;
    uint64_t batches;
};

enum manner penalty_manner(const struct penalty *penalty, uint64_t batch_number);

/* Bars the manner that has failed, for twice as long as last time if that was only lately. */
void penalty_impose(struct penalty *penalty, enum manner failed, uint64_t batch_number);

#endif

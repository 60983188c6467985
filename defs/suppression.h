/*
 * The import suppression list, sources/NAME.skip: changes that import is to skip without trying.
 *
 *   change 4711.3        that change
 *   transaction 4711     all the changes of that transaction
 *   through 4711.3       all up to and including that change, or (through 4711) that transaction
 *   through 0/16B3748    all the transactions whose commit starts below that source position
 *
 * One to a line, in any order and case. The first two may leave out their word. "#", ";" and "--"
 * begin a comment. The numbers belong to one initialization, so the file goes with the queue.
 */
#ifndef DEFS_SUPPRESSION_H
#define DEFS_SUPPRESSION_H

#include "common/bytes.h"
#include "common/memory.h"
#include "common/position.h"

/* Zero-initialized, it names nothing. */
struct suppression {
    size_t count;
    struct change_id *named; /* in order; an ordinal of 0 stands for the whole transaction */
    struct change_id through;
    source_pos below;
};

/* Adds a problem for each of the first few bad lines. */
struct suppression suppression_parse(struct arena *arena, const char *path, struct slice text,
                                     struct problems *problems);

bool suppression_covers(const struct suppression *list, struct change_id change,
                        source_pos commit_start);

static inline bool suppression_is_empty(const struct suppression *list)
{
    return list->count == 0 && list->through.transaction == 0 && list->below == 0;
}

/* Reads "4711.3", or "4711" as an ordinal of 0. */
bool change_id_parse(const char *text, struct change_id *change);

/* Reads "0/16B3748". */
bool source_pos_parse(const char *text, source_pos *position);

#endif

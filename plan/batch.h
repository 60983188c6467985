/*
 * A batch as it lies in shared memory between an importer and an SQL process: entries back to back,
 * in source order. An entry is one change on its way along one load.
 */
#ifndef PLAN_BATCH_H
#define PLAN_BATCH_H

#include <stdalign.h>

#include "queue/record.h"

/* One is being filled while the other is being imported. */
enum {
    BATCH_SLOTS = 2
};

struct batch_entry {
    txn_number transaction;
    wall_time_us committed_at;
    uint32_t ordinal; /* of the change in its transaction, from 1 */
    uint32_t load;
    enum record_kind kind;
    uint32_t length;
    char body[]; /* the record's; nothing for a purge, whose entries share an ordinal */
};

static inline size_t batch_entry_size(size_t body_length)
{
    const size_t alignment = alignof(struct batch_entry);

    return sizeof(struct batch_entry) + (body_length + alignment - 1) / alignment * alignment;
}

/* Every message about one change names it this way. Returns false. */
bool batch_blame(struct error *err, const char *source, const struct transaction *transaction,
                 uint32_t ordinal);

#endif

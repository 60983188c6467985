/* Finds where a queue ends, by the rules in block.h. For queue/ only. */
#ifndef QUEUE_RECOVERY_H
#define QUEUE_RECOVERY_H

#include "queue/files.h"

struct recovery {
    struct queue_files files;    /* also those that hold only half a transaction */
    struct queue_tip checkpoint; /* zero if the status file must be rebuilt */
    struct queue_tip boundary;   /* the last one */
    queue_pos synced;            /* the boundary's file is known to be on the disk up to here */
};

/* Changes no file. Fills the empty set. The caller frees that and the files, also on failure. */
bool recovery_scan(const struct queue_options *options, struct recovery *found,
                   struct table_set *tables, struct error *err);

/* Makes all up to the boundary durable. "file" is the boundary's, open for writing. */
bool recovery_harden(const struct queue_options *options, const struct recovery *found,
                     const struct file *file, struct error *err);

struct queue_extent recovery_extent(const struct queue_files *files,
                                    const struct queue_state *boundary);

#endif

/*
 * A swapping pair of files: entries go to PATH, and when that is full it becomes PATH.old, which
 * drops what was there before.
 *
 * Any number of processes may write, and none waits for another. An entry is never split or mixed
 * with another, but a file can pass its size by what is written while a swap is under way.
 */
#ifndef COMMON_SWAP_H
#define COMMON_SWAP_H

#include "common/bytes.h"

struct swap_pair {
    const char *path;
    uint64_t file_size;
};

/* Keeps nothing open between calls, so the files may be moved or removed at any time. */
bool swap_append(const struct swap_pair *pair, struct slice entry, struct error *err);

/* Appends the last bytes that were written to the pair. They may begin inside an entry. */
bool swap_read_tail(const char *path, size_t limit_bytes, struct buf *out, struct error *err);

#endif

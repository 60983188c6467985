/*
 * Reads valid blocks from one queue file at a time, many small ones to a system call. For queue/
 * only.
 *
 * Nothing at or beyond "limit" is ever read, so bytes that the writer may yet replace are never
 * remembered.
 */
#ifndef QUEUE_CURSOR_H
#define QUEUE_CURSOR_H

#include "queue/files.h"

/* Initialize with the options alone; release with cursor_free. */
struct cursor {
    const struct queue_options *options;
    struct file file;
    queue_pos file_start;
    queue_pos limit; /* the owner sets it */
    struct buf window;
    queue_pos window_start;
};

enum cursor_result {
    CURSOR_OK,
    CURSOR_END, /* the file has no byte there */
    CURSOR_INVALID,
    CURSOR_FAILED, /* only this one fills "err" */
};

/* Moves to a file and checks its head's header. */
bool cursor_open(struct cursor *cursor, queue_pos file_start, struct block *head,
                 struct error *err);
void cursor_free(struct cursor *cursor);

/* The whole block is put in "data", which is valid until the cursor is used again. */
enum cursor_result cursor_read(struct cursor *cursor, queue_pos start, struct block *block,
                               const char **data, struct error *err);

/* Like cursor_read, for a block that must be there: anything else is damage. */
bool cursor_require(struct cursor *cursor, queue_pos start, struct block *block, const char **data,
                    struct error *err);

/* Reads the header of the block that ends here. */
enum cursor_result cursor_step_back(struct cursor *cursor, queue_pos end, struct block *block,
                                    struct error *err);

/* Searches the rest of the file for a header that names a durable end beyond this position. */
bool cursor_was_durable(struct cursor *cursor, queue_pos position, bool *was, struct error *err);

/* Gives back the memory that a large block took. */
void cursor_trim(struct cursor *cursor);

#endif

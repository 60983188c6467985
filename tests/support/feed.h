/*
 * A made-up source for tests of the queue. A transaction's contents follow from its number and its
 * size alone, so whatever a reader finds can be checked.
 */
#ifndef TESTS_SUPPORT_FEED_H
#define TESTS_SUPPORT_FEED_H

#include "queue/reader.h"
#include "queue/writer.h"

enum {
    FEED_START = 50,              /* the source position at which the queue begins */
    FEED_ROW_BYTES = 1000,        /* of the one value in each row */
    FEED_ROWS_PER_BLOCK = 270,    /* a few more than fill a block */
    FEED_LAYOUT_TRANSACTIONS = 7, /* a table's definition changes this often */
};

/* Ends the test with the error's message unless the call succeeded. */
void feed_require(bool ok, const struct error *err);

/* Creates an empty queue in the directory. The options live until the test ends. */
const struct queue_options *feed_create(const char *directory, uint32_t files, uint64_t file_size);

struct queue_writer *feed_open(const struct queue_options *options);

source_pos feed_commit_end(txn_number number);

/* Begins the transaction and adds its rows, writing blocks as they fill. */
bool feed_begin(struct queue_writer *writer, txn_number number, size_t rows, struct error *err);

/* Adds, commits and syncs the next transactions one by one. All must succeed. */
void feed_transactions(struct queue_writer *writer, size_t count, size_t rows);

/* Reads and checks the next transaction, and counts its rows. Anything wrong ends the test. */
enum queue_read feed_check_next(struct queue_reader *reader, queue_pos end,
                                const struct table_set *tables, size_t *rows, struct error *err);

/* Checks all from the place to the extent's end. False if the queue reports an error. */
bool feed_check(const struct queue_options *options, struct queue_place place,
                const struct queue_extent *extent, struct error *err);

#endif

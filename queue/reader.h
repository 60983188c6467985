/*
 * Reads a queue's records in order.
 *
 * "end" is always a durable end that the writer has published, so a reader meets whole transactions
 * only. Damage and missing files are ERROR_OPERATOR, and the message says where.
 */
#ifndef QUEUE_READER_H
#define QUEUE_READER_H

#include "queue/queue.h"
#include "queue/record.h"

struct queue_reader;

enum queue_read {
    QUEUE_RECORD,
    QUEUE_DRY,
    QUEUE_FAILED,
};

/* Touches no file: seek before reading. The options must outlive the reader. */
struct queue_reader *queue_reader_new(const struct queue_options *options);
void queue_reader_free(struct queue_reader *reader); /* takes NULL */

/*
 * Goes to a place that a lane has stored. Its block may have been removed since, as long as every
 * later transaction is still there. Fails if the queue no longer reaches back that far, does not
 * reach that far yet, or has another transaction under that number.
 */
bool queue_reader_seek(struct queue_reader *reader, struct queue_place place, queue_pos end,
                       struct error *err);

/* Reads the beginning of the transaction behind a place, whose position does not matter. */
bool queue_reader_peek(struct queue_reader *reader, struct queue_place place, queue_pos end,
                       struct transaction *next, struct error *err);

/* The record is valid until the next call. */
enum queue_read queue_reader_next(struct queue_reader *reader, queue_pos end, struct record *record,
                                  struct error *err);

/*
 * The last boundary passed: inside a transaction, the one before it. Its block moves on over blocks
 * that hold no transaction, and equals "end" once the reader is dry.
 */
struct queue_place queue_reader_place(const struct queue_reader *reader);

/* All that the source committed up to here lies before that boundary. */
source_pos queue_reader_covered(const struct queue_reader *reader);

/* The start of the file that holds that boundary's block. Releasing it frees the older files. */
queue_pos queue_reader_file_start(const struct queue_reader *reader);

#endif

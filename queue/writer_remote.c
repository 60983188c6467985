/* A writer without files, whose records are carried to the queue's real writer. */
#include "queue/writer_private.h"

struct queue_writer *queue_writer_remote(const struct queue_extent *extent,
                                         struct table_set *tables)
{
    struct queue_writer *writer = NEW(struct queue_writer, 1);

    (void)buf_extend(&writer->records, BLOCK_HEADER_BYTES);
    writer->extent = *extent;
    writer->tables = *tables;
    *tables = (struct table_set){0};
    writer->committed = (struct queue_state){
        .last = extent->last,
        .last_commit = extent->last_commit,
        .last_committed_at = extent->last_committed_at,
        .position = extent->position,
        .history = extent->history,
    };
    return writer;
}

struct slice queue_writer_unshipped(const struct queue_writer *writer)
{
    return (struct slice){writer->records.data + BLOCK_HEADER_BYTES,
                          writer->records.length - BLOCK_HEADER_BYTES};
}

void queue_writer_shipped(struct queue_writer *writer)
{
    buf_clear(&writer->records, BLOCK_KEEP_BYTES);
    (void)buf_extend(&writer->records, BLOCK_HEADER_BYTES);
}

void queue_writer_acknowledge(struct queue_writer *writer, const struct queue_extent *extent)
{
    writer->extent = *extent;
}

struct queue_extent queue_writer_tip(const struct queue_writer *writer)
{
    const struct queue_state *committed = &writer->committed;

    return (struct queue_extent){
        .last = committed->last,
        .last_commit = committed->last_commit,
        .last_committed_at = committed->last_committed_at,
        .position = committed->position,
        .history = committed->history,
    };
}

bool queue_writer_in_transaction(const struct queue_writer *writer)
{
    return writer->in_transaction;
}

/*
 * Trace files: a sequence of blocks, each of which can be read with nothing else at hand.
 *
 *     0   "PTRC"
 *     4   u32  length of the body, at most TRACE_BLOCK_BYTES
 *     8   u64  XXH3 of the body
 *     16  body: u8 version (1), then at most TRACE_BLOCK_EVENTS events
 *
 * An event is its names (role, source, kind, unit, subject), and then its numbers: level, pid,
 * lane, beginning, duration, time waited, count. Times are in microseconds. The beginning is
 * relative to that of the event before, or to 1970, with its sign in the lowest bit. A number is
 * seven bits to a byte, lowest first, with the top bit set in all bytes but the last. A name is the
 * number of an earlier name of the block, or the next free number followed by the text and a NUL.
 *
 * Files are never synced. A reader skips what is not a sound block, and looks for the next "PTRC".
 */
#ifndef MONITOR_TRACE_FILE_H
#define MONITOR_TRACE_FILE_H

#include "common/bytes.h"
#include "common/clock.h"

enum {
    TRACE_BLOCK_EVENTS = 256,
    TRACE_BLOCK_BYTES = 128 * 1024,
};

/* No name is NULL, but any may be empty. */
struct trace_event {
    const char *role;
    const char *source;
    const char *kind;
    const char *unit;
    const char *subject;
    uint64_t level; /* an enum trace_level */
    uint64_t pid;
    uint64_t lane;
    wall_time_us began_at;
    uint64_t duration_us;
    uint64_t waited_us;
    uint64_t count;
};

/* Zero-initialize; pass "items" to free. */
struct trace_events {
    struct trace_event *items;
    size_t count;
};

/* Appends one block. */
void trace_file_encode(const struct trace_event *events, size_t count, struct buf *out);

struct trace_losses {
    size_t damaged_bytes;
    size_t foreign_blocks; /* sound, but of another version */
};

/* Appends the events of all sound blocks. Their names point into the file's bytes. */
struct trace_losses trace_file_decode(struct slice file, struct trace_events *events);

/* Sorts by time, and keeps one of each event that was read twice. */
void trace_events_merge(struct trace_events *events);

#endif

/* Shows on the board how far import is, and tells the receiver what it may reuse. */
#include "importer/import.h"

#include <sys/param.h>

struct standing {
    struct queue_place place;
    source_pos covered;
    queue_pos released;
    wall_time_us waiting_since;
    bool starved;
};

static wall_time_us oldest_unimported(const struct lane *lane)
{
    for (uint32_t i = lane->in_flight; i > 0; i--) {
        const struct flight *flight =
            &lane->flights[(lane->filling + BATCH_SLOTS - i) % BATCH_SLOTS];

        if (flight->committed_at != 0) {
            return flight->committed_at;
        }
    }
    if (lane->pending.committed_at != 0) {
        return lane->pending.committed_at;
    }
    return lane->dry && lane_is_empty(lane) ? 0 : lane->transaction.header.committed_at;
}

/* Transactions with nothing for this lane count as imported before its progress row says so. */
static struct standing standing_of(const struct lane *lane)
{
    struct queue_place cursor = queue_reader_place(lane->reader);
    bool caught_up = lane_is_empty(lane);
    bool settled = cursor.done == lane->durable.done;

    return (struct standing){
        .place = caught_up ? cursor : lane->committed,
        .covered = caught_up ? queue_reader_covered(lane->reader) : lane->covered,
        .released = settled ? cursor.block : lane->durable.block,
        .waiting_since = oldest_unimported(lane),
        .starved = lane->dry && lane->in_flight == 0 && (settled || lane->import->in_sync_group),
    };
}

/* 0 unless every lane has committed all that lies before the same hold. */
static source_pos hold_reached(const struct import *import)
{
    for (uint32_t i = 0; i < import->lane_count; i++) {
        if (import->lanes[i].held_at != import->lanes[0].held_at ||
            !lane_is_empty(&import->lanes[i])) {
            return 0;
        }
    }
    return import->lanes[0].held_at;
}

void progress_publish(const struct import *import)
{
    struct board_progress *board = &import->process->source->progress;
    struct standing all = {{TXN_UNLIMITED, 0, UINT64_MAX}, UINT64_MAX, UINT64_MAX, INT64_MAX, true};

    for (uint32_t i = 0; i < import->lane_count; i++) {
        struct standing one = standing_of(&import->lanes[i]);

        board->lanes[i].done = one.place.done;
        all.place.done = MIN(all.place.done, one.place.done);
        all.place.block = MIN(all.place.block, one.place.block);
        all.covered = MIN(all.covered, one.covered);
        all.released = MIN(all.released, one.released);
        all.waiting_since =
            MIN(all.waiting_since, one.waiting_since != 0 ? one.waiting_since : INT64_MAX);
        all.starved = all.starved && one.starved;
    }
    /* More input would free nothing. A sync group needs it anyway, to end its transaction. */
    if (import->run.kept < all.released) {
        all.released = import->run.kept;
        all.starved = all.starved && import->in_sync_group;
    }
    queue_pos starved_at = all.starved ? import->queue_end : 0;
    bool news = board->released != all.released || (all.starved && board->starved_at != starved_at);

    board->done = all.place.done;
    board->block = all.place.block;
    board->position = all.covered;
    board->waiting_since = all.waiting_since != INT64_MAX ? all.waiting_since : 0;
    board->released = all.released;
    board->starved_at = starved_at;
    board->held_at = hold_reached(import);
    board->awaits_sync_event = import->in_sync_group && all.starved;
    if (news) {
        bell_ring(import->process->queue_freed);
    }
}

void progress_count(const struct lane *lane, struct tally tally)
{
    struct board_progress *board = &lane->import->process->source->progress;

    board->changes += (uint64_t)(tally.changes - tally.skipped);
    board->skipped += (uint64_t)tally.skipped;
    board->transactions += (uint64_t)tally.transactions;
    board->commits++;
    board->lanes[lane->index].changes += (uint64_t)(tally.changes - tally.skipped);
    board->lanes[lane->index].commits++;
}

void progress_reset_counts(struct import *import, txn_number reached)
{
    struct board_progress *board = &import->process->source->progress;

    if (import->reset_counts_after == 0 || import->reset_counts_after > reached) {
        return;
    }
    import->reset_counts_after = 0;
    board->changes = 0;
    board->transactions = 0;
    board->commits = 0;
    for (uint32_t i = 0; i < import->lane_count; i++) {
        board->lanes[i].changes = 0;
        board->lanes[i].commits = 0;
    }
}

/* A lane's batches: filling them, sending them, and what follows from the answers. */
#include "importer/import.h"

#include <unistd.h>

enum {
    WEIGHT_PER_CHANGE = 128,
    WEIGHT_PER_COLUMN = 2 * sizeof(struct value),
};

static void seek(struct lane *lane, struct queue_place place)
{
    struct import *import = lane->import;
    struct error err;

    lane->inside = false;
    lane->dry = false;
    if (!queue_reader_seek(lane->reader, place, import->process->source->reception.end, &err)) {
        barrier_abort(import, &err);
    }
}

void lane_start_at(struct lane *lane, struct queue_place place)
{
    lane->committed = lane->durable = lane->sent = lane->settled = place;
    seek(lane, place);
}

bool lane_open(struct lane *lane, int run_fd, struct error *err)
{
    struct import *import = lane->import;
    struct queue_place place = import->run.places[lane->index];

    for (size_t i = 0; i < BATCH_SLOTS; i++) {
        if (!region_create(&lane->slots[i], import->batch_weight, err)) {
            return false;
        }
        channel_send_fd(lane->channel, (struct message){.kind = MESSAGE_SLOT}, lane->slots[i].fd);
    }
    channel_send_fd(lane->channel, (struct message){.kind = MESSAGE_RUN}, run_fd);
    lane->covered = place.position;
    lane->reader = queue_reader_new(&import->queue);
    lane_start_at(lane, place);
    return true;
}

void lane_close(struct lane *lane)
{
    for (size_t i = 0; i < BATCH_SLOTS && lane->slots[i].mapped > 0; i++) {
        region_close(&lane->slots[i]);
    }
    queue_reader_free(lane->reader);
    (void)close(lane->channel);
}

void lane_add(struct lane *lane, const struct plan_load *load, const struct record *record)
{
    struct open_transaction *transaction = &lane->transaction;
    struct region *slot = &lane->slots[lane->filling];
    size_t body_length = record->kind == RECORD_PURGE ? 0 : record->body.length;
    size_t size = batch_entry_size(body_length);
    struct error err;

    if (lane->length + size > slot->mapped && !region_resize(slot, lane->length + size, &err)) {
        barrier_abort(lane->import, &err);
        return;
    }
    struct batch_entry *entry = (struct batch_entry *)(slot->bytes + lane->length);

    *entry = (struct batch_entry){.transaction = transaction->header.number,
                                  .committed_at = transaction->header.committed_at,
                                  .ordinal = transaction->ordinal,
                                  .load = load->index,
                                  .kind = record->kind,
                                  .length = (uint32_t)body_length};
    memcpy(entry->body, record->body.data, body_length);
    lane->length += size;
    lane->weight += size + WEIGHT_PER_CHANGE + load->source->column_count * WEIGHT_PER_COLUMN;
    transaction->changes++;
}

void lane_send(struct lane *lane, enum batch_end end)
{
    bool commits = end != BATCH_CONTINUED;
    struct pending_commit *pending = &lane->pending;
    struct batch_header batch = {.slot = lane->filling,
                                 .length = lane->length,
                                 .end = end,
                                 .all_lanes = lane->duty == DUTY_ALL,
                                 .from = lane->sent,
                                 .to = commits ? queue_reader_place(lane->reader) : lane->sent};

    channel_send(lane->channel, (struct message){.kind = MESSAGE_BATCH, .batch = batch});
    lane->flights[lane->filling] = (struct flight){
        end, batch.to, queue_reader_covered(lane->reader), pending->tally, pending->committed_at};
    lane->filling = (lane->filling + 1) % BATCH_SLOTS;
    lane->in_flight++;
    lane->length = 0;
    lane->weight = 0;
    lane->sent = batch.to;
    lane->transaction.partly_sent = lane->transaction.changes > 0;
    lane->transaction.length_before = 0;
    lane->transaction.weight_before = 0;
    *pending = commits ? (struct pending_commit){0} : *pending;
    pending->begun = !commits;
    if (commits && lane->duty == DUTY_ALL) {
        lane->duty = DUTY_ALL_SENT;
    }
}

static void take_answer(struct lane *lane)
{
    uint32_t slot = (lane->filling + BATCH_SLOTS - lane->in_flight) % BATCH_SLOTS;
    const struct flight *flight = &lane->flights[slot];
    size_t usual_size = lane->import->batch_weight;
    struct error err;

    lane->in_flight--;
    if (lane->slots[slot].mapped > usual_size &&
        !region_resize(&lane->slots[slot], usual_size, &err)) {
        barrier_abort(lane->import, &err);
    }
    if (flight->end == BATCH_CONTINUED) {
        return;
    }
    lane->committed = flight->to;
    lane->covered = flight->covered;
    if (flight->end == BATCH_COMMIT_DURABLY) {
        lane->durable = flight->to;
    }
    progress_count(lane, flight->tally);
    if (lane->duty == DUTY_ALL_SENT && lane->in_flight == 0) {
        barrier_rejoin(lane);
    }
}

/* A batch in flight may yet commit, so where to go back to is known only with the answer. */
static void begin_rewind(struct lane *lane)
{
    if (!lane->rewinding) {
        lane->rewinding = true;
        channel_send(lane->channel, (struct message){.kind = MESSAGE_ROLLBACK});
    }
}

static void end_rewind(struct lane *lane)
{
    lane->rewinding = false;
    lane->in_flight = 0;
    lane->length = 0;
    lane->weight = 0;
    lane->pending = (struct pending_commit){0};
    lane->sent = lane->committed;
    lane->settled = lane->durable;
    lane->settle_at_ms = lane->durable.done < lane->committed.done ? lane->import->now_ms : 0;
    if (lane->duty == DUTY_ALL_SENT) {
        lane->duty = DUTY_ALL;
    }
    seek(lane, lane->committed);
}

void lane_hear(struct lane *lane, const struct message *message, const struct error *err)
{
    if (message->kind == MESSAGE_DONE) {
        take_answer(lane);
    } else if (message->kind == MESSAGE_ROLLED_BACK) {
        end_rewind(lane);
    } else if (message->failed_in == 0 || lane->import->in_sync_group) {
        barrier_abort(lane->import, err);
    } else {
        barrier_fail(lane->import, message->failed_in, err);
        begin_rewind(lane);
    }
}

void lane_retreat(struct lane *lane)
{
    if (lane->transaction.partly_sent && !lane->import->in_sync_group) {
        begin_rewind(lane);
        return;
    }
    lane->length = lane->transaction.length_before;
    lane->weight = lane->transaction.weight_before;
    seek(lane, queue_reader_place(lane->reader));
}

bool lane_is_empty(const struct lane *lane)
{
    return lane->length == 0 && lane->in_flight == 0 && !lane->pending.begun && !lane->rewinding;
}

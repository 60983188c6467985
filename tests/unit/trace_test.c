/* The trace's ring, its files, and its summary. */
#include <pthread.h>
#include <stdlib.h>

#include "monitor/trace_summary.h"
#include "tests/support/test.h"

enum {
    PRODUCERS = 4,
    RECORDS_EACH = 20000,
};

static struct trace_ring *new_ring(enum trace_level level)
{
    static struct trace_ring ring;

    memset(&ring, 0, sizeof(ring));
    ring.level = level;
    ring.head = ring.tail = UINT32_MAX - 100;
    trace_open(&ring, ROLE_SQLPROC, 0, 3);
    return &ring;
}

static void a_full_ring_drops_and_counts(void)
{
    struct trace_ring *ring = new_ring(TRACE_LEVEL_BATCH);
    struct trace_record record;

    for (uint64_t i = 0; i < TRACE_RING_SLOTS + 7; i++) {
        trace_instant(TRACE_SEND, "lane", i);
    }
    ASSERT_INT(ring->dropped, 7);
    for (uint64_t i = 0; i < TRACE_RING_SLOTS; i++) {
        REQUIRE(trace_ring_take(ring, &record) && record.count == i && record.lane == 3);
    }
    CU_ASSERT_FALSE(trace_ring_take(ring, &record));
}

static void a_record_left_unfinished_is_never_taken(void)
{
    struct trace_ring *ring = new_ring(TRACE_LEVEL_BATCH);
    struct trace_record record;

    ring->slots[ring->head++ % TRACE_RING_SLOTS].record.count = 1;
    trace_instant(TRACE_SEND, "", 2);
    CU_ASSERT_FALSE(trace_ring_take(ring, &record));
    trace_ring_skip(ring);
    REQUIRE(trace_ring_take(ring, &record));
    ASSERT_INT(record.count, 2);
    ASSERT_INT(ring->dropped, 1);
}

static void *produce(void *unused)
{
    for (int i = 0; i < RECORDS_EACH; i++) {
        trace_instant(TRACE_SEND, "", 1);
    }
    return unused;
}

static void every_record_is_taken_or_counted(void)
{
    struct trace_ring *ring = new_ring(TRACE_LEVEL_BATCH);
    pthread_t threads[PRODUCERS];
    struct trace_record record;
    uint64_t taken = 0;

    for (size_t i = 0; i < PRODUCERS; i++) {
        REQUIRE(pthread_create(&threads[i], NULL, produce, NULL) == 0);
    }
    for (size_t i = 0; i < PRODUCERS; i++) {
        while (trace_ring_take(ring, &record)) {
            taken += record.count;
        }
        pthread_join(threads[i], NULL);
    }
    while (trace_ring_take(ring, &record)) {
        taken += record.count;
    }
    ASSERT_INT(taken + ring->dropped, PRODUCERS * RECORDS_EACH);
}

static void waiting_is_recorded_only_with_work(void)
{
    struct trace_ring *ring = new_ring(TRACE_LEVEL_BATCH);

    trace_accrue(TRACE_QUEUE_WAIT, trace_begin());
    trace_accrue(TRACE_QUEUE_WAIT, trace_begin());
    trace_span(TRACE_TABLE_WAIT, trace_begin(), "only in detail", 0);
    ASSERT_INT(ring->head - ring->tail, 0);
    trace_instant(TRACE_SEND, "", 0);
    ASSERT_INT(ring->head - ring->tail, 2);

    ring = new_ring(TRACE_LEVEL_OFF);
    trace_instant(TRACE_SEND, "", 0);
    ASSERT_INT(ring->head - ring->tail, 0);
}

static struct trace_event event(const char *kind, const char *subject, uint64_t duration_us,
                                uint64_t waited_us, uint64_t count)
{
    static wall_time_us time = INT64_C(1798881247000000);

    return (struct trace_event){"sqlproc", "main", kind,   "rows",      subject,   1,
                                41,        2,      time--, duration_us, waited_us, count};
}

static size_t count_events(const char *data, size_t length, size_t *damaged_bytes)
{
    struct trace_events events = {0};

    *damaged_bytes = trace_file_decode((struct slice){data, length}, &events).damaged_bytes;
    free(events.items);
    return events.count;
}

static void events_come_back_sorted_and_once(void)
{
    struct trace_event two[2] = {event("table", "a", 300, 200, UINT64_MAX)};
    struct trace_events events = {0};
    struct buf file = {0};

    two[1] = event("batch", "", 0, 0, 0);
    trace_file_encode(two, 2, &file);
    trace_file_encode(two, 2, &file);
    ASSERT_INT(trace_file_decode(buf_slice(&file), &events).damaged_bytes, 0);
    trace_events_merge(&events);
    REQUIRE(events.count == 2);
    ASSERT_TEXT(events.items[0].kind, "batch");
    ASSERT_TEXT(events.items[1].subject, "a");
    ASSERT_INT(events.items[1].began_at, two[0].began_at);
    ASSERT_INT(events.items[1].waited_us, 200);
    CU_ASSERT(events.items[1].count == UINT64_MAX);
    free(events.items);
    buf_free(&file);
}

static void damage_costs_only_its_block(void)
{
    struct trace_event one = event("table", "PTRC", 3, 2, 1);
    struct buf file = {0};
    size_t damaged = 0;

    for (int i = 0; i < 3; i++) {
        trace_file_encode(&one, 1, &file);
    }
    size_t block = file.length / 3;

    for (size_t at = 0; at < file.length; at++) {
        REQUIRE(count_events(file.data, at, &damaged) == at / block && damaged == at % block);
        file.data[at] ^= 0x10;
        REQUIRE(count_events(file.data, file.length, &damaged) == 2 && damaged == block);
        file.data[at] ^= 0x10;
    }
    buf_free(&file);
}

static void the_summary_finds_the_slow_stage_and_table(void)
{
    struct trace_event list[] = {
        event("lane_wait", "", 900, 0, 0),  event("queue_wait", "", 50, 0, 0),
        event("fill", "", 50, 0, 0),        event("batch", "", 900, 800, 1),
        event("table", "few", 10, 0, 1),    event("table", "many", 10, 0, 3),
        event("fall_back", "few", 0, 0, 1), event("from the future", "", 1, 0, 0),
    };
    struct trace_events events = {list, COUNT_OF(list)};
    const struct source_summary *source = trace_summarize(&events, fixture_arena()).sources;

    REQUIRE(source != NULL && source->table_count == 2);
    ASSERT_INT(source->slowest, STAGE_TARGET);
    ASSERT_INT(source->stages_us[STAGE_SQLPROC], 100);
    ASSERT_TEXT(source->tables[0].name, "many");
    ASSERT_INT(source->tables[0].duration_us, 610);
    ASSERT_INT(source->tables[1].fall_backs, 1);

    list[0] = event("queue_wait", "", 5000, 0, 0);
    list[1] = event("sync", "", 4000, 0, 0);
    ASSERT_INT(trace_summarize(&events, fixture_arena()).sources->slowest, STAGE_QUEUE);
}

TEST_SUITE(TEST(a_full_ring_drops_and_counts), TEST(a_record_left_unfinished_is_never_taken),
           TEST(every_record_is_taken_or_counted), TEST(waiting_is_recorded_only_with_work),
           TEST(events_come_back_sorted_and_once), TEST(damage_costs_only_its_block),
           TEST(the_summary_finds_the_slow_stage_and_table))

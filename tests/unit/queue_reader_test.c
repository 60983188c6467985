#include "queue/files.h"
#include "tests/support/feed.h"
#include "tests/support/simdisk.h"
#include "tests/support/test.h"

static const struct queue_options *options;
static struct queue_writer *writer;
static struct queue_reader *reader;
static const struct queue_extent *extent;
static struct error err;

static void finish(void *unused, bool failed)
{
    (void)unused;
    (void)failed;
    queue_reader_free(reader);
    queue_writer_close(writer);
}

static void start(uint64_t file_size)
{
    simdisk_mount(1);
    options = feed_create("queue", 2, file_size);
    writer = feed_open(options);
    extent = queue_writer_extent(writer);
    reader = queue_reader_new(options);
    fixture_defer(finish, NULL);
    REQUIRE(queue_reader_seek(reader, (struct queue_place){0}, extent->end, &err));
}

static enum queue_read read_transaction(void)
{
    size_t rows = 0;

    return feed_check_next(reader, extent->end, queue_writer_tables(writer), &rows, &err);
}

static struct queue_place place_after(txn_number done, queue_pos block)
{
    return (struct queue_place){done, feed_commit_end(done), block};
}

/* Several transactions to a block, and some that span blocks and files. */
static void feed_mixture(txn_number count)
{
    for (txn_number number = 1; number <= count; number++) {
        REQUIRE(feed_begin(writer, number, number % 5 == 0 ? FEED_ROWS_PER_BLOCK : 1, &err));
        queue_writer_commit(writer, feed_commit_end(number));
        REQUIRE(number % 3 != 0 || queue_writer_sync(writer, &err));
    }
    REQUIRE(queue_writer_sync(writer, &err));
}

static void follows_the_writer(void)
{
    start(3000);
    ASSERT_INT(queue_reader_covered(reader), FEED_START);
    for (txn_number number = 1; number <= 10; number++) {
        ASSERT_INT(read_transaction(), QUEUE_DRY);
        ASSERT_INT(queue_reader_place(reader).block, extent->end);
        ASSERT_INT(queue_reader_covered(reader), extent->position);
        REQUIRE(queue_writer_release(writer, queue_reader_file_start(reader), &err));
        CU_ASSERT(!queue_writer_full(writer));

        feed_transactions(writer, 1, 2);
        queue_writer_advance(writer, feed_commit_end(number) + 1, 1);
        REQUIRE(queue_writer_sync(writer, &err));
        ASSERT_INT(read_transaction(), QUEUE_RECORD);
        ASSERT_INT(queue_reader_covered(reader), feed_commit_end(number));
    }
    ASSERT_INT(extent->files, 2);
}

static void does_not_remember_bytes_beyond_the_end(void)
{
    start(1 << 20);
    feed_transactions(writer, 1, 1);
    REQUIRE(feed_begin(writer, 99, FEED_ROWS_PER_BLOCK, &err));
    ASSERT_INT(read_transaction(), QUEUE_RECORD);
    REQUIRE(queue_writer_abandon(writer, &err));
    feed_transactions(writer, 1, 1);
    ASSERT_INT(read_transaction(), QUEUE_RECORD);
}

static void reads_many_small_blocks_at_once(void)
{
    start(1 << 20);
    feed_transactions(writer, 500, 0);
    (void)simdisk_take_counts();
    while (read_transaction() == QUEUE_RECORD) {
    }
    ASSERT_INT(queue_reader_place(reader).done, 500);
    CU_ASSERT(simdisk_take_counts().reads <= 5);
}

static void resumes_from_every_place_it_has_shown(void)
{
    struct record record;
    struct queue_place last = {0};

    start(3000);
    feed_mixture(16);
    while (queue_reader_next(reader, extent->end, &record, &err) == QUEUE_RECORD) {
        struct queue_place place = queue_reader_place(reader);

        ASSERT_INT(place.done, last.done + (record.kind == RECORD_COMMIT));
        CU_ASSERT(queue_reader_file_start(reader) <= place.block);
        if (place.done != last.done || place.block != last.block) {
            feed_require(feed_check(options, place, extent, &err), &err);
        }
        last = place;
    }
    ASSERT_INT(last.done, 16);
}

static void a_wrong_block_only_costs_time(void)
{
    start(3000);
    feed_mixture(7);
    for (txn_number done = 0; done <= 7; done++) {
        const queue_pos blocks[] = {0, 1, 777, extent->end - 1, extent->end, UINT64_MAX};

        for (size_t i = 0; i < COUNT_OF(blocks); i++) {
            feed_require(feed_check(options, place_after(done, blocks[i]), extent, &err), &err);
        }
    }
}

static void refuses_a_place_that_is_gone(void)
{
    start(1000);
    feed_transactions(writer, 5, 1);
    REQUIRE(queue_writer_release(writer, extent->end, &err));
    feed_require(feed_check(options, place_after(3, 0), extent, &err), &err);
    CU_ASSERT(!queue_reader_seek(reader, place_after(2, 0), extent->end, &err));
    ASSERT_INT(err.kind, ERROR_OPERATOR);
    ASSERT_CONTAINS(err.message, "needs transaction 3, but the queue no longer reaches back");
}

static void refuses_a_place_of_another_queue(void)
{
    start(1000);
    feed_transactions(writer, 2, 1);
    CU_ASSERT(!queue_reader_seek(reader, place_after(3, extent->end), extent->end, &err));
    ASSERT_CONTAINS(err.message, "ends with transaction 2");
    CU_ASSERT(
        !queue_reader_seek(reader, (struct queue_place){2, 1, extent->end}, extent->end, &err));
    ASSERT_CONTAINS(err.message, "but at 0/1 on the target");
    ASSERT_INT(err.kind, ERROR_OPERATOR);
}

static void names_a_file_that_vanishes(void)
{
    start(1000);
    feed_transactions(writer, 1, 1);
    struct queue_path second = queue_file_path(options, extent->end);

    feed_transactions(writer, 2, 1);
    REQUIRE(file_remove(second.text, &err));
    ASSERT_INT(read_transaction(), QUEUE_RECORD);
    ASSERT_INT(read_transaction(), QUEUE_FAILED);
    ASSERT_CONTAINS(err.message, fixture_printf("\"%s\" is missing", second.text));
}

TEST_SUITE(TEST(follows_the_writer), TEST(does_not_remember_bytes_beyond_the_end),
           TEST(reads_many_small_blocks_at_once), TEST(resumes_from_every_place_it_has_shown),
           TEST(a_wrong_block_only_costs_time), TEST(refuses_a_place_that_is_gone),
           TEST(refuses_a_place_of_another_queue), TEST(names_a_file_that_vanishes))

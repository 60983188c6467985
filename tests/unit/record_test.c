#include "queue/record.h"
#include "tests/support/test.h"

enum {
    COLUMNS = 4
};

static const struct value old_row[COLUMNS] = {
    {"1", 1}, {"large", 5}, {NULL, VALUE_ABSENT}, {NULL, VALUE_NULL}};
static const struct value new_row[COLUMNS] = {
    {"", 0}, {NULL, VALUE_ABSENT}, {NULL, VALUE_ABSENT}, {"x", 1}};
static const struct value merged_row[COLUMNS] = {
    {"", 0}, {"large", 5}, {NULL, VALUE_ABSENT}, {"x", 1}};

static bool rows_equal(const struct value *a, const struct value *b)
{
    for (size_t i = 0; a != NULL && b != NULL && i < COLUMNS; i++) {
        if (!value_equal(a[i], b[i])) {
            return false;
        }
    }
    return (a == NULL) == (b == NULL);
}

static struct record only_record(const struct buf *buf)
{
    struct scan scan = scan_of(buf_slice(buf));
    struct record record;

    REQUIRE(record_next(&scan, &record) && scan_complete(&scan));
    return record;
}

static void changes_come_back_as_written(void)
{
    static const struct {
        struct change written;
        const struct value *new_row;
    } cases[] = {
        {{.kind = RECORD_INSERT, .old_row = NULL, .new_row = new_row}, new_row},
        {{.kind = RECORD_UPDATE, .old_row = NULL, .new_row = new_row}, new_row},
        {{.kind = RECORD_UPDATE, .old_row = old_row, .new_row = new_row}, merged_row},
        {{.kind = RECORD_DELETE, .old_row = old_row, .new_row = NULL}, NULL},
    };

    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        struct value values[2 * (COLUMNS + 1)];
        struct buf buf = {0};
        struct change change;

        record_add_change(&buf, 7, COLUMNS, &cases[i].written);
        struct record record = only_record(&buf);

        ASSERT_INT(record_table(&record, 0), 7);
        REQUIRE(record_change(&record, COLUMNS, values, &change));
        ASSERT_INT(change.kind, cases[i].written.kind);
        CU_ASSERT(rows_equal(change.old_row, cases[i].written.old_row));
        CU_ASSERT(rows_equal(change.new_row, cases[i].new_row));
        CU_ASSERT(!record_change(&record, COLUMNS - 1, values, &change));
        CU_ASSERT(!record_change(&record, COLUMNS + 1, values, &change));
        buf_free(&buf);
    }
}

static void begin_and_commit_come_back_as_written(void)
{
    struct buf buf = {0};

    record_add_begin(&buf, &(struct transaction){1, UINT64_MAX, -3});
    struct record record = only_record(&buf);

    ASSERT_INT(record_begin(&record).number, 1);
    CU_ASSERT(record_begin(&record).commit_start == UINT64_MAX);
    ASSERT_INT(record_begin(&record).committed_at, -3);

    buf.length = 0;
    record_add_commit(&buf, 9);
    record = only_record(&buf);
    ASSERT_INT(record_commit(&record), 9);
    buf_free(&buf);
}

#define BYTES(text) ((struct slice){text, sizeof(text) - 1})

static void purges_and_events_are_read(void)
{
    struct scan scan = scan_of(BYTES("P\0\0\0\10\0\0\0\1\0\0\0\2E\0\0\0\1\377"));
    struct record record;
    struct change change;

    REQUIRE(record_next(&scan, &record));
    ASSERT_INT(record_table_count(&record), 2);
    ASSERT_INT(record_table(&record, 1), 2);
    CU_ASSERT(record_change(&record, 0, (struct value[1]){0}, &change));
    REQUIRE(record_next(&scan, &record));
    ASSERT_INT(record_event(&record), 255);
    CU_ASSERT(!record_next(&scan, &record) && !scan.failed);
}

static void malformed_records_are_refused(void)
{
    const struct slice frames[] = {
        BYTES("E\0\0"),     BYTES("E\0\0\0\1"),     BYTES("?\0\0\0\0"),    BYTES("B\0\0\0\1x"),
        BYTES("P\0\0\0\0"), BYTES("U\0\0\0\4wxyz"), BYTES("I\0\0\0\3xyz"), BYTES("C\0\0\0\1x"),
    };
    const struct record rows[] = {
        {RECORD_INSERT, BYTES("\0\0\0\1\377\377\377\375")},
        {RECORD_INSERT, BYTES("\0\0\0\1\0\0\0\2x")},
        {RECORD_UPDATE, BYTES("\0\0\0\1\2\0\0\0\0\0\0\0\0")},
        {RECORD_TABLE, BYTES("\0\0\0\1\0\0\0\0")},
    };

    for (size_t i = 0; i < COUNT_OF(frames); i++) {
        struct scan scan = scan_of(frames[i]);

        CU_ASSERT(!record_next(&scan, &(struct record){0}) && scan.failed);
    }
    for (size_t i = 0; i < COUNT_OF(rows); i++) {
        CU_ASSERT(!record_change(&rows[i], 1, (struct value[2]){0}, &(struct change){0}));
    }
}

TEST_SUITE(TEST(changes_come_back_as_written), TEST(begin_and_commit_come_back_as_written),
           TEST(purges_and_events_are_read), TEST(malformed_records_are_refused))

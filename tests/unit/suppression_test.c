/* The import suppression list. */
#include "defs/suppression.h"
#include "tests/support/test.h"

static struct suppression parse(const char *text)
{
    struct problems problems = {0};
    struct suppression list =
        suppression_parse(fixture_arena(), "main.skip", slice_of(text), &problems);

    ASSERT_INT(problems.count, 0);
    problems_free(&problems);
    return list;
}

static bool covers(const struct suppression *list, txn_number transaction, uint32_t ordinal)
{
    return suppression_covers(list, (struct change_id){transaction, ordinal}, 0x500);
}

static void names_changes_and_transactions(void)
{
    struct suppression list = parse(
        "\xEF\xBB\xBF# why\r\n\r\nCHANGE 90.3 -- a duplicate\r\n\tTransaction  12 ; all\n7.1\n8");

    CU_ASSERT(covers(&list, 90, 3) && covers(&list, 12, 77) && covers(&list, 7, 1) &&
              covers(&list, 8, 2));
    CU_ASSERT(!covers(&list, 90, 2) && !covers(&list, 11, 1) && !covers(&list, 7, 2));
}

static void names_everything_up_to_a_place(void)
{
    struct suppression change = parse("through 9.2\nthrough 3");
    struct suppression transaction = parse("through 9");
    struct suppression before = parse("through 0/500");
    struct suppression after = parse("through 0/501");
    struct suppression empty = parse("# nothing\n");

    CU_ASSERT(covers(&change, 8, 50) && covers(&change, 9, 2) && !covers(&change, 9, 3));
    CU_ASSERT(covers(&transaction, 9, 3) && !covers(&transaction, 10, 1));
    CU_ASSERT(!covers(&before, 1, 1) && covers(&after, 1, 1));
    CU_ASSERT(suppression_is_empty(&empty) && !covers(&empty, 1, 1));
}

static void bad_lines_are_located(void)
{
    static const char *const lines[] = {
        "change 12",
        "transaction 12.1",
        "12.0",
        "0",
        "-1",
        "1.2.3",
        "through",
        "through 0x1/2",
        "skip 1.1",
        "1.1 # why\r1.2",
        "change 1.1 1.2",
        "99999999999999999999999.1",
        "1.4294967296",
    };

    for (size_t i = 0; i < COUNT_OF(lines); i++) {
        struct problems problems = {0};

        (void)suppression_parse(fixture_arena(), "main.skip",
                                slice_of(fixture_printf("1.1\n\n%s\n", lines[i])), &problems);
        REQUIRE(problems.count == 1);
        ASSERT_CONTAINS(problems.items[0].message, "main.skip:3: ");
        problems_free(&problems);
    }
}

TEST_SUITE(TEST(names_changes_and_transactions), TEST(names_everything_up_to_a_place),
           TEST(bad_lines_are_located))

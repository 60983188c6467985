/*
 * What every test program includes. A program ends with its list of tests:
 *
 *     TEST_SUITE(TEST(empty_input_is_refused), TEST(round_trip))
 *
 * Arguments, if there are any, pick the tests whose names contain one of them.
 */
#ifndef TESTS_SUPPORT_TEST_H
#define TESTS_SUPPORT_TEST_H

#include <CUnit/CUnit.h>

#include "tests/support/fixture.h"
#include "tests/support/rng.h"
#include "tests/support/scratch.h"

struct test {
    const char *name;
    void (*run)(void);
    const char *files;
};

/* Ends with an entry that has no name. */
extern const struct test test_suite[];

/* clang-format off */
#define TEST(function) {#function, function, NULL}
#define TEST_EACH_FILE(function, pattern) {#function, function, pattern}
#define TEST_SUITE(...) const struct test test_suite[] = {__VA_ARGS__, {NULL, NULL, NULL}};
/* clang-format on */

/* TEST_EACH_FILE makes one test for each path that matches. This is the running test's path. */
const char *test_file(void);

/* Unlike CUnit's own, these show the values when they fail. A NULL text always fails. */
#define ASSERT_INT(actual, expected) \
    test_assert_int((long long)(actual), (long long)(expected), #actual, __FILE__, __LINE__)
#define ASSERT_TEXT(actual, expected) test_assert_text(actual, expected, true, __FILE__, __LINE__)
#define ASSERT_CONTAINS(actual, part) test_assert_text(actual, part, false, __FILE__, __LINE__)

/* Ends the test if the condition is false, in a way that static analyzers can follow. */
#define REQUIRE(condition) \
    ((condition) ? (void)0 : fixture_fail("%s:%d: %s", __FILE__, __LINE__, #condition))

void test_assert_int(long long actual, long long expected, const char *expression, const char *file,
                     unsigned line);
void test_assert_text(const char *actual, const char *expected, bool whole, const char *file,
                      unsigned line);

#endif

/* The main function of every test program. */
#include "tests/support/test.h"

#include <glob.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>

static void record_failure(const char *message, const char *file, unsigned line, bool fatal)
{
    CU_assertImplementation(CU_FALSE, line, message, file, "", fatal);
}

static void end_test(const char *message)
{
    record_failure(message, "", 0, true);
}

void test_assert_int(long long actual, long long expected, const char *expression, const char *file,
                     unsigned line)
{
    if (actual != expected) {
        record_failure(fixture_printf("%s is %lld, not %lld", expression, actual, expected), file,
                       line, false);
    }
}

void test_assert_text(const char *actual, const char *expected, bool whole, const char *file,
                      unsigned line)
{
    if (actual == NULL) {
        record_failure(fixture_printf("got NULL, expected \"%s\"", expected), file, line, false);
    } else if (whole ? strcmp(actual, expected) != 0 : strstr(actual, expected) == NULL) {
        record_failure(fixture_printf("got \"%s\", expected %s\"%s\"", actual,
                                      whole ? "" : "it to contain ", expected),
                       file, line, false);
    }
}

static void report_test(CU_pTest test, CU_pSuite suite, CU_pFailureRecord failures)
{
    (void)suite;
    printf("%s %s\n", failures == NULL ? "ok  " : "FAIL", test->pName);
    for (const CU_FailureRecord *failure = failures; failure != NULL; failure = failure->pNext) {
        if (failure->uiLineNumber > 0) {
            printf("  %s:%u:", failure->strFileName, failure->uiLineNumber);
        }
        printf("  %s\n", failure->strCondition);
    }
    fixture_end(failures != NULL);
}

static bool is_picked(const char *name, char *const *patterns)
{
    for (char *const *pattern = patterns; *pattern != NULL; pattern++) {
        if (strstr(name, *pattern) != NULL) {
            return true;
        }
    }
    return patterns[0] == NULL;
}

static void add_test(CU_pSuite suite, const char *name, void (*run)(void), char *const *patterns)
{
    if (is_picked(name, patterns) && CU_add_test(suite, name, run) == NULL) {
        fixture_fail("could not add test %s: %s", name, CU_get_error_msg());
    }
}

static void add_test_per_file(CU_pSuite suite, const struct test *test, char *const *patterns)
{
    glob_t files;

    if (glob(test->files, 0, NULL, &files) != 0) {
        fixture_fail("no file matches %s", test->files);
    }
    for (size_t i = 0; i < files.gl_pathc; i++) {
        add_test(suite, fixture_printf("%s %s", test->name, files.gl_pathv[i]), test->run,
                 patterns);
    }
    globfree(&files);
}

const char *test_file(void)
{
    const char *name = CU_get_current_test()->pName;

    return name + strcspn(name, " ") + 1;
}

int main(int argc, char **argv)
{
    (void)argc;
    (void)setvbuf(stdout, NULL, _IOLBF, 0);
    (void)signal(SIGPIPE, SIG_IGN);
    if (CU_initialize_registry() != CUE_SUCCESS) {
        return EXIT_FAILURE;
    }
    CU_pSuite suite = CU_add_suite(argv[0], NULL, NULL);

    for (const struct test *test = test_suite; test->name != NULL; test++) {
        if (test->files != NULL) {
            add_test_per_file(suite, test, argv + 1);
        } else {
            add_test(suite, test->name, test->run, argv + 1);
        }
    }
    fixture_on_failure(end_test);
    CU_set_test_complete_handler(report_test);
    CU_run_all_tests();

    /* CUnit's own result is "success" whatever the assertions found. */
    bool ran = CU_get_number_of_tests_run() > 0;
    bool passed = ran && CU_get_number_of_failure_records() == 0;

    if (!ran) {
        puts("FAIL no test ran");
    }
    CU_cleanup_registry();
    return passed ? EXIT_SUCCESS : EXIT_FAILURE;
}

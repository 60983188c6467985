/*
 * The lifetime of one test, and how the helpers in this folder fail.
 *
 * A helper never returns an error: it calls fixture_fail. Whatever it returns lives until the test
 * ends. Nothing here needs CUnit; a program with a main of its own calls fixture_end itself.
 */
#ifndef TESTS_SUPPORT_FIXTURE_H
#define TESTS_SUPPORT_FIXTURE_H

#include <stdarg.h>
#include <stdint.h>

#include "common/memory.h"

/* Ends the running test as failed, or the program if it is not a CUnit one. */
_Noreturn void fixture_fail(const char *format, ...) PRINTF_LIKE(1);

/* The handler must not return. */
void fixture_on_failure(void (*handler)(const char *message));

/* Memory and text that are released when the test ends. */
struct arena *fixture_arena(void) NEVER_NULL;
char *fixture_printf(const char *format, ...) PRINTF_LIKE(1) NEVER_NULL;
char *fixture_vprintf(const char *format, va_list arguments)
    __attribute__((format(printf, 1, 0))) NEVER_NULL;

/* Has a function called when the test ends, the last one registered first. */
void fixture_defer(void (*clean_up)(void *object, bool failed), void *object);
void fixture_end(bool failed);

/* An environment variable, or the fallback if it is unset or empty. */
const char *fixture_setting(const char *name, const char *fallback);

/* Evaluates the condition until it holds. Like every wait, fails after $PATIENCE seconds (60). */
#define WAIT_UNTIL(condition)                            \
    for (struct patience patience_ = {0}; !(condition);) \
    fixture_be_patient(&patience_, __FILE__ ": " #condition)

struct patience {
    int64_t since_ms;
};

void fixture_be_patient(struct patience *patience, const char *awaited);

#endif

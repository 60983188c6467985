#include "tests/support/fixture.h"

#include <stdlib.h>

#include "common/clock.h"

enum {
    LONGEST_PAUSE_MS = 100
};

struct deferred {
    void (*clean_up)(void *object, bool failed);
    void *object;
    struct deferred *next;
};

static struct arena arena;
static struct deferred *deferred;
static void (*failure_handler)(const char *message);
static bool ending;

void fixture_fail(const char *format, ...)
{
    va_list arguments;

    va_start(arguments, format);
    const char *message = fixture_vprintf(format, arguments);
    va_end(arguments);

    /* Between tests there is no test for the handler to jump out of. */
    if (failure_handler != NULL && !ending) {
        failure_handler(message);
    }
    (void)fprintf(stderr, "error: %s\n", message);
    fixture_end(true);
    exit(EXIT_FAILURE);
}

void fixture_on_failure(void (*handler)(const char *message))
{
    failure_handler = handler;
}

struct arena *fixture_arena(void)
{
    return &arena;
}

char *fixture_vprintf(const char *format, va_list arguments)
{
    char *text = NULL;

    if (vasprintf(&text, format, arguments) < 0) {
        abort();
    }
    char *copy = arena_text(&arena, text);

    free(text);
    return copy;
}

char *fixture_printf(const char *format, ...)
{
    va_list arguments;

    va_start(arguments, format);
    char *text = fixture_vprintf(format, arguments);
    va_end(arguments);
    return text;
}

void fixture_defer(void (*clean_up)(void *object, bool failed), void *object)
{
    struct deferred *entry = ARENA_NEW(&arena, struct deferred, 1);

    *entry = (struct deferred){clean_up, object, deferred};
    deferred = entry;
}

void fixture_end(bool failed)
{
    ending = true;
    while (deferred != NULL) {
        const struct deferred *entry = deferred;

        deferred = entry->next;
        entry->clean_up(entry->object, failed);
    }
    arena_free(&arena);
    ending = false;
}

const char *fixture_setting(const char *name, const char *fallback)
{
    const char *value = getenv(name);

    return value != NULL && value[0] != '\0' ? value : fallback;
}

void fixture_be_patient(struct patience *patience, const char *awaited)
{
    if (patience->since_ms == 0) {
        patience->since_ms = clock_steady_ms();
    }
    int64_t waited_ms = clock_steady_ms() - patience->since_ms;
    int64_t pause_ms = 2 + waited_ms / 8;

    if (waited_ms > 1000 * strtoll(fixture_setting("PATIENCE", "60"), NULL, 10)) {
        fixture_fail("gave up waiting for %s", awaited);
    }
    clock_sleep_ms(pause_ms < LONGEST_PAUSE_MS ? pause_ms : LONGEST_PAUSE_MS);
}

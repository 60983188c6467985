/* Any text yields a list that covers all that it names, and a bounded number of problems. */
#include <stdint.h>
#include <stdlib.h>

#include "defs/suppression.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    struct arena arena = {0};
    struct problems problems = {0};
    struct suppression list =
        suppression_parse(&arena, "main.skip", (struct slice){(const char *)data, size}, &problems);

    for (size_t i = 0; i < list.count; i++) {
        if (list.named[i].transaction == 0 ||
            !suppression_covers(&list, list.named[i], UINT64_MAX)) {
            abort();
        }
    }
    if (problems.count > 20) {
        abort();
    }
    problems_free(&problems);
    arena_free(&arena);
    return 0;
}

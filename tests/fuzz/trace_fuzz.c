/* Any bytes as a trace file, and as the body of a block whose checksum fits. */
#include <stdlib.h>
#include <xxhash.h>

#include "monitor/trace_summary.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    struct slice input = {(const char *)data, size};
    struct trace_events events = {0};
    struct trace_events again = {0};
    struct arena arena = {0};
    struct buf block = {0};
    struct buf copy = {0};

    buf_add_text(&block, "PTRC");
    buf_add_u32(&block, (uint32_t)size);
    buf_add_u64(&block, XXH3_64bits(data, size));
    buf_add(&block, input.data, size);
    (void)trace_file_decode(buf_slice(&block), &events);
    if (events.count <= TRACE_BLOCK_EVENTS && size < TRACE_BLOCK_BYTES / 2) {
        trace_file_encode(events.items, events.count, &copy);
        if (trace_file_decode(buf_slice(&copy), &again).damaged_bytes > 0 ||
            again.count != events.count) {
            abort();
        }
    }
    (void)trace_file_decode(input, &events);
    trace_events_merge(&events);
    (void)trace_summarize(&events, &arena);
    free(events.items);
    free(again.items);
    arena_free(&arena);
    buf_free(&block);
    buf_free(&copy);
    return 0;
}

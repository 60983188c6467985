/* Any bytes as a set of table definitions. What decodes must encode to the same again. */
#include <stdlib.h>

#include "defs/table.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    struct scan scan = scan_of((struct slice){(const char *)data, size});
    struct table_set set = {0};
    struct buf again = {0};

    if (table_set_decode(&scan, &set)) {
        table_set_encode(&set, &again);
        if (!slice_equal(buf_slice(&again), (struct slice){(const char *)data, size - scan.left})) {
            abort();
        }
    }
    while (set.count > 0) {
        const struct table_def *last = set.tables[set.count - 1];

        if (table_set_find(&set, last->id) != last ||
            table_set_newest(&set, last->relation) != last) {
            abort();
        }
        table_set_cut(&set, last->id - 1);
    }
    buf_free(&again);
    table_set_free(&set);
    return 0;
}

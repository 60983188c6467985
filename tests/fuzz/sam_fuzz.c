/* Any bytes as a copybook, a definition and a SAM file, with a ~ between them. */
#include "tests/support/decoding.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

static struct slice take_part(struct slice *rest)
{
    const char *end = rest->length > 0 ? memchr(rest->data, '~', rest->length) : NULL;
    struct slice part = {rest->data, end != NULL ? (size_t)(end - rest->data) : rest->length};
    size_t taken = part.length + (end != NULL);

    *rest = (struct slice){rest->data + taken, rest->length - taken};
    return part;
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    struct slice rest = {(const char *)data, size};
    struct slice copybook = take_part(&rest);
    struct slice definition = take_part(&rest);
    struct buf out = {0};

    decoding_run(copybook, definition, rest, &out);
    buf_free(&out);
    return 0;
}

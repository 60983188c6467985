/* The parts of bytes.h that are not worth inlining. */
#include "common/bytes.h"

#include <stdarg.h>
#include <stdlib.h>

#include "common/memory.h"

enum {
    MIN_CAPACITY = 256
};

/* Always leaves one byte over, for buf_text. */
void buf_grow(struct buf *buf, size_t more)
{
    size_t needed = buf->length + more + 1;
    size_t capacity = buf->capacity > 0 ? buf->capacity * 2 : MIN_CAPACITY;

    if (needed > buf->capacity) {
        buf->capacity = capacity > needed ? capacity : needed;
        buf->data = memory_resize(buf->data, buf->capacity, 1);
    }
}

void buf_free(struct buf *buf)
{
    free(buf->data);
    *buf = (struct buf){0};
}

void buf_clear(struct buf *buf, size_t keep_bytes)
{
    if (buf->capacity > keep_bytes) {
        buf_free(buf);
    }
    buf->length = 0;
}

void buf_add_text(struct buf *buf, const char *text)
{
    buf_add(buf, text, strlen(text));
}

void buf_add_string(struct buf *buf, const char *text)
{
    buf_add(buf, text, strlen(text) + 1);
}

void buf_add_slice(struct buf *buf, struct slice data)
{
    buf_add_u32(buf, (uint32_t)data.length);
    buf_add(buf, data.data, data.length);
}

void buf_printf(struct buf *buf, const char *format, ...)
{
    va_list arguments;

    va_start(arguments, format);
    int length = vsnprintf(NULL, 0, format, arguments);
    va_end(arguments);

    if (length > 0) {
        va_start(arguments, format);
        (void)vsnprintf(buf_extend(buf, (size_t)length), (size_t)length + 1, format, arguments);
        va_end(arguments);
    }
}

const char *buf_text(struct buf *buf)
{
    *buf_extend(buf, 0) = '\0';
    return buf->data;
}

const char *scan_string(struct scan *scan)
{
    size_t length = scan->left > 0 ? strnlen(scan->next, scan->left) : 0;
    const char *text = scan_bytes(scan, length + 1);

    return text != NULL ? text : "";
}

void buf_add_hex(struct buf *buf, struct slice bytes)
{
    static const char digits[] = "0123456789abcdef";
    char *at = buf_extend(buf, 2 * bytes.length);

    for (size_t i = 0; i < bytes.length; i++) {
        *at++ = digits[(uint8_t)bytes.data[i] >> 4];
        *at++ = digits[(uint8_t)bytes.data[i] & 0xF];
    }
}

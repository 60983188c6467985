/* Heap and arena allocation. */
#include "common/memory.h"

#include <stdarg.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>

enum {
    CHUNK_BYTES = 64 * 1024,
    ALIGNMENT = 8,
};

struct arena_chunk {
    struct arena_chunk *next;
    size_t size;
    char bytes[];
};

static _Noreturn void out_of_memory(void)
{
    (void)fputs("penstock: out of memory\n", stderr);
    abort();
}

static void *checked(void *block)
{
    if (block == NULL) {
        out_of_memory();
    }
    return block;
}

void *memory_zeroed(size_t count, size_t size)
{
    return checked(calloc(count > 0 ? count : 1, size));
}

void *memory_resize(void *block, size_t count, size_t size)
{
    return checked(reallocarray(block, count > 0 ? count : 1, size));
}

char *memory_text(const char *text)
{
    return checked(strdup(text));
}

__attribute__((format(printf, 1, 0))) static char *format_text(const char *format,
                                                               va_list arguments)
{
    char *text = NULL;

    if (vasprintf(&text, format, arguments) < 0) {
        out_of_memory();
    }
    return text;
}

char *memory_printf(const char *format, ...)
{
    va_list arguments;

    va_start(arguments, format);
    char *text = format_text(format, arguments);
    va_end(arguments);
    return text;
}

void *memory_extend(void *array, size_t count, size_t size)
{
    if ((count & (count - 1)) == 0) {
        array = memory_resize(array, count * 2, size);
    }
    memset((char *)array + count * size, 0, size);
    return array;
}

static struct arena_chunk *add_chunk(struct arena *arena, size_t size)
{
    struct arena_chunk *chunk = arena->spare;

    if (chunk != NULL && size == CHUNK_BYTES) {
        arena->spare = chunk->next;
    } else {
        chunk = memory_resize(NULL, sizeof(*chunk) + size, 1);
        chunk->size = size;
    }
    chunk->next = arena->used;
    arena->used = chunk;
    return chunk;
}

void *arena_alloc(struct arena *arena, size_t size)
{
    if (size > CHUNK_BYTES / 4) {
        return add_chunk(arena, size)->bytes;
    }
    size = (size + ALIGNMENT - 1) / ALIGNMENT * ALIGNMENT;
    if (arena->next == NULL || size > arena->left) {
        arena->next = add_chunk(arena, CHUNK_BYTES)->bytes;
        arena->left = CHUNK_BYTES;
    }
    char *block = arena->next;

    arena->next += size;
    arena->left -= size;
    return block;
}

void *arena_zeroed(struct arena *arena, size_t count, size_t size)
{
    size_t total = 0;

    if (__builtin_mul_overflow(count, size, &total)) {
        out_of_memory();
    }
    return memset(arena_alloc(arena, total), 0, total);
}

void *arena_extend(struct arena *arena, void *array, size_t count, size_t size)
{
    if (count == 0) {
        return arena_zeroed(arena, 1, size);
    }
    if ((count & (count - 1)) == 0) {
        return memcpy(arena_zeroed(arena, count * 2, size), array, count * size);
    }
    return array;
}

char *arena_copy(struct arena *arena, const char *data, size_t length)
{
    char *copy = arena_alloc(arena, length + 1);

    if (length > 0) {
        memcpy(copy, data, length);
    }
    copy[length] = '\0';
    return copy;
}

char *arena_text(struct arena *arena, const char *text)
{
    return arena_copy(arena, text, strlen(text));
}

char *arena_printf(struct arena *arena, const char *format, ...)
{
    va_list arguments;

    va_start(arguments, format);
    char *text = format_text(format, arguments);
    va_end(arguments);

    char *copy = arena_text(arena, text);

    free(text);
    return copy;
}

void arena_reset(struct arena *arena)
{
    while (arena->used != NULL) {
        struct arena_chunk *chunk = arena->used;

        arena->used = chunk->next;
        if (chunk->size == CHUNK_BYTES) {
            chunk->next = arena->spare;
            arena->spare = chunk;
        } else {
            free(chunk);
        }
    }
    arena->next = NULL;
    arena->left = 0;
}

void arena_free(struct arena *arena)
{
    arena_reset(arena);
    while (arena->spare != NULL) {
        struct arena_chunk *chunk = arena->spare;

        arena->spare = chunk->next;
        free(chunk);
    }
}

/* Heap and arena allocation. */
#include "common/memory.h"

#include <stdarg.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/param.h>

enum {
    FIRST_CHUNK_BYTES = 64 * 1024,
    MAX_CHUNK_BYTES = 16 * 1024 * 1024, /* unless one block needs more; then it is not kept */
    HUGE_PAGE_BYTES = 2 * 1024 * 1024,
    ALIGNMENT = 8,
};

struct arena_chunk {
    struct arena_chunk *next;
    size_t size; /* with this header */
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

/* A batch is read in the order of its keys, all over its arena, which small pages make slow. */
static struct arena_chunk *new_chunk(size_t size)
{
    struct arena_chunk *chunk = NULL;

    if (size < HUGE_PAGE_BYTES) {
        chunk = checked(malloc(size));
    } else {
        size = roundup(size, (size_t)HUGE_PAGE_BYTES);
        chunk = checked(aligned_alloc(HUGE_PAGE_BYTES, size));
        (void)madvise(chunk, size, MADV_HUGEPAGE);
    }
    chunk->size = size;
    return chunk;
}

/* Sizes come in few steps, or a block that keeps growing would leave a spare chunk each time. */
static size_t chunk_size_for(const struct arena *arena, size_t least)
{
    size_t size = FIRST_CHUNK_BYTES;

    while (size < MAX_CHUNK_BYTES &&
           (size < least || (arena->used != NULL && size <= arena->used->size))) {
        size *= 2;
    }
    return MAX(size, least);
}

static void add_chunk(struct arena *arena, size_t bytes)
{
    size_t least = sizeof(struct arena_chunk) + bytes;
    struct arena_chunk **spare = &arena->spare;

    while (*spare != NULL && (*spare)->size < least) {
        spare = &(*spare)->next;
    }
    struct arena_chunk *chunk = *spare;

    if (chunk != NULL) {
        *spare = chunk->next;
    } else {
        chunk = new_chunk(chunk_size_for(arena, least));
    }
    chunk->next = arena->used;
    arena->used = chunk;
    arena->next = chunk->bytes;
    arena->left = chunk->size - sizeof(*chunk);
}

void *arena_alloc(struct arena *arena, size_t size)
{
    if (size > PTRDIFF_MAX) {
        out_of_memory();
    }
    size = roundup(size, (size_t)ALIGNMENT);
    if (arena->next == NULL || size > arena->left) {
        add_chunk(arena, size);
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
    return memcpy(arena_zeroed(arena, count * 2, size), array, count * size);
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
        if (chunk->size <= MAX_CHUNK_BYTES) {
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

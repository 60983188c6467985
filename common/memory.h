/* Allocation that cannot fail (running out of memory ends the process), and arenas. */
#ifndef COMMON_MEMORY_H
#define COMMON_MEMORY_H

#include <stddef.h>

#include "common/error.h"

#define COUNT_OF(array) (sizeof(array) / sizeof((array)[0]))
#define NEVER_NULL __attribute__((returns_nonnull))

/* The results belong to the caller, who passes them to free. */
void *memory_zeroed(size_t count, size_t size) NEVER_NULL;
void *memory_resize(void *block, size_t count, size_t size) NEVER_NULL;
char *memory_text(const char *text) NEVER_NULL;
char *memory_printf(const char *format, ...) PRINTF_LIKE(1) NEVER_NULL;

#define NEW(type, count) ((type *)memory_zeroed(count, sizeof(type)))

/*
 * Appends a zeroed element to a heap array that began as NULL and 0, and yields its address. The
 * capacity is implied: the array doubles whenever its count is a power of two.
 */
#define ARRAY_PUSH(array, count) \
    ((array) = memory_extend(array, count, sizeof(__typeof__(*(array)))), &(array)[(count)++])
void *memory_extend(void *array, size_t count, size_t size) NEVER_NULL;

/* Memory that is released all at once. Zero-initialize. */
struct arena {
    struct arena_chunk *used;
    struct arena_chunk *spare;
    char *next;
    size_t left;
};

/* Aligned for pointers and 64-bit integers. arena_alloc leaves the memory as it finds it. */
void *arena_alloc(struct arena *arena, size_t size) NEVER_NULL;
void *arena_zeroed(struct arena *arena, size_t count, size_t size) NEVER_NULL;
char *arena_text(struct arena *arena, const char *text) NEVER_NULL;
char *arena_copy(struct arena *arena, const char *data, size_t length) NEVER_NULL; /* adds a NUL */
char *arena_printf(struct arena *arena, const char *format, ...) PRINTF_LIKE(2) NEVER_NULL;

#define ARENA_NEW(arena, type, count) ((type *)arena_zeroed(arena, count, sizeof(type)))

/* ARRAY_PUSH for an array in an arena. */
#define ARENA_PUSH(arena, array, count)                                               \
    ((array) = ((count) & ((count)-1)) != 0                                           \
                   ? (array)                                                          \
                   : arena_extend(arena, array, count, sizeof(__typeof__(*(array)))), \
     &(array)[(count)++])
void *arena_extend(struct arena *arena, void *array, size_t count, size_t size) NEVER_NULL;

/* Forgets the contents but keeps the ordinary chunks, so that refilling touches no new pages. */
void arena_reset(struct arena *arena);
void arena_free(struct arena *arena);

#endif

/* uthash, with its memory taken from an arena. A key is the two names with a NUL between them. */
#include "common/lookup.h"

#include "common/bytes.h"

#define uthash_malloc(size) arena_alloc(arena, size)
#define uthash_free(block, size) ((void)0)
#include <uthash.h>

struct lookup_entry {
    void *value;
    UT_hash_handle hh;
};

static struct buf make_key(const char *qualifier, const char *name)
{
    struct buf key = {0};

    buf_add_string(&key, qualifier);
    buf_add_text(&key, name);
    return key;
}

void *lookup_find(const struct lookup *lookup, const char *qualifier, const char *name)
{
    struct buf key = make_key(qualifier, name);
    struct lookup_entry *entry = NULL;

    HASH_FIND(hh, lookup->entries, key.data, (unsigned)key.length, entry);
    buf_free(&key);
    return entry != NULL ? entry->value : NULL;
}

void *lookup_add(struct lookup *lookup, struct arena *arena, const char *qualifier,
                 const char *name, void *value)
{
    void *earlier = lookup_find(lookup, qualifier, name);

    if (earlier != NULL) {
        return earlier;
    }
    struct buf key = make_key(qualifier, name);
    const char *kept = arena_copy(arena, key.data, key.length);
    struct lookup_entry *entry = ARENA_NEW(arena, struct lookup_entry, 1);

    entry->value = value;
    HASH_ADD_KEYPTR(hh, lookup->entries, kept, (unsigned)key.length, entry);
    buf_free(&key);
    return NULL;
}

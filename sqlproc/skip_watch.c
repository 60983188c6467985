/* A hash table from marks to skips. Each skip is under its rows' marks, and in its table's list. */
#include "sqlproc/skip_watch.h"

#include <uthash.h>

struct watch_link {
    struct watched *skip;
    struct watch_link *next;
};

struct watch_slot {
    uint64_t mark;
    struct watch_link *links;
    UT_hash_handle hh;
};

/* The table's own mark is for the skips that may mean any of its rows. */
static uint64_t whole_table(uint64_t table_mark)
{
    return ~table_mark;
}

static struct watch_slot *find(const struct skip_watch *watch, uint64_t mark)
{
    struct watch_slot *slot = NULL;

    HASH_FIND(hh, watch->slots, &mark, sizeof(mark), slot);
    return slot;
}

static void link_under(struct skip_watch *watch, uint64_t mark, struct watched *skip)
{
    struct watch_slot *slot = find(watch, mark);
    struct watch_link *link = ARENA_NEW(&watch->arena, struct watch_link, 1);

    if (slot == NULL) {
        slot = ARENA_NEW(&watch->arena, struct watch_slot, 1);
        slot->mark = mark;
        HASH_ADD(hh, watch->slots, mark, sizeof(mark), slot);
    }
    *link = (struct watch_link){skip, slot->links};
    slot->links = link;
}

void skip_watch_clear(struct skip_watch *watch)
{
    HASH_CLEAR(hh, watch->slots);
    arena_free(&watch->arena);
    *watch = (struct skip_watch){0};
}

void skip_watch_add(struct skip_watch *watch, struct skip_key key, struct row_marks marks)
{
    struct watched *skip = ARENA_NEW(&watch->arena, struct watched, 1);

    skip->key = key;
    link_under(watch, whole_table(marks.table), skip);
    if (marks.before != 0) {
        link_under(watch, marks.before, skip);
    }
    if (marks.after != marks.before) {
        link_under(watch, marks.after, skip);
    }
    watch->count++;
}

bool skip_watch_has_table(const struct skip_watch *watch, uint64_t table_mark)
{
    return find(watch, whole_table(table_mark)) != NULL;
}

void skip_watch_supersede(struct skip_watch *watch, struct change_id change, struct row_marks marks,
                          struct watched ***found, size_t *count)
{
    const uint64_t touched[] = {marks.before == marks.table ? whole_table(marks.table)
                                                            : marks.table,
                                marks.before, marks.after};

    for (size_t i = 0; i < COUNT_OF(touched); i++) {
        struct watch_slot *slot = find(watch, touched[i]);

        for (struct watch_link **link = slot != NULL ? &slot->links : NULL;
             link != NULL && *link != NULL;) {
            struct watched *skip = (*link)->skip;

            if (!skip->superseded && change_id_compare(skip->key.change, change) < 0) {
                skip->superseded = true;
                *ARRAY_PUSH(*found, *count) = skip;
            }
            if (skip->superseded) {
                *link = (*link)->next;
            } else {
                link = &(*link)->next;
            }
        }
    }
}

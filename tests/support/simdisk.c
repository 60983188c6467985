/* Every file and the tree of names exist twice: as programs see them, and on the platter. */
#include "tests/support/simdisk.h"

#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>

#include "tests/support/fixture.h"
#include "tests/support/rng.h"

enum {
    SECTOR_BYTES = 512,
    MAX_OPEN = 64,
};

struct inode {
    struct buf cache;
    struct buf platter;
    struct buf dirty; /* a flag for each sector */
};

struct link {
    const char *path;
    struct inode *inode;
};

struct tree {
    struct link *links;
    size_t count;
};

/* One atomic change of a directory. Either path may be NULL. */
struct relink {
    const char *removed;
    struct link added;
};

struct descriptor {
    struct link link;
    size_t offset;
    bool locks;
};

static struct {
    bool mounted;
    struct rng rng;
    struct arena arena;
    struct inode **inodes;
    size_t inode_count;
    struct tree seen;
    struct tree durable;
    struct relink *pending;
    size_t pending_count;
    struct descriptor open[MAX_OPEN];
    size_t calls_left;
    int code;
    bool failed;
    bool dead;
    bool full;
    struct simdisk_counts counts;
} disk;

static int refuse(int code)
{
    errno = code;
    return -1;
}

static bool by_chance(void)
{
    return rng_below(&disk.rng, 2) == 0;
}

/* Counts a changing call, and sets errno if it is to fail. */
static bool strikes(void)
{
    if (disk.dead) {
        errno = EIO;
        return true;
    }
    if (disk.code == 0 || disk.calls_left-- > 0) {
        return false;
    }
    disk.failed = true;
    disk.dead = disk.code == SIMDISK_CRASH;
    errno = disk.dead ? EIO : disk.code;
    disk.code = 0;
    return true;
}

static struct link *tree_find(const struct tree *tree, const char *path)
{
    for (size_t i = 0; i < tree->count; i++) {
        if (strcmp(tree->links[i].path, path) == 0) {
            return &tree->links[i];
        }
    }
    return NULL;
}

static void tree_remove(struct tree *tree, const char *path)
{
    struct link *link = path != NULL ? tree_find(tree, path) : NULL;

    if (link != NULL) {
        *link = tree->links[--tree->count];
    }
}

static void tree_change(struct tree *tree, const struct relink *change)
{
    tree_remove(tree, change->removed);
    tree_remove(tree, change->added.path);
    if (change->added.path != NULL) {
        *ARRAY_PUSH(tree->links, tree->count) = change->added;
    }
}

static void relink(const char *removed, const char *added, struct inode *inode)
{
    struct relink *change = ARRAY_PUSH(disk.pending, disk.pending_count);

    change->removed = removed != NULL ? arena_text(&disk.arena, removed) : NULL;
    change->added = (struct link){added != NULL ? arena_text(&disk.arena, added) : NULL, inode};
    tree_change(&disk.seen, change);
}

/* The last part of the path, if the rest is this directory. */
static const char *name_in(const char *directory, const char *path)
{
    const char *slash = strrchr(path, '/');

    if (slash == NULL) {
        return strcmp(directory, ".") == 0 ? path : NULL;
    }
    return slice_equal(slice_of(directory), (struct slice){path, (size_t)(slash - path)})
               ? slash + 1
               : NULL;
}

static struct inode *create(const char *path)
{
    struct inode *inode = ARENA_NEW(&disk.arena, struct inode, 1);

    *ARRAY_PUSH(disk.inodes, disk.inode_count) = inode;
    relink(NULL, path, inode);
    return inode;
}

static void resize(struct buf *buf, size_t length)
{
    if (length > buf->length) {
        size_t more = length - buf->length;

        memset(buf_extend(buf, more), 0, more);
    }
    buf->length = length;
}

static void flush(struct inode *inode, size_t length, bool surely)
{
    resize(&inode->platter, length);
    length = length < inode->cache.length ? length : inode->cache.length;
    for (size_t i = 0; i < inode->dirty.length && i * SECTOR_BYTES < length; i++) {
        size_t at = i * SECTOR_BYTES;

        if (inode->dirty.data[i] != 0 && (surely || by_chance())) {
            memcpy(inode->platter.data + at, inode->cache.data + at,
                   length - at < SECTOR_BYTES ? length - at : SECTOR_BYTES);
        }
    }
    inode->dirty.length = 0;
}

static int sim_open(const char *path, int flags)
{
    struct link *link = tree_find(&disk.seen, path);
    int fd = 0;

    if (link == NULL ? (flags & O_CREAT) == 0 : (flags & O_EXCL) != 0) {
        return refuse(link == NULL ? ENOENT : EEXIST);
    }
    if ((flags & O_CREAT) != 0 && strikes()) {
        return -1;
    }
    while (disk.open[fd].link.inode != NULL) {
        if (++fd == MAX_OPEN) {
            return refuse(EMFILE);
        }
    }
    disk.open[fd].link.path = arena_text(&disk.arena, path);
    disk.open[fd].link.inode = link != NULL ? link->inode : create(path);
    if ((flags & O_TRUNC) != 0) {
        disk.open[fd].link.inode->cache.length = 0;
    }
    return fd;
}

static int sim_close(int fd)
{
    disk.open[fd] = (struct descriptor){0};
    return 0;
}

static ssize_t sim_pread(int fd, void *data, size_t length, off_t offset)
{
    const struct buf *cache = &disk.open[fd].link.inode->cache;

    disk.counts.reads++;
    if (offset < 0 || (size_t)offset >= cache->length) {
        return 0;
    }
    size_t left = cache->length - (size_t)offset;

    length = length < left ? length : left;
    memcpy(data, cache->data + offset, length);
    return (ssize_t)length;
}

static ssize_t sim_read(int fd, void *data, size_t length)
{
    ssize_t count = sim_pread(fd, data, length, (off_t)disk.open[fd].offset);

    disk.open[fd].offset += (size_t)count;
    return count;
}

static void store(struct inode *inode, size_t at, const void *data, size_t length)
{
    size_t first = at / SECTOR_BYTES;
    size_t beyond = (at + length - 1) / SECTOR_BYTES + 1;

    if (at + length > inode->cache.length) {
        resize(&inode->cache, at + length);
    }
    if (beyond > inode->dirty.length) {
        resize(&inode->dirty, beyond);
    }
    memcpy(inode->cache.data + at, data, length);
    memset(inode->dirty.data + first, 1, beyond - first);
}

static ssize_t sim_pwrite(int fd, const void *data, size_t length, off_t offset)
{
    struct inode *inode = disk.open[fd].link.inode;

    if (disk.dead || (disk.full && (size_t)offset + length > inode->cache.length)) {
        return refuse(disk.dead ? EIO : ENOSPC);
    }
    bool fails = strikes();
    int code = errno;

    disk.counts.writes++;
    store(inode, (size_t)offset, data, fails ? 1 + rng_below(&disk.rng, length) : length);
    return fails ? refuse(code) : (ssize_t)length;
}

static off_t sim_size(int fd)
{
    return (off_t)disk.open[fd].link.inode->cache.length;
}

static ssize_t sim_write(int fd, const void *data, size_t length)
{
    return sim_pwrite(fd, data, length, sim_size(fd));
}

/* It promises nothing, and a crash keeps some of what was not synced in any case. */
static int sim_sync_file_range(int fd, off_t offset, off_t length, unsigned flags)
{
    (void)fd;
    (void)offset;
    (void)length;
    (void)flags;
    return strikes() ? -1 : 0;
}

static int sim_fdatasync(int fd)
{
    struct inode *inode = disk.open[fd].link.inode;
    bool fails = strikes();
    int code = errno;

    disk.counts.syncs++;
    if (!disk.dead) {
        flush(inode, inode->cache.length, !fails);
    }
    return fails ? refuse(code) : 0;
}

static int sim_fsync(int fd)
{
    size_t kept = 0;

    if (strikes()) {
        return -1;
    }
    disk.counts.syncs++;
    for (size_t i = 0; i < disk.pending_count; i++) {
        struct relink change = disk.pending[i];
        const char *path = change.removed != NULL ? change.removed : change.added.path;

        if (name_in(disk.open[fd].link.path, path) != NULL) {
            tree_change(&disk.durable, &change);
        } else {
            disk.pending[kept++] = change;
        }
    }
    disk.pending_count = kept;
    return 0;
}

static int sim_ftruncate(int fd, off_t size)
{
    if (strikes()) {
        return -1;
    }
    disk.full = disk.full && size >= sim_size(fd);
    resize(&disk.open[fd].link.inode->cache, (size_t)size);
    return 0;
}

/* Never waits: nobody else could run. */
static int sim_flock(int fd, int operation)
{
    (void)operation;
    for (int other = 0; other < MAX_OPEN; other++) {
        if (disk.open[other].locks && disk.open[other].link.inode == disk.open[fd].link.inode) {
            return refuse(EWOULDBLOCK);
        }
    }
    disk.open[fd].locks = true;
    return 0;
}

static int sim_rename(const char *from, const char *to)
{
    const struct link *link = tree_find(&disk.seen, from);

    if (link == NULL) {
        return refuse(ENOENT);
    }
    if (strikes()) {
        return -1;
    }
    relink(from, to, link->inode);
    return 0;
}

static int sim_unlink(const char *path)
{
    return sim_rename(path, NULL);
}

static int sim_mkdir(const char *path, mode_t mode)
{
    (void)mode;
    if (tree_find(&disk.seen, path) != NULL) {
        return refuse(EEXIST);
    }
    if (strikes()) {
        return -1;
    }
    (void)create(path);
    return 0;
}

static int sim_list(const char *path, directory_visitor *visit, void *context)
{
    if (tree_find(&disk.seen, path) == NULL) {
        return refuse(ENOENT);
    }
    for (size_t i = 0; i < disk.seen.count; i++) {
        const char *name = name_in(path, disk.seen.links[i].path);

        if (name != NULL && strcmp(name, ".") != 0) {
            visit(context, name);
        }
    }
    return 0;
}

static const struct file_system simulated = {
    .open = sim_open,
    .close = sim_close,
    .read = sim_read,
    .pread = sim_pread,
    .write = sim_write,
    .pwrite = sim_pwrite,
    .sync_file_range = sim_sync_file_range,
    .fdatasync = sim_fdatasync,
    .fsync = sim_fsync,
    .ftruncate = sim_ftruncate,
    .size = sim_size,
    .flock = sim_flock,
    .rename = sim_rename,
    .unlink = sim_unlink,
    .mkdir = sim_mkdir,
    .rmdir = sim_unlink,
    .list = sim_list,
};

void simdisk_unmount(void)
{
    for (size_t i = 0; i < disk.inode_count; i++) {
        buf_free(&disk.inodes[i]->cache);
        buf_free(&disk.inodes[i]->platter);
        buf_free(&disk.inodes[i]->dirty);
    }
    free(disk.inodes);
    free(disk.seen.links);
    free(disk.durable.links);
    free(disk.pending);
    arena_free(&disk.arena);
    memset(&disk, 0, sizeof(disk));
    file_system_use(NULL);
}

static void unmount_at_end(void *unused, bool failed)
{
    (void)unused;
    (void)failed;
    simdisk_unmount();
}

void simdisk_mount(uint64_t seed)
{
    if (!disk.mounted) {
        fixture_defer(unmount_at_end, NULL);
    }
    simdisk_unmount();
    disk.mounted = true;
    disk.rng.state = seed;
    (void)create(".");
    tree_change(&disk.durable, &disk.pending[--disk.pending_count]);
    file_system_use(&simulated);
}

void simdisk_fail_after(size_t calls, int code)
{
    disk.calls_left = calls;
    disk.code = code;
    disk.failed = false;
}

bool simdisk_has_failed(void)
{
    return disk.failed;
}

void simdisk_fill(void)
{
    disk.full = true;
}

static void lose_cache(struct inode *inode)
{
    size_t length = by_chance() ? inode->platter.length : inode->cache.length;

    if (length > inode->platter.length && by_chance()) {
        length -= rng_below(&disk.rng, length - inode->platter.length);
    }
    flush(inode, length, by_chance());
    inode->cache.length = 0;
    buf_add(&inode->cache, inode->platter.data, inode->platter.length);
}

void simdisk_cut_power(void)
{
    for (size_t i = 0; i < disk.pending_count; i++) {
        if (by_chance()) {
            tree_change(&disk.durable, &disk.pending[i]);
        }
    }
    disk.pending_count = 0;
    disk.seen.count = 0;
    for (size_t i = 0; i < disk.durable.count; i++) {
        *ARRAY_PUSH(disk.seen.links, disk.seen.count) = disk.durable.links[i];
        lose_cache(disk.durable.links[i].inode);
    }
    disk.dead = false;
}

struct simdisk_counts simdisk_take_counts(void)
{
    struct simdisk_counts counts = disk.counts;

    disk.counts = (struct simdisk_counts){0};
    return counts;
}

struct buf *simdisk_contents(const char *path)
{
    const struct link *link = tree_find(&disk.seen, path);

    return link != NULL ? &link->inode->cache : NULL;
}

/* Appending needs no lock. Swapping does, or two writers would both swap and drop a full file. */
#include "common/swap.h"

#include <errno.h>
#include <stdlib.h>

#include "common/file.h"
#include "common/memory.h"

#define OLDER_FORMAT "%s.old"

static bool open_current(const struct swap_pair *pair, size_t wanted, struct file *file, bool *full,
                         struct error *err)
{
    uint64_t size = 0;

    file_close(file);
    if (!file_open(file, pair->path, FILE_APPEND, err) || !file_size(file, &size, err)) {
        return false;
    }
    *full = size > 0 && size + wanted > pair->file_size;
    return true;
}

/* Leaves "file" as it is if another process is swapping. */
static bool swap_files(const struct swap_pair *pair, size_t wanted, struct file *file,
                       struct error *err)
{
    char *lock_path = memory_printf("%s.lock", pair->path);
    char *older = memory_printf(OLDER_FORMAT, pair->path);
    struct file lock = {0};
    bool full = false;
    bool ok = file_open(&lock, lock_path, FILE_CREATE, err);

    if (ok && !file_lock(&lock, false, err)) {
        ok = err->os_errno == EWOULDBLOCK;
    } else if (ok) {
        ok = open_current(pair, wanted, file, &full, err) &&
             (!full || (file_rename(pair->path, older, err) &&
                        open_current(pair, wanted, file, &full, err)));
    }
    file_close(&lock);
    free(older);
    free(lock_path);
    return ok;
}

bool swap_append(const struct swap_pair *pair, struct slice entry, struct error *err)
{
    struct file file = {0};
    bool full = false;
    bool ok = open_current(pair, entry.length, &file, &full, err) &&
              (!full || swap_files(pair, entry.length, &file, err)) &&
              file_append(&file, entry, err);

    file_close(&file);
    return ok;
}

/* A missing file is an empty one. */
static bool read_tail(const char *path, size_t limit_bytes, struct buf *out, struct error *err)
{
    struct file file = {0};
    uint64_t size = 0;

    if (!file_open(&file, path, FILE_READ, err)) {
        return err->os_errno == ENOENT;
    }
    bool ok = file_size(&file, &size, err);
    size_t length = size < limit_bytes ? (size_t)size : limit_bytes;
    size_t got = 0;

    if (ok && length > 0) {
        ok = file_read(&file, size - length, buf_extend(out, length), length, &got, err);
        out->length -= length - got;
    }
    file_close(&file);
    return ok;
}

bool swap_read_tail(const char *path, size_t limit_bytes, struct buf *out, struct error *err)
{
    char *older = memory_printf(OLDER_FORMAT, path);
    struct buf newer = {0};
    bool ok = read_tail(path, limit_bytes, &newer, err) &&
              read_tail(older, limit_bytes - newer.length, out, err);

    buf_add(out, newer.data, newer.length);
    buf_free(&newer);
    free(older);
    return ok;
}

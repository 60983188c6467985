/* Reads and appends the entries that loads.h specifies. */
#include "queue/loads.h"

#include <errno.h>
#include <stdlib.h>

#include "queue/files.h"

enum {
    MAGIC = 0x50534C44, /* "PSLD" */
    VERSION = 1,

    VERSION_AT = 4,
    SIZE_AT = 8,
    DIGEST_AT = 16,
    LAST_AT = 32,
    LOADED_AT_AT = 40,
    CHECKSUM_AT = 48,
    ENTRY_BYTES = 56,
};

bool loads_create(const struct queue_options *options, struct error *err)
{
    return file_replace(queue_path_of(options, QUEUE_LOADS_NAME).text, slice_of(""), err);
}

bool loads_lock(struct loads *loads, const struct queue_options *options, enum file_mode mode,
                bool wait, struct error *err)
{
    if (!file_is_open(&loads->file) &&
        !file_open(&loads->file, queue_path_of(options, QUEUE_LOADS_NAME).text, mode, err)) {
        return err->os_errno == ENOENT &&
               error_hint(err, "Put it back. An empty file will do, but then nothing keeps a file "
                               "from being loaded twice.");
    }
    return file_lock(&loads->file, wait, err);
}

static bool decode(const char *entry, struct loaded_file *loaded)
{
    loaded->size = load_u64(entry + SIZE_AT);
    memcpy(&loaded->digest, entry + DIGEST_AT, sizeof(loaded->digest));
    loaded->last = load_u64(entry + LAST_AT);
    loaded->loaded_at = (wall_time_us)load_u64(entry + LOADED_AT_AT);
    return load_u32(entry) == MAGIC &&
           load_u64(entry + CHECKSUM_AT) == XXH3_64bits(entry, CHECKSUM_AT);
}

static bool take_entries(struct loads *loads, struct slice bytes, txn_number last,
                         struct error *err)
{
    struct loaded_file loaded;

    for (; bytes.length >= ENTRY_BYTES; bytes.data += ENTRY_BYTES, bytes.length -= ENTRY_BYTES) {
        bool whole = decode(bytes.data, &loaded);

        if (whole && load_u32(bytes.data + VERSION_AT) != VERSION) {
            error_set(err, ERROR_OPERATOR, "\"%s\" has a later format", loads->file.path);
            return error_hint(err, "Use the release of Penstock that wrote it.");
        }
        if (whole && loaded.last <= last) {
            *ARRAY_PUSH(loads->files, loads->count) = loaded;
        } else if (bytes.length > ENTRY_BYTES) {
            error_set(err, ERROR_OPERATOR, "\"%s\" is damaged, or belongs to another queue",
                      loads->file.path);
            return error_hint(err, "Restore it from a copy. Emptying it will do, but then nothing "
                                   "keeps a file from being loaded twice.");
        }
    }
    return true;
}

bool loads_recover(struct loads *loads, txn_number last, struct error *err)
{
    struct buf bytes = {0};
    bool ok = file_load(loads->file.path, INT32_MAX, &bytes, err) &&
              take_entries(loads, buf_slice(&bytes), last, err);
    size_t length = loads->count * ENTRY_BYTES;

    ok = ok && (bytes.length == length ||
                (file_truncate(&loads->file, length, err) && file_sync(&loads->file, err)));
    buf_free(&bytes);
    return ok;
}

bool loads_add(struct loads *loads, const struct loaded_file *loaded, struct error *err)
{
    char entry[ENTRY_BYTES];

    store_u32(entry, MAGIC);
    store_u32(entry + VERSION_AT, VERSION);
    store_u64(entry + SIZE_AT, loaded->size);
    memcpy(entry + DIGEST_AT, &loaded->digest, sizeof(loaded->digest));
    store_u64(entry + LAST_AT, loaded->last);
    store_u64(entry + LOADED_AT_AT, (uint64_t)loaded->loaded_at);
    store_u64(entry + CHECKSUM_AT, XXH3_64bits(entry, CHECKSUM_AT));
    if (!file_write(&loads->file, loads->count * ENTRY_BYTES, (struct slice){entry, sizeof(entry)},
                    err) ||
        !file_sync(&loads->file, err)) {
        return false;
    }
    *ARRAY_PUSH(loads->files, loads->count) = *loaded;
    return true;
}

void loads_close(struct loads *loads)
{
    file_close(&loads->file);
    free(loads->files);
    *loads = (struct loads){0};
}

/* Descriptor words: reading blocks, records and segments, and writing them again. */
#include "load/sam_records.h"

#include <sys/param.h>

enum {
    WORD_BYTES = 4,
    MAX_BLOCK_BYTES = 1024 * 1024,
    WRITTEN_SEGMENT_BYTES = 32752,
    MORE_FOLLOWS = 1, /* the bits of a segment code */
    CONTINUES = 2,
};

#define LARGE_BLOCK UINT32_C(0x80000000)

struct descriptor {
    size_t length; /* with the word; 0 if this cannot be one */
    uint8_t segment;
};

static struct descriptor read_word(const struct sam_file_def *file, const char *at)
{
    const uint8_t *word = (const uint8_t *)at;
    size_t length = file->length_order == ORDER_LITTLE ? (size_t)(word[1] << 8 | word[0])
                                                       : (size_t)(word[0] << 8 | word[1]);

    length += file->length_includes_word ? 0 : WORD_BYTES;
    if (length < WORD_BYTES || word[2] > (MORE_FOLLOWS | CONTINUES) || word[3] != 0) {
        length = 0;
    }
    return (struct descriptor){length, word[2]};
}

static size_t block_length(const struct sam_file_def *file, const char *at)
{
    uint32_t large = load_u32(at) ^ LARGE_BLOCK;
    struct descriptor word = read_word(file, at);

    if (file->length_order != ORDER_LITTLE && large >= WORD_BYTES && large <= MAX_BLOCK_BYTES) {
        return large;
    }
    return word.segment == 0 ? word.length : 0;
}

/* Whether records fill what follows the word exactly, which a record's own data hardly does. */
static bool is_block(const struct sam_file_def *file, struct slice block)
{
    size_t at = WORD_BYTES;

    while (at + WORD_BYTES <= block.length && read_word(file, block.data + at).length > 0) {
        at += read_word(file, block.data + at).length;
    }
    return at == block.length && at > WORD_BYTES;
}

static bool refuse_word(const char *at, const char *what, struct error *err)
{
    error_set(err, ERROR_USAGE, "X'%08X' is not a %s descriptor word that fits here", load_u32(at),
              what);
    return error_hint(err, "Transfer the file in binary with its descriptor words, or use recfm f. "
                           "For other forms of the words, set block_words, length_order or "
                           "length_includes_word under [file].");
}

static bool join(struct sam_records *records, uint8_t segment, struct slice data,
                 struct sam_step *step, struct error *err)
{
    if (segment != 0 && records->file->recfm != RECFM_SPANNED) {
        error_set(err, ERROR_USAGE, "the record is in segments");
        return error_hint(err, "Use recfm vbs.");
    }
    if (((segment & CONTINUES) != 0) != records->spanning) {
        error_set(err, ERROR_USAGE, "the record lacks its %s segment",
                  records->spanning ? "last" : "first");
        return error_hint(err, "Transfer the file again, whole and in binary.");
    }
    if (segment == 0) {
        step->record = data;
        return true;
    }
    records->joined.length = records->spanning ? records->joined.length : 0;
    if (records->joined.length + data.length > MAX_COBOL_RECORD_BYTES) {
        error_set(err, ERROR_USAGE, "the record is longer than 1 MB");
        return error_hint(err, "Is this the right file?");
    }
    buf_add(&records->joined, data.data, data.length);
    records->spanning = (segment & MORE_FOLLOWS) != 0;
    if (!records->spanning) {
        step->record.data = buf_text(&records->joined);
        step->record.length = records->joined.length;
    }
    return true;
}

static bool step_record(struct sam_records *records, struct slice unread, struct sam_step *step,
                        struct error *err)
{
    struct descriptor word = read_word(records->file, unread.data);
    bool blocked = records->block_words == BLOCK_WORDS_PRESENT;

    if (word.length == 0 || (blocked && word.length > records->block_left)) {
        return refuse_word(unread.data, "record", err);
    }
    if (unread.length < word.length) {
        step->needed = word.length;
        return true;
    }
    step->taken = word.length;
    records->block_left -= blocked ? word.length : 0;
    return join(records, word.segment,
                (struct slice){unread.data + WORD_BYTES, word.length - WORD_BYTES}, step, err);
}

bool sam_records_step(struct sam_records *records, struct slice unread, struct sam_step *step,
                      struct error *err)
{
    const struct sam_file_def *file = records->file;
    size_t least = file->recfm == RECFM_FIXED ? records->fixed_length : WORD_BYTES;

    *step = (struct sam_step){.needed = unread.length < least ? least : 0};
    if (step->needed > 0) {
        return true;
    }
    if (file->recfm == RECFM_FIXED) {
        *step = (struct sam_step){.taken = least, .record = {unread.data, least}};
        return true;
    }
    if (records->block_words == BLOCK_WORDS_AUTO) {
        records->block_words = file->block_words;
    }
    if (records->block_words == BLOCK_WORDS_AUTO) {
        struct slice first = {unread.data, block_length(file, unread.data)};

        if (unread.length < first.length) {
            step->needed = first.length;
            return true;
        }
        records->block_words = is_block(file, first) ? BLOCK_WORDS_PRESENT : BLOCK_WORDS_ABSENT;
    }
    if (records->block_words == BLOCK_WORDS_ABSENT || records->block_left > 0) {
        return step_record(records, unread, step, err);
    }
    if (block_length(file, unread.data) == 0) {
        return refuse_word(unread.data, "block", err);
    }
    records->block_left = block_length(file, unread.data) - WORD_BYTES;
    step->taken = WORD_BYTES;
    return true;
}

bool sam_records_end(const struct sam_records *records, size_t left, struct error *err)
{
    if (left == 0 && records->block_left == 0 && !records->spanning) {
        return true;
    }
    if (records->file->recfm == RECFM_FIXED) {
        error_set(err, ERROR_USAGE, "the file ends after %zu of the record's %zu bytes", left,
                  records->fixed_length);
        return error_hint(err, "See that the file is whole, and that the copybook is its own. For "
                               "variable records use recfm v; for padded ones set lrecl.");
    }
    error_set(err, ERROR_USAGE, "the file ends in the middle of a record or a block");
    return error_hint(err, "See that the file is whole and has descriptor words. For other forms "
                           "of the words, set length_order or length_includes_word under [file].");
}

static void write_word(const struct sam_file_def *file, size_t length, int segment, struct buf *out)
{
    uint16_t stored = (uint16_t)(length + (file->length_includes_word ? WORD_BYTES : 0));

    buf_add_u16(out, file->length_order == ORDER_LITTLE ? __builtin_bswap16(stored) : stored);
    buf_add_u16(out, (uint16_t)(segment << 8));
}

void sam_records_write(const struct sam_file_def *file, struct slice record, struct buf *out)
{
    size_t most = file->recfm == RECFM_SPANNED ? WRITTEN_SEGMENT_BYTES : SIZE_MAX;
    size_t done = 0;

    do {
        size_t length = MIN(record.length - done, most);

        if (file->recfm != RECFM_FIXED) {
            if (file->block_words == BLOCK_WORDS_PRESENT) {
                write_word(file, length + WORD_BYTES, 0, out);
            }
            write_word(file, length,
                       (done > 0 ? CONTINUES : 0) |
                           (done + length < record.length ? MORE_FOLLOWS : 0),
                       out);
        }
        buf_add(out, record.data + done, length);
        done += length;
    } while (done < record.length);
}

/* Works out an elementary item's kind and size from its picture and its usage. */
#include <ctype.h>
#include <math.h>
#include <stdlib.h>

#include "defs/copybook_private.h"

enum {
    MAX_BINARY_DIGITS = 18,
    MAX_BINARY_BYTES = 8,
};

/* How many of each kind of symbol a picture has. */
struct picture {
    size_t characters; /* X, A and the editing symbols */
    size_t wide;       /* N and G */
    size_t digits;
    size_t fraction; /* the digits after V */
    size_t leading_p;
    size_t trailing_p;
    bool is_signed;
    bool has_point;
    bool has_g;
};

static bool count_symbol(struct picture *picture, char symbol, size_t count)
{
    switch (symbol) {
    case '9':
        picture->digits += count;
        picture->fraction += picture->has_point ? count : 0;
        return picture->trailing_p == 0;
    case 'P':
        *(picture->digits == 0 ? &picture->leading_p : &picture->trailing_p) += count;
        return picture->digits == 0 || (picture->leading_p == 0 && !picture->has_point);
    case 'V':
        picture->has_point = !picture->has_point;
        return picture->has_point && count == 1;
    case 'N':
    case 'G':
        picture->wide += count;
        picture->has_g |= symbol == 'G';
        return true;
    default:
        picture->characters += count;
        return strchr("XAZB0/,.+-*$E", symbol) != NULL;
    }
}

static bool count_symbols(const char *at, struct picture *picture)
{
    picture->is_signed = *at == 'S';
    for (at += picture->is_signed; *at != '\0';) {
        char symbol = *at++;
        size_t count = 1;

        if ((symbol == 'C' && *at == 'R') || (symbol == 'D' && *at == 'B')) {
            picture->characters += 2;
            return at[1] == '\0';
        }
        if (*at == '(') {
            char *end;

            count = strtoul(at + 1, &end, 10);
            if (!isdigit((unsigned char)at[1]) || *end != ')' || count == 0 ||
                count > MAX_COBOL_RECORD_BYTES) {
                return false;
            }
            at = end + 1;
        }
        if (!count_symbol(picture, symbol, count)) {
            return false;
        }
    }
    return picture->characters + picture->wide + picture->digits > 0;
}

static size_t binary_size(const struct cobol_item *item, enum cobol_binary_sizes sizes)
{
    size_t size = (size_t)ceil((item->digits * log2(10) + item->is_signed) / 8);

    if (sizes == COBOL_SIZES_ANY || (sizes == COBOL_SIZES_1_2_4_8 && size == 1)) {
        return size;
    }
    if (item->digits <= 4) {
        return 2;
    }
    return item->digits <= 9 ? 4 : 8;
}

/* These return what is wrong, or NULL. */
static const char *shape_number(struct cobol_item *item, const struct picture *picture,
                                const struct usage *usage, enum cobol_binary_sizes sizes)
{
    size_t digits = picture->digits;

    if (digits + picture->leading_p + picture->trailing_p > MAX_COBOL_DIGITS) {
        return "has more than 38 digits";
    }
    item->kind = usage->kind == COBOL_GROUP ? COBOL_ZONED : usage->kind;
    item->digits = (int)digits;
    item->scale = picture->leading_p > 0 ? (int)(picture->leading_p + digits)
                                         : (int)picture->fraction - (int)picture->trailing_p;
    item->is_signed = picture->is_signed;
    if (item->kind == COBOL_UNSIGNED_PACKED && item->is_signed) {
        item->kind = COBOL_PACKED;
    }
    item->sign_separate &= item->is_signed && item->kind == COBOL_ZONED;
    switch (item->kind) {
    case COBOL_ZONED:
        item->size = digits + item->sign_separate;
        return NULL;
    case COBOL_PACKED:
    case COBOL_UNSIGNED_PACKED:
        item->size = (digits + 1 + (item->kind == COBOL_PACKED)) / 2;
        return NULL;
    case COBOL_BINARY:
    case COBOL_NATIVE:
        item->size = binary_size(item, usage->fewest_bytes ? COBOL_SIZES_ANY : sizes);
        item->digits = usage->fewest_bytes || item->kind == COBOL_NATIVE ? 0 : item->digits;
        return digits > MAX_BINARY_DIGITS ? "is binary with more than 18 digits" : NULL;
    default:
        return "is a number of double-byte digits, which is not supported";
    }
}

static const char *shape_text(struct cobol_item *item, const struct picture *picture,
                              const struct usage *usage)
{
    size_t length = picture->characters + picture->wide + picture->digits;

    if (picture->is_signed) {
        return "has an S in a picture that is not a number's";
    }
    if (usage->fewest_bytes && length <= MAX_BINARY_BYTES) {
        item->kind = COBOL_BINARY;
        item->size = length;
        return NULL;
    }
    if (usage->kind >= COBOL_ZONED) {
        return "has the usage of a number, but the picture of text";
    }
    item->kind = usage->kind;
    if (item->kind == COBOL_GROUP && picture->wide > 0) {
        item->kind = picture->has_g ? COBOL_DBCS : COBOL_NATIONAL;
        item->maybe_dbcs = !picture->has_g;
    } else if (item->kind == COBOL_GROUP) {
        item->kind = COBOL_TEXT;
    }
    item->size = item->kind == COBOL_TEXT ? length : 2 * length;
    return NULL;
}

static const char *shape(struct cobol_item *item, const struct clauses *clauses,
                         enum cobol_binary_sizes sizes)
{
    static const struct usage display = {.kind = COBOL_GROUP};
    const struct usage *usage = clauses->usage != NULL ? clauses->usage : &display;
    struct picture picture = {0};

    if (usage->size > 0) {
        item->kind = usage->kind;
        item->size = usage->size;
        item->is_signed = !clauses->is_unsigned;
        return clauses->picture != NULL ? "has a picture, but a usage that takes none" : NULL;
    }
    if (clauses->picture == NULL) {
        return "has neither a picture nor members";
    }
    if (!count_symbols(clauses->picture, &picture)) {
        return "has a malformed picture";
    }
    return picture.characters + picture.wide > 0 ? shape_text(item, &picture, usage)
                                                 : shape_number(item, &picture, usage, sizes);
}

void reading_picture(struct reading *reading, struct cobol_item *item)
{
    const char *fault = shape(item, &reading->clauses[item->index], reading->sizes);

    if (fault != NULL) {
        reading_fail(reading, item->line,
                     "Compare the entry with the original, or cover its bytes with PIC X(n).",
                     "%s %s", cobol_name(item), fault);
    }
}

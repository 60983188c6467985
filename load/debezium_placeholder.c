/*
 * The texts that Debezium sends for a large value that the source left out, by the column's type.
 */
#include <openssl/evp.h>

#include "load/debezium.h"
#include "load/spell.h"

static const char *in_base64(struct slice bytes, struct arena *arena)
{
    unsigned char *text = arena_alloc(arena, bytes.length / 3 * 4 + 5);

    (void)EVP_EncodeBlock(text, (const unsigned char *)bytes.data, (int)bytes.length);
    return (const char *)text;
}

static const char *in_hex(struct slice bytes, struct arena *arena)
{
    struct buf text = {0};

    buf_add_hex(&text, bytes);

    const char *kept = arena_text(arena, buf_text(&text));

    buf_free(&text);
    return kept;
}

/* Java's UUID.nameUUIDFromBytes: version 3, without a name space. */
static const char *as_uuid(struct slice bytes, struct arena *arena)
{
    unsigned char digest[EVP_MAX_MD_SIZE] = {0};

    (void)EVP_Digest(bytes.data, bytes.length, digest, NULL, EVP_md5(), NULL);
    digest[6] = (digest[6] & 0x0F) | 0x30;
    digest[8] = (digest[8] & 0x3F) | 0x80;

    const char *hex = in_hex((struct slice){(const char *)digest, 16}, arena);

    return arena_printf(arena, "%.8s-%.4s-%.4s-%.4s-%.12s", hex, hex + 8, hex + 12, hex + 16,
                        hex + 20);
}

void debezium_spell_placeholder(struct debezium *self, const char *text, struct arena *arena)
{
    const char *forms[PLACEHOLDER_FORMS] = {
        text,
        in_base64(slice_of(text), arena),
        in_hex(slice_of(text), arena),
        as_uuid(slice_of(text), arena),
        arena_printf(arena, "{\"%s\":\"%s\"}", text, text),
    };

    for (size_t i = 0; i < PLACEHOLDER_FORMS; i++) {
        self->placeholders[i] = slice_of(forms[i]);
    }
}

bool debezium_is_placeholder(const struct debezium *self, struct slice text)
{
    for (size_t i = 0; i < PLACEHOLDER_FORMS; i++) {
        if (slice_equal(self->placeholders[i], text)) {
            return true;
        }
    }
    return false;
}

/*
 * Writes definition files: a commented template, and then one setting at a time.
 *
 * Any text without a line break survives the way through a file and config_parse.
 */
#ifndef DEFS_SETTINGS_H
#define DEFS_SETTINGS_H

#include "common/bytes.h"

enum settings_file {
    SETTINGS_SYSTEM, /* penstock.ini */
    SETTINGS_SOURCE, /* sources/NAME.ini */
    SETTINGS_FILE_COUNT,
};

/* The text of both files, from settings_template or from disk. Release each with buf_free. */
struct settings_texts {
    struct buf files[SETTINGS_FILE_COUNT];
};

/* Appends a new file, in which the main settings stand as comments that show their defaults. */
void settings_template(struct buf *text, enum settings_file file);

/*
 * Sets "SECTION.KEY", such as "stream.slot" or "endpoint east.connection", in the file that owns
 * the section, replacing an earlier value and keeping every other line. stream.id is hexadecimal.
 * An unknown name or a malformed value is ERROR_USAGE.
 */
bool settings_set(struct settings_texts *texts, const char *name, const char *value,
                  struct error *err);

/* The same for a user's "SECTION.KEY=VALUE", except that [stream] is refused. */
bool settings_assign(struct settings_texts *texts, const char *assignment, struct error *err);

/* Fails with ERROR_USAGE unless the name can be that of a source. */
bool settings_check_source_name(const char *name, struct error *err);

#endif

/*
 * The syntax of the .ini files.
 *
 * A comment begins with # or ; at the start of a line or after a blank. A value may stand in single
 * or double quotes; inside them nothing is special but that quote, which is written twice.
 */
#ifndef DEFS_INI_H
#define DEFS_INI_H

#include "common/bytes.h"
#include "common/memory.h"

/* A setting, or with key NULL a section's heading. Names are in lower case. */
struct ini_entry {
    size_t line;
    const char *section; /* "" before the first heading */
    const char *key;
    const char *value;
};

struct ini {
    size_t count;
    struct ini_entry *entries; /* in the order of the file */
};

/* Reports the lines that it cannot read, without quoting them, and returns the rest. */
struct ini ini_parse(struct arena *arena, const char *path, struct slice text,
                     struct problems *problems);

/* Takes a line off the front of the text, and returns it without its LF, CRLF or CR. */
struct slice ini_take_line(struct slice *text);

/* Whether the text could be a key or a section, and so is no stray part of a connection string. */
bool ini_is_name(struct slice text);

/* Appends a value, in quotes if it needs them. */
void ini_add_value(struct buf *text, const char *value);

#endif

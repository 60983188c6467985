/* Cuts an import definition into tokens. Private to its parser. */
#ifndef DEFS_IMPORT_DEF_TOKEN_H
#define DEFS_IMPORT_DEF_TOKEN_H

#include "defs/import_def.h"

enum token_kind {
    TOKEN_END,
    TOKEN_WORD, /* a keyword or a plain name, in lower case */
    TOKEN_QUOTED_NAME,
    TOKEN_STRING,
    TOKEN_NUMBER,
    TOKEN_SYMBOL,
};

struct token {
    enum token_kind kind;
    const char *text; /* without quotes */
    struct def_place at;
};

/* Only the first failure is kept. From then on every token is TOKEN_END, which ends every loop. */
struct parser {
    struct import_def *def;
    struct arena *arena;
    struct token token;
    struct def_place next;
    bool failed;
    struct error *err;
};

/* Sets def->text and reads the first token. */
void parser_start(struct parser *parser);
void parser_advance(struct parser *parser);

/* The hint may be NULL. */
void parser_fail(struct parser *parser, struct def_place at, const char *hint, const char *format,
                 ...) PRINTF_LIKE(4);

#endif

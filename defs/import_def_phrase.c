/*
 * The phrases that the statements of an import definition share: keywords, names and conditions.
 *
 * A word is a keyword only where the grammar has one, so nearly any name works without quotes.
 */
#include "defs/import_def_private.h"

bool parser_at(const struct parser *parser, const char *text)
{
    return (parser->token.kind == TOKEN_WORD || parser->token.kind == TOKEN_SYMBOL) &&
           strcmp(parser->token.text, text) == 0;
}

bool parser_take(struct parser *parser, const char *text)
{
    bool found = parser_at(parser, text);

    if (found) {
        parser_advance(parser);
    }
    return found;
}

void parser_expected(struct parser *parser, const char *what)
{
    parser_fail(parser, parser->token.at, NULL, "expected %s%s", what,
                parser->token.kind == TOKEN_END ? ", but the file ends" : "");
}

void parser_expect(struct parser *parser, const char *text)
{
    if (!parser_take(parser, text)) {
        parser_expected(parser, arena_printf(parser->arena, "\"%s\"", text));
    }
}

void parser_check_limit(struct parser *parser, size_t count, size_t limit, const char *what)
{
    if (count >= limit) {
        parser_fail(parser, parser->token.at, NULL, "there can be at most %zu %s", limit, what);
    }
}

struct def_name parser_take_token(struct parser *parser)
{
    struct def_name name = {parser->token.text, parser->token.at};

    parser_advance(parser);
    return name;
}

/* These are reserved in SQL too, and taking one for a name would hide a missing name. */
static bool at_reserved_word(const struct parser *parser)
{
    return parser_at(parser, "from") || parser_at(parser, "to") || parser_at(parser, "where") ||
           parser_at(parser, "having") || parser_at(parser, "group");
}

struct def_name parser_name(struct parser *parser, const char *what)
{
    if ((parser->token.kind != TOKEN_WORD && parser->token.kind != TOKEN_QUOTED_NAME) ||
        parser->token.text[0] == '\0' || at_reserved_word(parser)) {
        parser_expected(parser, what);
    }
    return parser_take_token(parser);
}

struct def_table parser_table(struct parser *parser)
{
    struct def_name first = parser_name(parser, "a table's name");

    if (parser_take(parser, ".")) {
        return (struct def_table){{first.text, parser_name(parser, "a table's name").text},
                                  first.at};
    }
    return (struct def_table){{"public", first.text}, first.at};
}

bool parser_at_literal(const struct parser *parser)
{
    return parser->token.kind == TOKEN_STRING || parser->token.kind == TOKEN_NUMBER ||
           parser_at(parser, "true") || parser_at(parser, "false");
}

static enum comparator parse_comparison(struct parser *parser)
{
    if (parser_take(parser, "is")) {
        bool negated = parser_take(parser, "not");

        parser_expect(parser, "null");
        return negated ? COMPARE_NOT_NULL : COMPARE_NULL;
    }
    for (enum comparator comparison = 0; comparison < COMPARE_NULL; comparison++) {
        if (parser_take(parser, comparison_text(comparison))) {
            return comparison;
        }
    }
    if (!parser_take(parser, "!=") && !parser_take(parser, "^=")) {
        parser_expected(parser, "=, <>, <, <=, >, >=, \"is null\" or \"is not null\"");
    }
    return COMPARE_UNEQUAL;
}

void parser_conditions(struct parser *parser, struct def_conditions *conditions)
{
    do {
        parser_check_limit(parser, conditions->count, MAX_CONDITIONS,
                           "conditions in a filter or range");

        struct def_condition *condition =
            ARENA_PUSH(parser->arena, conditions->items, conditions->count);

        condition->column = parser_name(parser, "a column's name");
        condition->comparison = parse_comparison(parser);
        condition->literal.text = "";
        if (condition->comparison < COMPARE_NULL) {
            if (!parser_at_literal(parser)) {
                parser_expected(parser, "'text', a number, true or false");
            }
            condition->literal = parser_take_token(parser);
        }
    } while (parser_take(parser, ",") || parser_take(parser, "and"));
    if (parser_at(parser, "or")) {
        parser_fail(parser, parser->token.at,
                    "Give each alternative a range, or a load into a table, of its own.",
                    "conditions cannot be joined by \"or\"");
    }
}

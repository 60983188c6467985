/*
 * Parses the statements of an import definition, by recursive descent.
 *
 * A word is a keyword only where the grammar has one, so nearly any name works without quotes.
 */
#include <stdlib.h>
#include <strings.h>

#include "defs/import_def_token.h"

static const struct {
    const char *word;
    enum field_kind kind;
} named_constants[] = {
    {"null", FIELD_NULL},
    {"reflect_kind", FIELD_REFLECT_KIND},
    {"extract_date", FIELD_EXTRACT_DATE},
    {"extract_time", FIELD_EXTRACT_TIME},
    {"extract_timestamp", FIELD_EXTRACT_TIMESTAMP},
    {"reflect_date", FIELD_REFLECT_DATE},
    {"reflect_time", FIELD_REFLECT_TIME},
    {"reflect_timestamp", FIELD_REFLECT_TIMESTAMP},
};

static bool looking_at(const struct parser *parser, const char *text)
{
    return (parser->token.kind == TOKEN_WORD || parser->token.kind == TOKEN_SYMBOL) &&
           strcmp(parser->token.text, text) == 0;
}

static bool take(struct parser *parser, const char *text)
{
    bool found = looking_at(parser, text);

    if (found) {
        parser_advance(parser);
    }
    return found;
}

static void expected(struct parser *parser, const char *what)
{
    parser_fail(parser, parser->token.at, NULL, "expected %s%s", what,
                parser->token.kind == TOKEN_END ? ", but the file ends" : "");
}

static void expect(struct parser *parser, const char *text)
{
    if (!take(parser, text)) {
        expected(parser, arena_printf(parser->arena, "\"%s\"", text));
    }
}

/* Call before adding one more. */
static void check_limit(struct parser *parser, size_t count, size_t limit, const char *what)
{
    if (count >= limit) {
        parser_fail(parser, parser->token.at, NULL, "there can be at most %zu %s", limit, what);
    }
}

static struct def_name take_token(struct parser *parser)
{
    struct def_name name = {parser->token.text, parser->token.at};

    parser_advance(parser);
    return name;
}

/* These are reserved in SQL too, and taking one for a name would hide a missing name. */
static bool at_reserved_word(const struct parser *parser)
{
    return looking_at(parser, "from") || looking_at(parser, "to") || looking_at(parser, "where") ||
           looking_at(parser, "having") || looking_at(parser, "group");
}

static struct def_name parse_name(struct parser *parser, const char *what)
{
    if ((parser->token.kind != TOKEN_WORD && parser->token.kind != TOKEN_QUOTED_NAME) ||
        parser->token.text[0] == '\0' || at_reserved_word(parser)) {
        expected(parser, what);
    }
    return take_token(parser);
}

static struct def_table parse_table(struct parser *parser)
{
    struct def_name first = parse_name(parser, "a table's name");

    if (take(parser, ".")) {
        return (struct def_table){{first.text, parse_name(parser, "a table's name").text},
                                  first.at};
    }
    return (struct def_table){{"public", first.text}, first.at};
}

static bool at_literal(const struct parser *parser)
{
    return parser->token.kind == TOKEN_STRING || parser->token.kind == TOKEN_NUMBER ||
           looking_at(parser, "true") || looking_at(parser, "false");
}

static const char *parse_string(struct parser *parser, const char *what)
{
    if (parser->token.kind != TOKEN_STRING || parser->token.text[0] == '\0') {
        expected(parser, what);
    }
    return take_token(parser).text;
}

static const struct def_exit *parse_exit(struct parser *parser, bool takes_changes)
{
    struct import_def *def = parser->def;
    struct def_exit *exit = ARENA_NEW(parser->arena, struct def_exit, 1);

    exit->index = def->exit_count;
    exit->takes_changes = takes_changes;
    exit->at = parser->token.at;
    exit->path = parse_string(parser, "the path of an exit, in single quotes");
    exit->argument = take(parser, "with") ? parse_string(parser, "'text' for the exit") : "";
    for (size_t i = 0; i < def->exit_count; i++) {
        const struct def_exit *known = def->exits[i];

        if (known->takes_changes == takes_changes && strcmp(known->path, exit->path) == 0 &&
            strcmp(known->argument, exit->argument) == 0) {
            return known;
        }
    }
    check_limit(parser, def->exit_count, MAX_EXITS, "different exits");
    *ARENA_PUSH(parser->arena, def->exits, def->exit_count) = exit;
    return exit;
}

static void parse_constant(struct parser *parser, struct def_field *field)
{
    for (size_t i = 0; i < COUNT_OF(named_constants); i++) {
        if (take(parser, named_constants[i].word)) {
            field->kind = named_constants[i].kind;
            return;
        }
    }
    if (!at_literal(parser)) {
        parser_fail(parser, parser->token.at,
                    "Write 'text', a number, true, false, null, reflect_kind, or extract_ or "
                    "reflect_ followed by date, time or timestamp.",
                    "expected a constant");
    }
    field->kind = FIELD_LITERAL;
    field->literal = take_token(parser).text;
}

static void parse_format(struct parser *parser)
{
    struct import_def *def = parser->def;
    struct def_format *format = ARENA_NEW(parser->arena, struct def_format, 1);
    struct lookup names = {0};

    check_limit(parser, def->format_count, MAX_FORMATS, "format statements");
    *ARENA_PUSH(parser->arena, def->formats, def->format_count) = format;
    expect(parser, "format");
    format->source = parse_table(parser);
    if (lookup_add(&def->format_by_source, parser->arena, format->source.name.schema,
                   format->source.name.name, format) != NULL) {
        parser_fail(parser, format->source.at, NULL, "this table has a format already");
    }
    expect(parser, "name");
    do {
        check_limit(parser, format->field_count, MAX_COLUMNS, "fields in a format");

        struct def_field *field = ARENA_PUSH(parser->arena, format->fields, format->field_count);

        field->name = parse_name(parser, "a field's name");
        if (lookup_add(&names, parser->arena, "", field->name.text, format) != NULL) {
            parser_fail(parser, field->name.at, NULL, "the format has this field already");
        }
        if (take(parser, "const")) {
            parse_constant(parser, field);
        } else if (take(parser, "by")) {
            field->exit = parse_exit(parser, false);
            format->converts = true;
        }
    } while (take(parser, "name"));
}

static enum comparator parse_comparison(struct parser *parser)
{
    if (take(parser, "is")) {
        bool negated = take(parser, "not");

        expect(parser, "null");
        return negated ? COMPARE_NOT_NULL : COMPARE_NULL;
    }
    for (enum comparator comparison = 0; comparison < COMPARE_NULL; comparison++) {
        if (take(parser, comparison_text(comparison))) {
            return comparison;
        }
    }
    if (!take(parser, "!=") && !take(parser, "^=")) {
        expected(parser, "=, <>, <, <=, >, >=, \"is null\" or \"is not null\"");
    }
    return COMPARE_UNEQUAL;
}

static void parse_conditions(struct parser *parser, struct def_conditions *conditions)
{
    do {
        check_limit(parser, conditions->count, MAX_CONDITIONS, "conditions in a filter or range");

        struct def_condition *condition =
            ARENA_PUSH(parser->arena, conditions->items, conditions->count);

        condition->column = parse_name(parser, "a column's name");
        condition->comparison = parse_comparison(parser);
        condition->literal.text = "";
        if (condition->comparison < COMPARE_NULL) {
            if (!at_literal(parser)) {
                expected(parser, "'text', a number, true or false");
            }
            condition->literal = take_token(parser);
        }
    } while (take(parser, ",") || take(parser, "and"));
    if (looking_at(parser, "or")) {
        parser_fail(parser, parser->token.at,
                    "Give each alternative a range, or a load into a table, of its own.",
                    "conditions cannot be joined by \"or\"");
    }
}

static void parse_items(struct parser *parser, struct def_load *load)
{
    do {
        check_limit(parser, load->item_count, MAX_COLUMNS, "fields in a load");

        struct def_item *item = ARENA_PUSH(parser->arena, load->items, load->item_count);

        item->field = parse_name(parser, load->item_count == 1 ? "\"*\" or a field's name"
                                                               : "a field's name");
        if (take(parser, "as")) {
            item->column = parse_name(parser, "a column's name");
        }
    } while (take(parser, ","));
}

static void parse_column_list(struct parser *parser, struct def_load *load)
{
    for (size_t i = 0; i < load->item_count; i++) {
        if (load->items[i].column.text != NULL) {
            parser_fail(parser, load->items[i].column.at, NULL,
                        "a load cannot have both \"as\" and a column list");
        }
    }
    do {
        check_limit(parser, load->column_count, MAX_COLUMNS, "columns in a load");
        *ARENA_PUSH(parser->arena, load->columns, load->column_count) =
            parse_name(parser, "a column's name");
    } while (take(parser, ","));
    expect(parser, ")");
}

static void parse_load_options(struct parser *parser, struct def_load *load)
{
    for (;;) {
        struct def_place at = parser->token.at;

        if (load->filter.count == 0 && take(parser, "where")) {
            parse_conditions(parser, &load->filter);
        } else if (take(parser, "soft")) {
            if (load->mode != LOAD_MIRROR) {
                parser_fail(parser, at, NULL,
                            "a load takes only one of by, timestamp, sqlconvopt1 and soft delete");
            }
            expect(parser, "delete");
            load->mode = LOAD_SOFT_DELETE;
            load->mark = parse_name(parser, "the name of the column that marks a deleted row");
        } else {
            return;
        }
    }
}

/* A row that went from one filter to the other could be inserted first and then deleted. */
static void check_twins(struct parser *parser, const struct def_load *earlier,
                        const struct def_load *load)
{
    if (load->exit != NULL && load->exit == earlier->exit) {
        parser_fail(parser, load->target.at,
                    "Give each load an argument of its own, after \"with\".",
                    "the load in line %zu hands the same table to this exit", earlier->at.line);
    }
    if (table_name_equal(earlier->target.name, load->target.name) && load->mode != LOAD_HISTORY &&
        load->mode != LOAD_EXIT && earlier->filter.count + load->filter.count > 0) {
        parser_fail(
            parser, load->target.at, "Give each filter a target table of its own.",
            "the load in line %zu has the same source and target, so neither can have a filter",
            earlier->at.line);
    }
}

static void register_load(struct parser *parser, struct def_load *load)
{
    struct import_def *def = parser->def;
    struct def_load *earlier = lookup_add(&def->load_by_source, parser->arena,
                                          load->source.name.schema, load->source.name.name, load);

    for (; earlier != NULL && earlier != load; earlier = earlier->next) {
        check_twins(parser, earlier, load);
        if (earlier->next == NULL) {
            earlier->next = load;
        }
    }
    lookup_add(&def->load_by_target, parser->arena, load->target.name.schema,
               load->target.name.name, load);
    *ARENA_PUSH(parser->arena, def->loads, def->load_count) = load;
}

static void parse_target(struct parser *parser, struct def_load *load)
{
    expect(parser, "to");
    if (take(parser, "timestamp")) {
        load->mode = LOAD_HISTORY;
    } else if (take(parser, "sqlconvopt1")) {
        load->mode = LOAD_MERGE;
    }
    load->target = parse_table(parser);
    if (take(parser, "(")) {
        parse_column_list(parser, load);
    }
}

static void parse_load(struct parser *parser)
{
    struct def_load *load = ARENA_NEW(parser->arena, struct def_load, 1);

    check_limit(parser, parser->def->load_count, MAX_LOADS, "load statements");
    load->at = parser->token.at;
    expect(parser, "load");
    if (!take(parser, "*")) {
        parse_items(parser, load);
    }
    expect(parser, "from");
    load->source = parse_table(parser);
    if (take(parser, "by")) {
        load->mode = LOAD_EXIT;
        load->target = (struct def_table){{"", ""}, parser->token.at};
        load->exit = parse_exit(parser, true);
    } else {
        parse_target(parser, load);
    }
    parse_load_options(parser, load);
    register_load(parser, load);
}

static size_t parse_endpoint(struct parser *parser)
{
    const struct source_config *config = parser->def->config;
    struct def_name name = parse_name(parser, "an endpoint's name");

    for (size_t i = 0; i < config->endpoint_count; i++) {
        if (strcasecmp(config->endpoints[i].name, name.text) == 0) {
            return i;
        }
    }
    parser_fail(parser, name.at,
                arena_printf(parser->arena, "Add [endpoint %s] to sources/%s.ini.", name.text,
                             config->name),
                "there is no endpoint \"%s\"", name.text);
    return 0;
}

static struct def_part *add_part(struct parser *parser, struct def_group *group, size_t endpoint)
{
    check_limit(parser, group->part_count, MAX_LANES, "lanes");

    struct def_part *part = ARENA_PUSH(parser->arena, group->parts, group->part_count);

    part->endpoint = endpoint;
    return part;
}

static void parse_hash(struct parser *parser, struct def_group *group, size_t endpoint)
{
    group->hashed = true;
    if (take(parser, "in")) {
        do {
            add_part(parser, group, parse_endpoint(parser));
        } while (take(parser, ","));
        return;
    }
    expect(parser, "divide");
    expect(parser, "into");

    char *end = NULL;
    long count = strtol(parser->token.text, &end, 10);

    if (parser->token.kind != TOKEN_NUMBER || *end != '\0' || count < 1 || count > MAX_LANES) {
        expected(parser, arena_printf(parser->arena, "a number from 1 to %d", MAX_LANES));
    }
    while (!parser->failed && count-- > 0) {
        add_part(parser, group, endpoint);
    }
    parser_advance(parser);
}

static void parse_parts(struct parser *parser, struct def_group *group)
{
    do {
        if (group->part_count > 0 && group->parts[group->part_count - 1].conditions.count == 0) {
            parser_fail(parser, parser->token.at, "Put the range without conditions last.",
                        "no row can reach this range, since the one before it takes them all");
        }
        size_t endpoint = take(parser, "in") ? parse_endpoint(parser) : 0;

        if (group->part_count == 0 && take(parser, "hash")) {
            parse_hash(parser, group, endpoint);
            return;
        }
        struct def_part *part = add_part(parser, group, endpoint);

        if (!take(parser, "other") && take(parser, "having")) {
            parse_conditions(parser, &part->conditions);
        }
    } while (looking_at(parser, "in") || looking_at(parser, "having") ||
             looking_at(parser, "other"));
}

static void check_group_name(struct parser *parser, struct def_name name)
{
    if (strcmp(name.text, TRANSACTION_GROUP) == 0 || strcmp(name.text, OTHER_GROUP) == 0) {
        parser_fail(parser, name.at, "Choose another.", "the name \"%s\" is reserved", name.text);
    }
    for (size_t i = 0; i < parser->def->group_count; i++) {
        if (strcmp(parser->def->groups[i]->name.text, name.text) == 0) {
            parser_fail(parser, name.at, NULL, "there is a group of this name already");
        }
    }
}

static void parse_group(struct parser *parser)
{
    struct import_def *def = parser->def;
    struct def_group *group = ARENA_NEW(parser->arena, struct def_group, 1);

    check_limit(parser, def->group_count, MAX_GROUPS, "groups");
    expect(parser, "group");
    group->name = parse_name(parser, "a group's name");
    check_group_name(parser, group->name);
    *ARENA_PUSH(parser->arena, def->groups, def->group_count) = group;
    expect(parser, "by");
    do {
        struct def_table table = parse_table(parser);
        const struct def_group *earlier = lookup_add(&def->group_by_table, parser->arena,
                                                     table.name.schema, table.name.name, group);

        if (earlier != NULL) {
            parser_fail(parser, table.at, NULL, "this table is in group \"%s\" already",
                        earlier->name.text);
        }
        *ARENA_PUSH(parser->arena, group->tables, group->table_count) = table;
    } while (take(parser, ","));
    parse_parts(parser, group);
}

static void parse_ignore(struct parser *parser)
{
    struct import_def *def = parser->def;

    do {
        struct def_table table = parse_table(parser);

        (void)lookup_add(&def->ignored_by_source, parser->arena, table.name.schema, table.name.name,
                         def);
        *ARENA_PUSH(parser->arena, def->ignored, def->ignored_count) = table;
    } while (take(parser, ","));
}

static void check_ignored(struct parser *parser)
{
    const struct import_def *def = parser->def;

    for (size_t i = 0; i < def->ignored_count; i++) {
        struct def_table table = def->ignored[i];

        if (lookup_find(&def->load_by_source, table.name.schema, table.name.name) != NULL) {
            parser_fail(parser, table.at, "Remove one of the two.",
                        "this table is ignored, but has a load");
        }
    }
}

static void join_formats(struct parser *parser)
{
    const struct import_def *def = parser->def;

    for (size_t i = 0; i < def->format_count; i++) {
        const struct def_table *source = &def->formats[i]->source;
        struct def_load *load =
            lookup_find(&def->load_by_source, source->name.schema, source->name.name);

        if (load == NULL) {
            parser_fail(parser, source->at, "Add a load from this table, or remove the format.",
                        "no load uses this format");
        }
        for (; load != NULL; load = load->next) {
            load->format = def->formats[i];
        }
    }
}

const struct import_def *import_def_parse(const struct source_config *config, struct arena *arena,
                                          struct error *err)
{
    struct import_def *def = ARENA_NEW(arena, struct import_def, 1);
    struct parser parser = {.def = def, .arena = arena, .err = err};

    def->config = config;
    parser_start(&parser);
    while (parser.token.kind != TOKEN_END) {
        if (looking_at(&parser, "format")) {
            parse_format(&parser);
        } else if (looking_at(&parser, "load")) {
            parse_load(&parser);
        } else if (looking_at(&parser, "group")) {
            parse_group(&parser);
        } else if (take(&parser, "ignore")) {
            parse_ignore(&parser);
        } else if (!take(&parser, ";")) {
            expected(&parser, "a format, load, ignore or group statement");
        }
    }
    join_formats(&parser);
    check_ignored(&parser);
    return parser.failed ? NULL : def;
}

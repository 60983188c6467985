/* Parses the group statement, which shares tables and their rows out among lanes. */
#include "defs/import_def_private.h"

#include <stdlib.h>
#include <strings.h>

static size_t parse_endpoint(struct parser *parser)
{
    const struct source_config *config = parser->def->config;
    struct def_name name = parser_name(parser, "an endpoint's name");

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
    parser_check_limit(parser, group->part_count, MAX_LANES, "lanes");

    struct def_part *part = ARENA_PUSH(parser->arena, group->parts, group->part_count);

    part->endpoint = endpoint;
    return part;
}

static void parse_hash(struct parser *parser, struct def_group *group, size_t endpoint)
{
    group->hashed = true;
    if (parser_take(parser, "in")) {
        do {
            add_part(parser, group, parse_endpoint(parser));
        } while (parser_take(parser, ","));
        return;
    }
    parser_expect(parser, "divide");
    parser_expect(parser, "into");

    char *end = NULL;
    long count = strtol(parser->token.text, &end, 10);

    if (parser->token.kind != TOKEN_NUMBER || *end != '\0' || count < 1 || count > MAX_LANES) {
        parser_expected(parser, arena_printf(parser->arena, "a number from 1 to %d", MAX_LANES));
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
        size_t endpoint = parser_take(parser, "in") ? parse_endpoint(parser) : 0;

        if (group->part_count == 0 && parser_take(parser, "hash")) {
            parse_hash(parser, group, endpoint);
            return;
        }
        struct def_part *part = add_part(parser, group, endpoint);

        if (!parser_take(parser, "other") && parser_take(parser, "having")) {
            parser_conditions(parser, &part->conditions);
        }
    } while (parser_at(parser, "in") || parser_at(parser, "having") || parser_at(parser, "other"));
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

void parser_group(struct parser *parser)
{
    struct import_def *def = parser->def;
    struct def_group *group = ARENA_NEW(parser->arena, struct def_group, 1);

    parser_check_limit(parser, def->group_count, MAX_GROUPS, "groups");
    parser_expect(parser, "group");
    group->name = parser_name(parser, "a group's name");
    check_group_name(parser, group->name);
    *ARENA_PUSH(parser->arena, def->groups, def->group_count) = group;
    parser_expect(parser, "by");
    do {
        struct def_table table = parser_table(parser);
        const struct def_group *earlier = lookup_add(&def->group_by_table, parser->arena,
                                                     table.name.schema, table.name.name, group);

        if (earlier != NULL) {
            parser_fail(parser, table.at, NULL, "this table is in group \"%s\" already",
                        earlier->name.text);
        }
        *ARENA_PUSH(parser->arena, group->tables, group->table_count) = table;
    } while (parser_take(parser, ","));
    parse_parts(parser, group);
}

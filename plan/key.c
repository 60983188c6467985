/* Chooses how a load finds the target row that an update or a delete means. */
#include "plan/builder.h"
#include "plan/types.h"

/* Whether an old row tells the column's value, and that value is never NULL. */
static bool pins_column(const struct load *load, const struct catalog_column *column)
{
    const struct column_def *source = load_source_of(load, column);
    const struct plan_column *filled = load->filled[column->index];

    if (source == NULL) {
        return filled != NULL && filled->origin->kind == FIELD_LITERAL &&
               (load->public.mode != LOAD_SOFT_DELETE || filled != load_mark(&load->public));
    }
    return source->identity && (column->not_null || !load->public.source->full_identity);
}

static const struct catalog_index *find_index(const struct load *load)
{
    const struct catalog_table *table = load->target->table;

    for (size_t i = 0; i < table->index_count; i++) {
        const struct catalog_index *index = &table->indexes[i];
        bool usable = index->finds_rows;

        for (size_t j = 0; usable && j < index->column_count; j++) {
            usable = pins_column(load, index->columns[j].column);
        }
        if (usable) {
            return index;
        }
    }
    return NULL;
}

static void add_key_column(const struct builder *builder, struct plan_load *load, size_t column)
{
    load->columns[column].in_key = true;
    *ARENA_PUSH(builder->kept, load->key, load->key_count) = (uint16_t)column;
}

static void match_unique(const struct builder *builder, struct load *load,
                         const struct catalog_index *index)
{
    struct plan_load *public = &load->public;

    public->match = MATCH_UNIQUE;
    load->rules.index = index->name;
    load->rules.exact_key = true;
    for (size_t i = 0; i < index->column_count; i++) {
        const struct index_column *part = &index->columns[i];
        const struct column_def *source = load_source_of(load, part->column);
        size_t column = (size_t)(load->filled[part->column->index] - public->columns);

        if (!public->columns[column].in_key) {
            add_key_column(builder, public, column);
            public->columns[column].sql_equals = part->sql_equals;
            public->columns[column].sql_collation = part->sql_collation;
        }
        if (public->columns[column].exit != NULL ||
            (source != NULL && types_spelling(source->base, part->column) == 0)) {
            load->rules.exact_key = false;
        }
    }
}

/* With a whole old row, rows that agree in the loaded columns are as good as each other. */
static bool match_scan(const struct builder *builder, struct load *load, struct error *err)
{
    struct plan_load *public = &load->public;
    const struct table_def *source = public->source;
    bool *matched = ARENA_NEW(builder->scratch, bool, source->column_count);

    public->match = MATCH_SCAN;
    for (size_t i = 0; i < public->column_count; i++) {
        const struct column_origin *origin = public->columns[i].origin;

        if (origin->kind == FIELD_COLUMN && source->columns[origin->source].identity) {
            matched[origin->source] = true;
            add_key_column(builder, public, i);
        } else if (origin->kind == FIELD_LITERAL) {
            add_key_column(builder, public, i);
        }
    }
    for (size_t i = 0; i < source->column_count && !source->full_identity; i++) {
        if (source->columns[i].identity && !matched[i]) {
            error_set(err, ERROR_USAGE,
                      "rows of %s cannot be found again without the source's key column \"%s\"",
                      public->target->display, source->columns[i].name);
            return error_hint(err, "Add that column to the load.");
        }
    }
    return true;
}

static bool has_identity(const struct table_def *source)
{
    bool any = source->full_identity;

    for (size_t i = 0; !any && i < source->column_count; i++) {
        any = source->columns[i].identity;
    }
    return any;
}

bool key_choose(const struct builder *builder, struct load *load, struct error *err)
{
    enum load_mode mode = load->public.mode;

    if (mode == LOAD_HISTORY || (mode == LOAD_MIRROR && !has_identity(load->public.source))) {
        load->public.match = MATCH_NONE;
        return true;
    }
    const struct catalog_index *index = find_index(load);

    if (index != NULL) {
        match_unique(builder, load, index);
        if (mode == LOAD_MIRROR && (builder->plan->config->import.on_conflict == CONFLICT_MERGE ||
                                    load->public.source->merges)) {
            load->public.mode = LOAD_MERGE;
        }
        return true;
    }
    if (mode != LOAD_MIRROR) {
        error_set(err, ERROR_OPERATOR, "%s needs a unique key on table %s",
                  mode == LOAD_MERGE ? "sqlconvopt1" : "soft delete", load->public.target->display);
        return error_hint(err,
                          "On the target, run: ALTER TABLE %s ADD PRIMARY KEY (...); with the "
                          "columns that the source's key fills.",
                          load->public.target->sql_name);
    }
    return match_scan(builder, load, err);
}

/* Turns the rows of one of Debezium's messages into a change, by the schema that came with them. */
#include <xxhash.h>

#include "load/debezium.h"

struct table_notes {
    XXH128_hash_t schema; /* that the fields' types are from */
    struct slice database;
    bool sends_old_rows; /* an update has had one */
    size_t field_count;
    struct field *fields; /* by the column's index */
};

struct reader {
    struct debezium *self;
    struct json_input *in;
    struct json_table *table;
    struct table_notes *notes;
    bool has_placeholder; /* the row that was read last */
    struct error *err;
};

static struct table_notes *notes_of(struct json_input *in, struct json_table *table)
{
    if (table->context == NULL) {
        table->context = ARENA_NEW(&in->kept, struct table_notes, 1);
    }
    return table->context;
}

bool debezium_check_database(struct json_input *in, struct json_table *table,
                             const struct node *database, struct error *err)
{
    struct slice *known = &notes_of(in, table)->database;

    if (database == NULL) {
        return true;
    }
    if (known->data == NULL) {
        *known = (struct slice){arena_copy(&in->kept, database->text.data, database->text.length),
                                database->text.length};
    }
    return slice_equal(*known, database->text) ||
           json_refuse(in, database, err,
                       "Split the input by \"source.db\", and load the parts separately.",
                       "tables of two databases would both be taken for %s", table->table->display);
}

/* NULL on failure. It is valid until the next call. */
static struct field *find_field(struct reader *reader, size_t position, const struct node *name)
{
    const struct load_column *column =
        json_column(reader->in, reader->table, position, name, reader->err);
    struct table_notes *notes = reader->notes;

    if (column == NULL) {
        return NULL;
    }
    while (notes->field_count <= column->index) {
        (void)ARENA_PUSH(&reader->in->kept, notes->fields, notes->field_count);
    }
    notes->fields[column->index].column = column;
    return &notes->fields[column->index];
}

static bool read_types(struct reader *reader, const struct node *fields)
{
    size_t position = 0;

    if (!node_is(fields, NODE_ARRAY)) {
        return true;
    }
    FOR_EACH_ELEMENT (schema, fields) {
        struct field *field = find_field(reader, position++, node_member(schema, "field"));

        if (field == NULL) {
            return false;
        }
        field->type = debezium_type(schema);
    }
    return true;
}

/* The old row's schema is the same as the new one's. */
static const struct node *row_schema(const struct node *envelope)
{
    const struct node *parts = node_member(envelope, "fields");

    if (!node_is(parts, NODE_ARRAY)) {
        return NULL;
    }
    FOR_EACH_ELEMENT (part, parts) {
        const struct node *name = node_member(part, "field");

        if (node_says(name, "before") || node_says(name, "after")) {
            return node_member(part, "fields");
        }
    }
    return NULL;
}

static bool follow_schema(struct reader *reader, const struct node *envelope)
{
    struct table_notes *notes = reader->notes;
    const struct node *fields = row_schema(envelope);
    XXH128_hash_t digest =
        fields != NULL ? XXH3_128bits(fields->text.data, fields->text.length) : (XXH128_hash_t){0};

    if (XXH128_isEqual(digest, notes->schema)) {
        return true;
    }
    notes->schema = digest;
    for (size_t i = 0; i < notes->field_count; i++) {
        notes->fields[i] = (struct field){0};
    }
    return read_types(reader, fields);
}

static bool read_row(struct reader *reader, enum row_age age, const struct node *row)
{
    size_t position = 0;
    struct value value;

    reader->has_placeholder = false;
    if (!node_is(row, NODE_OBJECT)) {
        return json_refuse(reader->in, row, reader->err, ENVELOPE_HINT,
                           "\"%s\" is missing, or is no object",
                           age == ROW_OLD ? "before" : "after");
    }
    FOR_EACH_MEMBER (name, row) {
        struct field *field = find_field(reader, position++, name);

        if (field == NULL) {
            return false;
        }
        if (!debezium_value(reader->self, field, name + 1, &value, reader->err)) {
            return error_context(reader->err, "column \"%s\" of %s", field->column->name,
                                 reader->table->table->display);
        }
        reader->has_placeholder |= value.length == VALUE_ABSENT;
        if (!json_set(reader->in, age, field->column, value, reader->err)) {
            return false;
        }
    }
    return true;
}

/* A router of topics adds a field of its own to the key. */
static bool declare_key(struct reader *reader, const struct node *key)
{
    const struct load_column *columns[MAX_COLUMNS];
    size_t count = 0;

    if (!node_is(key, NODE_OBJECT)) {
        return true;
    }
    FOR_EACH_MEMBER (name, key) {
        if (count < MAX_COLUMNS && !node_says(name, "__dbz__physicalTableIdentifier")) {
            columns[count] = json_column(reader->in, reader->table, count, name, reader->err);
            if (columns[count++] == NULL) {
                return false;
            }
        }
    }
    load_set_key(reader->table->table, columns, count);
    return true;
}

static bool read_old_row(struct reader *reader, enum record_kind kind, const struct node *row)
{
    struct load_table *table = reader->table->table;

    /* Unless the identity is FULL, PostgreSQL's connector fills a deleted row up with zeros. */
    reader->notes->sends_old_rows |= kind == RECORD_UPDATE;
    table->old_rows_padded = reader->self->is_postgres && !reader->notes->sends_old_rows;
    if (!read_row(reader, ROW_OLD, row)) {
        return false;
    }
    return !reader->has_placeholder || load_has_key(table) ||
           json_refuse(reader->in, row, reader->err, "Give the target's table a primary key.",
                       "an old row of %s lacks a large value, so it may stand for several",
                       table->display);
}

static bool read_change(struct reader *reader, const struct debezium_rows *rows)
{
    enum record_kind kind = rows->kind;
    const struct node *key = rows->key;
    const struct node *before = rows->before;

    if (kind == RECORD_DELETE && before == NULL && node_is(key, NODE_OBJECT)) {
        before = key;
    }
    bool has_old_row = kind != RECORD_INSERT && before != NULL;

    if (!declare_key(reader, key) || (has_old_row && !read_old_row(reader, kind, before)) ||
        (kind != RECORD_DELETE && !read_row(reader, ROW_NEW, rows->after))) {
        return false;
    }
    if (kind == RECORD_INSERT && reader->has_placeholder) {
        return json_refuse(reader->in, NULL, reader->err,
                           "Its key has probably changed. Set REPLICA IDENTITY FULL at the source, "
                           "or use the connector's ReselectColumnsPostProcessor.",
                           "a new row of %s has the placeholder for an unavailable value",
                           reader->table->table->display);
    }
    return json_change(reader->in, reader->table, kind, has_old_row, reader->err);
}

bool debezium_change(struct debezium *self, struct json_table *table,
                     const struct debezium_rows *rows, struct error *err)
{
    struct reader reader = {self, self->in, table, notes_of(self->in, table), false, err};

    return follow_schema(&reader, rows->schema) && read_change(&reader, rows);
}

/* Turns one of Debezium's messages into a change, or into the bounds of a transaction. */
#include <xxhash.h>

#include "load/debezium.h"

#define ENVELOPE_HINT                                                                          \
    "Check --format. The connector must write its whole envelope with JsonConverter, without " \
    "ExtractNewRecordState."

struct table_notes {
    XXH128_hash_t schema; /* that the fields' types are from */
    struct slice database;
    bool sends_old_rows; /* an update has had one */
    size_t field_count;
    struct field *fields; /* by the column's index */
};

enum envelope_member {
    OP,
    BEFORE,
    AFTER,
    SOURCE,
    TRANSACTION,
    ENVELOPE_MEMBERS
};

static const struct slice envelope_names[ENVELOPE_MEMBERS] = {
    [OP] = NODE_NAME("op"),
    [BEFORE] = NODE_NAME("before"),
    [AFTER] = NODE_NAME("after"),
    [SOURCE] = NODE_NAME("source"),
    [TRANSACTION] = NODE_NAME("transaction"),
};

/* From TX_ID on, each is some connector's name for the transaction. */
enum source_member {
    CONNECTOR,
    DB,
    SCHEMA,
    TABLE,
    TS_MS,
    TS_US,
    TX_ID,
    GTID,
    COMMIT_LSN,
    SOURCE_MEMBERS
};

static const struct slice source_names[SOURCE_MEMBERS] = {
    [CONNECTOR] = NODE_NAME("connector"),
    [DB] = NODE_NAME("db"),
    [SCHEMA] = NODE_NAME("schema"),
    [TABLE] = NODE_NAME("table"),
    [TS_MS] = NODE_NAME("ts_ms"),
    [TS_US] = NODE_NAME("ts_us"),
    [TX_ID] = NODE_NAME("txId"),
    [GTID] = NODE_NAME("gtid"),
    [COMMIT_LSN] = NODE_NAME("commit_lsn"),
};

struct event {
    struct debezium *self;
    struct json_input *in;
    const struct node *envelope[ENVELOPE_MEMBERS];
    const struct node *source[SOURCE_MEMBERS];
    struct json_table *table;
    struct table_notes *state;
    bool has_placeholder; /* the row that was read last */
    struct error *err;
};

/* NULL on failure. It is valid until the next call. */
static struct field *find_field(struct event *event, size_t position, const struct node *name)
{
    const struct load_column *column =
        json_column(event->in, event->table, position, name, event->err);
    struct table_notes *state = event->state;

    if (column == NULL) {
        return NULL;
    }
    while (state->field_count <= column->index) {
        (void)ARENA_PUSH(&event->in->kept, state->fields, state->field_count);
    }
    state->fields[column->index].column = column;
    return &state->fields[column->index];
}

static bool read_types(struct event *event, const struct node *fields)
{
    size_t position = 0;

    if (!node_is(fields, NODE_ARRAY)) {
        return true;
    }
    FOR_EACH_ELEMENT (schema, fields) {
        struct field *field = find_field(event, position++, node_member(schema, "field"));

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

static bool follow_schema(struct event *event, const struct node *envelope)
{
    struct table_notes *state = event->state;
    const struct node *fields = row_schema(envelope);
    XXH128_hash_t digest =
        fields != NULL ? XXH3_128bits(fields->text.data, fields->text.length) : (XXH128_hash_t){0};

    if (XXH128_isEqual(digest, state->schema)) {
        return true;
    }
    state->schema = digest;
    for (size_t i = 0; i < state->field_count; i++) {
        state->fields[i] = (struct field){0};
    }
    return read_types(event, fields);
}

static bool read_row(struct event *event, enum row_age age, const struct node *row)
{
    size_t position = 0;
    struct value value;

    event->has_placeholder = false;
    if (!node_is(row, NODE_OBJECT)) {
        return json_refuse(event->in, row, event->err, ENVELOPE_HINT,
                           "\"%s\" is missing, or is no object",
                           age == ROW_OLD ? "before" : "after");
    }
    FOR_EACH_MEMBER (name, row) {
        struct field *field = find_field(event, position++, name);

        if (field == NULL) {
            return false;
        }
        if (!debezium_value(event->self, field, name + 1, &value, event->err)) {
            return error_context(event->err, "column \"%s\" of %s", field->column->name,
                                 event->table->table->display);
        }
        event->has_placeholder |= value.length == VALUE_ABSENT;
        if (!json_set(event->in, age, field->column, value, event->err)) {
            return false;
        }
    }
    return true;
}

/* A router of topics adds a field of its own to the key. */
static bool declare_key(struct event *event, const struct node *key)
{
    const struct load_column *columns[MAX_COLUMNS];
    size_t count = 0;

    if (!node_is(key, NODE_OBJECT)) {
        return true;
    }
    FOR_EACH_MEMBER (name, key) {
        if (count < MAX_COLUMNS && !node_says(name, "__dbz__physicalTableIdentifier")) {
            columns[count] = json_column(event->in, event->table, count, name, event->err);
            if (columns[count++] == NULL) {
                return false;
            }
        }
    }
    load_set_key(event->table->table, columns, count);
    return true;
}

static bool read_old_row(struct event *event, enum record_kind kind, const struct node *row)
{
    struct load_table *table = event->table->table;

    /* Unless the identity is FULL, PostgreSQL's connector fills a deleted row up with zeros. */
    event->state->sends_old_rows |= kind == RECORD_UPDATE;
    table->old_rows_padded = event->self->is_postgres && !event->state->sends_old_rows;
    if (!read_row(event, ROW_OLD, row)) {
        return false;
    }
    return !event->has_placeholder || load_has_key(table) ||
           json_refuse(event->in, row, event->err, "Give the target's table a primary key.",
                       "an old row of %s lacks a large value, so it may stand for several",
                       table->display);
}

static bool read_change(struct event *event, enum record_kind kind, const struct node *key)
{
    const struct node *before = event->envelope[BEFORE];

    if (kind == RECORD_DELETE && before == NULL && node_is(key, NODE_OBJECT)) {
        before = key;
    }
    bool has_old_row = kind != RECORD_INSERT && before != NULL;

    if (!declare_key(event, key) || (has_old_row && !read_old_row(event, kind, before)) ||
        (kind != RECORD_DELETE && !read_row(event, ROW_NEW, event->envelope[AFTER]))) {
        return false;
    }
    if (kind == RECORD_INSERT && event->has_placeholder) {
        return json_refuse(event->in, NULL, event->err,
                           "Its key has probably changed. Set REPLICA IDENTITY FULL at the source, "
                           "or use the connector's ReselectColumnsPostProcessor.",
                           "a new row of %s has the placeholder for an unavailable value",
                           event->table->table->display);
    }
    return json_change(event->in, event->table, kind, has_old_row, event->err);
}

/* PostgreSQL's connector adds each message's own position to the transaction's number. */
static struct slice transaction_id(const struct debezium *self, const struct node *id)
{
    const char *colon = self->is_postgres ? memchr(id->text.data, ':', id->text.length) : NULL;

    return colon != NULL ? (struct slice){id->text.data, (size_t)(colon - id->text.data)}
                         : id->text;
}

static bool is_open(struct debezium *self, const struct node *id)
{
    struct node open = {.text = slice_of(buf_text(&self->transaction))};

    return slice_equal(transaction_id(self, &open), transaction_id(self, id));
}

static void open_transaction(struct debezium *self, const struct node *id, bool marked)
{
    self->transaction.length = 0;
    self->marked = marked;
    self->has_changes = false;
    if (id == NULL) {
        load_commit(self->in->load);
        return;
    }
    buf_add(&self->transaction, id->text.data, id->text.length);
    load_begin(self->in->load, 0, marked ? HOLD_UNTIL_COMMIT : HOLD_UNTIL_IDLE);
}

static wall_time_us commit_time(const struct event *event)
{
    const int64_t last_ms = INT64_C(253402300799999); /* of the year 9999 */
    int64_t time = 0;

    if (node_integer(event->source[TS_US], &time) && time > 0 && time / 1000 <= last_ms) {
        return time;
    }
    return node_integer(event->source[TS_MS], &time) && time > 0 && time <= last_ms ? time * 1000
                                                                                    : 0;
}

/* Markers have a topic of their own, so a change need not belong to the BEGIN before it. */
static void place_in_transaction(const struct event *event)
{
    struct debezium *self = event->self;
    const struct node *id = node_member(event->envelope[TRANSACTION], "id");

    for (size_t i = TX_ID; id == NULL && !self->marked && i < SOURCE_MEMBERS; i++) {
        id = event->source[i];
    }
    if (id != NULL ? !is_open(self, id) : !self->marked && self->transaction.length > 0) {
        open_transaction(self, id, false);
    }
    self->has_changes = true;
    load_date(event->in->load, commit_time(event));
}

static void note_connector(struct debezium *self, const struct node *connector)
{
    self->is_postgres = node_says(connector, "postgresql");
    self->is_oracle = node_says(connector, "oracle");
    self->is_sql_server = node_says(connector, "sqlserver");
    self->ends_late = self->is_sql_server || node_says(connector, "db2");
}

/* One connector can serve several databases, whose schemas are named alike. */
static bool find_notes(struct event *event)
{
    const struct node *database = event->source[DB];
    struct arena *kept = &event->in->kept;

    if (event->table->context == NULL) {
        event->table->context = ARENA_NEW(kept, struct table_notes, 1);
    }
    event->state = event->table->context;
    if (database == NULL) {
        return true;
    }
    struct slice *known = &event->state->database;

    if (known->data == NULL) {
        *known = (struct slice){arena_copy(kept, database->text.data, database->text.length),
                                database->text.length};
    }
    return slice_equal(*known, database->text) ||
           json_refuse(event->in, database, event->err,
                       "Split the input by \"source.db\", and load the parts separately.",
                       "tables of two databases would both be taken for %s",
                       event->table->table->display);
}

static bool read_data(struct event *event, const struct node *schema, const struct node *key)
{
    static const struct {
        const char *op;
        enum record_kind kind;
    } kinds[] = {{"c", RECORD_INSERT},
                 {"u", RECORD_UPDATE},
                 {"d", RECORD_DELETE},
                 {"r", RECORD_INSERT},
                 {"t", RECORD_PURGE}};
    const struct node *const *source = event->source;
    size_t i = 0;

    while (!node_says(event->envelope[OP], kinds[i].op)) {
        if (++i == COUNT_OF(kinds)) {
            return json_refuse(event->in, event->envelope[OP], event->err, ENVELOPE_HINT,
                               "\"op\" is none of c, r, u, d, t and m");
        }
    }
    if (source[TABLE] == NULL) {
        return json_refuse(event->in, NULL, event->err, ENVELOPE_HINT, "\"source\" names no table");
    }
    note_connector(event->self, source[CONNECTOR]);
    event->table = json_table(event->in, source[SCHEMA] != NULL ? source[SCHEMA] : source[DB],
                              source[TABLE], event->err);
    if (event->table == NULL || event->table->table->ignored) {
        return event->table != NULL;
    }
    if (!find_notes(event)) {
        return false;
    }
    place_in_transaction(event);
    if (kinds[i].kind == RECORD_PURGE) {
        return load_purge(event->in->load, event->table->table, event->err);
    }
    return follow_schema(event, schema) && read_change(event, kinds[i].kind, key);
}

static bool is_heartbeat(const struct node *payload)
{
    return payload->size == 3 && node_says(payload + 1, "ts_ms");
}

static bool is_schema_change(const struct node *payload)
{
    return node_has(payload, "source") &&
           (node_has(payload, "ddl") || node_has(payload, "tableChanges"));
}

static bool is_marker(const struct node *payload)
{
    const struct node *status = node_member(payload, "status");

    return (node_says(status, "BEGIN") || node_says(status, "END")) && node_has(payload, "id");
}

bool debezium_knows(const struct node *payload)
{
    return (node_has(payload, "op") && node_has(payload, "source")) || is_marker(payload) ||
           is_schema_change(payload) || is_heartbeat(payload);
}

bool debezium_refuse_stranger(struct debezium *self, struct error *err)
{
    return json_refuse(self->in, NULL, err, ENVELOPE_HINT, "this is no message of Debezium");
}

bool debezium_event(struct debezium *self, const struct node *payload, const struct node *schema,
                    const struct node *key, struct error *err)
{
    struct event event = {.self = self, .in = self->in, .err = err};

    if (!json_pick(self->in, payload, envelope_names, ENVELOPE_MEMBERS, event.envelope, err) ||
        !json_pick(self->in, event.envelope[SOURCE], source_names, SOURCE_MEMBERS, event.source,
                   err)) {
        return false;
    }
    if (event.envelope[OP] != NULL) {
        return node_says(event.envelope[OP], "m") || read_data(&event, schema, key);
    }
    if (is_marker(payload)) {
        const struct node *id = node_member(payload, "id");

        if (node_says(node_member(payload, "status"), "BEGIN")) {
            open_transaction(self, id, id != NULL);
        } else if (id != NULL && (self->marked || is_open(self, id))) {
            open_transaction(self, NULL, false);
        }
        return true;
    }
    self->schema_changes += is_schema_change(payload);
    return is_schema_change(payload) || is_heartbeat(payload) ||
           debezium_refuse_stranger(self, err);
}

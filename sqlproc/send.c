/* Groups rows by shape, and chooses and encodes the statement for each group. */
#include "sqlproc/send.h"

#include <sys/param.h>

#include "common/sql.h"
#include "sqlproc/sort.h"
#include "sqlproc/statement.h"

enum {
    MIN_COPY_ROWS = 2000, /* below this, COPY's speed does not make up for its round trips */
    COPY_CHUNK_BYTES = 64 * 1024,
    KEPT_WIRE_BYTES = 32 * 1024 * 1024,
    MAX_SHAPES = 10000,
};

/* Parameters go in binary form. That of text is the text itself. */
static const struct wire_type {
    Oid scalar;
    Oid array;
    int32_t bytes; /* of an integer */
} wire_types[] = {
    [FORM_TEXT] = {25, 1009, 0},
    [FORM_INT2] = {21, 1005, 2},
    [FORM_INT4] = {23, 1007, 4},
    [FORM_INT8] = {20, 1016, 8},
};

struct group {
    struct shape *shape;
    const struct row *const *rows;
    size_t count;
};

void sender_free(struct sender *sender)
{
    shapes_free(&sender->shapes);
    buf_free(&sender->wire);
    buf_free(&sender->sql);
}

bool sender_prune(struct sender *sender, struct error *err)
{
    if (shapes_count(&sender->shapes) <= MAX_SHAPES) {
        return true;
    }
    shapes_free(&sender->shapes);
    return session_forget(sender->session, err);
}

static struct value value_for(const struct row *row, struct parameter parameter)
{
    return (parameter.from_match ? row->op.match : row->op.values)[parameter.column];
}

/* A length and the bytes, which is how an array holds an element. */
static void add_element(struct buf *wire, struct value value, enum column_form form)
{
    int32_t bytes = wire_types[form].bytes;
    char number[sizeof(uint64_t)];

    if (value.length < 0) {
        value.length = VALUE_NULL;
    } else if (form != FORM_TEXT) {
        store_u64(number, (uint64_t)value_integer(value));
        value = (struct value){number + sizeof(number) - bytes, bytes};
    }
    record_add_value(wire, value);
}

static void add_array(struct buf *wire, struct group group, struct parameter parameter)
{
    size_t start = wire->length;

    buf_add_u32(wire, 0); /* room for the length of the whole */
    buf_add_u32(wire, 1); /* dimensions */
    buf_add_u32(wire, 0); /* flags, which the server works out itself */
    buf_add_u32(wire, wire_types[parameter.form].scalar);
    buf_add_u32(wire, (uint32_t)group.count);
    buf_add_u32(wire, 1); /* lower bound */
    for (size_t i = 0; i < group.count; i++) {
        add_element(wire, value_for(group.rows[i], parameter), parameter.form);
    }
    store_u32(wire->data + start, (uint32_t)(wire->length - start - sizeof(uint32_t)));
}

/* The arguments point into the sender's wire buffer. */
static struct arguments encode(struct sender *sender, struct group group)
{
    static const char *values[2 * MAX_COLUMNS];
    static Oid types[2 * MAX_COLUMNS];
    static int lengths[2 * MAX_COLUMNS];
    static int formats[2 * MAX_COLUMNS];
    const struct shape *shape = group.shape;

    buf_clear(&sender->wire, KEPT_WIRE_BYTES);
    for (size_t i = 0; i < shape->parameter_count; i++) {
        struct parameter parameter = shape->parameters[i];

        if (group.count > 1) {
            add_array(&sender->wire, group, parameter);
            types[i] = wire_types[parameter.form].array;
        } else {
            add_element(&sender->wire, value_for(group.rows[0], parameter), parameter.form);
            types[i] = wire_types[parameter.form].scalar;
        }
    }
    struct scan wire = scan_of(buf_slice(&sender->wire));

    for (size_t i = 0; i < shape->parameter_count; i++) {
        int32_t length = (int32_t)scan_u32(&wire);

        formats[i] = 1;
        lengths[i] = MAX(length, 0);
        values[i] = length >= 0 ? scan_bytes(&wire, (size_t)length) : NULL;
    }
    return (struct arguments){(int)shape->parameter_count, types, values, lengths, formats};
}

static bool send_statement(struct sender *sender, struct group group, struct error *err)
{
    struct shape *shape = group.shape;
    bool many = group.count > 1;
    bool scans = shape->load->match == MATCH_SCAN && group.rows[0]->op.match != NULL;
    struct statement *statement = many ? &shape->many : &shape->one;
    struct arguments arguments = encode(sender, group);

    if (shape->action != ROW_INSERT &&
        !session_plan_for(sender->session, scans ? PLANNING_SCAN : PLANNING_LOOKUP, err)) {
        return false;
    }
    if (!session_is_prepared(sender->session, statement)) {
        sender->sql.length = 0;
        statement_write(shape, many, &sender->sql);
        if (!session_prepare(sender->session, statement, buf_text(&sender->sql), &arguments,
                             group.rows[0], err)) {
            return false;
        }
    }
    return session_execute(sender->session, statement, &arguments, group.rows[0], err);
}

static void add_copy_row(struct buf *wire, const struct shape *shape, const struct row *row)
{
    for (size_t i = 0; i < shape->parameter_count; i++) {
        struct value value = row->op.values[shape->parameters[i].column];

        if (value.length < 0) {
            buf_add(wire, "\\N", 2);
        } else {
            sql_add_copy_field(wire, (struct slice){value.data, (size_t)value.length});
        }
        buf_add_char(wire, i + 1 < shape->parameter_count ? '\t' : '\n');
    }
}

static bool send_copy(struct sender *sender, struct group group, struct error *err)
{
    sender->sql.length = 0;
    statement_write_copy(group.shape, &sender->sql);

    struct pg *pg = session_copy_begin(sender->session, buf_text(&sender->sql), group.rows[0], err);

    if (pg == NULL) {
        return false;
    }
    buf_clear(&sender->wire, KEPT_WIRE_BYTES);
    for (size_t i = 0; i < group.count; i++) {
        add_copy_row(&sender->wire, group.shape, group.rows[i]);
        if (sender->wire.length >= COPY_CHUNK_BYTES || i + 1 == group.count) {
            if (!pg_copy_put(pg, buf_slice(&sender->wire), err)) {
                return false;
            }
            sender->wire.length = 0;
        }
    }
    return session_copy_end(sender->session, group.count, err);
}

static bool send_group(struct sender *sender, struct group group, struct error *err)
{
    if (!group.shape->takes_arrays) {
        for (size_t i = 0; i < group.count; i++) {
            if (!send_statement(sender, (struct group){group.shape, &group.rows[i], 1}, err)) {
                return false;
            }
        }
        return true;
    }
    if (group.shape->action == ROW_INSERT && group.count >= MIN_COPY_ROWS) {
        return send_copy(sender, group, err);
    }
    return send_statement(sender, group, err);
}

static const struct row **row_array(struct sender *sender, size_t count)
{
    return arena_alloc(sender->scratch, count * sizeof(const struct row *));
}

/* Returns the shapes that got rows, linked. Whoever sends a shape's rows resets its count. */
static struct shape *sort_into_shapes(struct sender *sender, const struct row_list *rows)
{
    struct shape **shapes = arena_alloc(sender->scratch, rows->count * sizeof(struct shape *));
    struct shape *used = NULL;
    struct shape **tail = &used;
    size_t at = 0;

    for (const struct row *row = rows->first; row != NULL; row = row->next) {
        struct shape *shape = shapes_find(&sender->shapes, row);

        if (shape->row_count++ == 0) {
            *tail = shape;
            tail = &shape->next_used;
        }
        shapes[at++] = shape;
    }
    *tail = NULL;
    for (struct shape *shape = used; shape != NULL; shape = shape->next_used) {
        shape->rows = row_array(sender, shape->row_count);
        shape->row_count = 0;
    }
    at = 0;
    for (const struct row *row = rows->first; row != NULL; row = row->next) {
        struct shape *shape = shapes[at++];

        shape->rows[shape->row_count++] = row;
    }
    return used;
}

bool send_set(struct sender *sender, const struct row_list *rows, struct error *err)
{
    bool sent = true;

    for (struct shape *shape = sort_into_shapes(sender, rows); shape != NULL;
         shape = shape->next_used) {
        if (sent) {
            sort_by_key(shape->rows, shape->row_count, sender->scratch);
            sent = send_group(sender, (struct group){shape, shape->rows, shape->row_count}, err);
        }
        shape->row_count = 0;
    }
    return sent;
}

static bool insert_alike(const struct row *a, const struct row *b)
{
    return a->op.action == ROW_INSERT && b->op.action == ROW_INSERT && a->load == b->load;
}

bool send_sequence(struct sender *sender, const struct row_list *rows, struct error *err)
{
    const struct row **run = row_array(sender, rows->count);
    size_t count = 0;

    for (const struct row *row = rows->first; row != NULL; row = row->next) {
        run[count++] = row;
        if (row->next == NULL || !insert_alike(row, row->next)) {
            if (!send_group(sender, (struct group){shapes_find(&sender->shapes, row), run, count},
                            err)) {
                return false;
            }
            count = 0;
        }
    }
    return true;
}

bool send_row(struct sender *sender, const struct row *row, struct error *err)
{
    return send_statement(sender, (struct group){shapes_find(&sender->shapes, row), &row, 1}, err);
}

/* Groups rows by shape, and chooses and encodes the statement for each group. */
#include "sqlproc/send.h"

#include <sys/param.h>

#include "common/sql.h"
#include "sqlproc/sort.h"
#include "sqlproc/statement.h"

enum {
    MIN_COPY_ROWS = 2000, /* below this, COPY's speed does not make up for its round trips */
    COPY_CHUNK_BYTES = 64 * 1024,
    STATEMENT_BYTES = 256 * 1024, /* stays in the server's cache, and is soon under way */
    KEPT_WIRE_BYTES = 8 * 1024 * 1024,
    MAX_SHAPES = 10000,
    PREFETCH_ROWS = 8,
    CACHE_LINE_BYTES = 64,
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

static const struct wire_type *type_for(struct parameter parameter, bool binary)
{
    return binary && parameter.binary != NULL ? parameter.binary : &wire_text;
}

static bool add_array(struct buf *wire, struct group group, struct parameter parameter, bool binary)
{
    const struct wire_type *type = type_for(parameter, binary);
    size_t start = wire->length;

    buf_add_u32(wire, 0); /* room for the length of the whole */
    buf_add_u32(wire, 1); /* dimensions */
    buf_add_u32(wire, 0); /* flags, which the server works out itself */
    buf_add_u32(wire, type->scalar);
    buf_add_u32(wire, (uint32_t)group.count);
    buf_add_u32(wire, 1); /* lower bound */
    for (size_t i = 0; i < group.count; i++) {
        if (!wire_add(wire, type, value_for(group.rows[i], parameter))) {
            return false;
        }
    }
    store_u32(wire->data + start, (uint32_t)(wire->length - start - sizeof(uint32_t)));
    return true;
}

/* Puts each parameter in the wire buffer, behind its length. Only a binary attempt can fail. */
static bool encode(struct buf *wire, struct group group, bool binary)
{
    buf_clear(wire, KEPT_WIRE_BYTES);
    for (size_t i = 0; i < group.shape->parameter_count; i++) {
        struct parameter parameter = group.shape->parameters[i];

        if (group.count > 1 ? !add_array(wire, group, parameter, binary)
                            : !wire_add(wire, type_for(parameter, binary),
                                        value_for(group.rows[0], parameter))) {
            return false;
        }
    }
    return true;
}

/* They point into the wire buffer, and last until the next call. */
static struct arguments arguments_in(const struct buf *wire, struct group group, bool binary)
{
    static const char *values[2 * MAX_COLUMNS];
    static Oid types[2 * MAX_COLUMNS];
    static int lengths[2 * MAX_COLUMNS];
    static int formats[2 * MAX_COLUMNS];
    struct scan scan = scan_of(buf_slice(wire));

    for (size_t i = 0; i < group.shape->parameter_count; i++) {
        const struct wire_type *type = type_for(group.shape->parameters[i], binary);
        int32_t length = (int32_t)scan_u32(&scan);

        types[i] = group.count > 1 ? type->array : type->scalar;
        formats[i] = 1;
        lengths[i] = MAX(length, 0);
        values[i] = length >= 0 ? scan_bytes(&scan, (size_t)length) : NULL;
    }
    return (struct arguments){
        (int)group.shape->parameter_count, types, values, lengths, formats, 0};
}

static bool scans(struct group group)
{
    return group.shape->load->match == MATCH_SCAN && group.rows[0]->op.match != NULL;
}

static enum statement_form form_for(const struct sender *sender, struct group group)
{
    enum row_action action = group.shape->action;

    if (group.count == 1) {
        return STATEMENT_ONE_ROW;
    }
    return sender->in_large_batch && !scans(group) && (action == ROW_UPDATE || action == ROW_DELETE)
               ? STATEMENT_BARE_ARRAYS
               : STATEMENT_ARRAYS;
}

static bool send_statement(struct sender *sender, struct group group, struct error *err)
{
    struct shape *shape = group.shape;
    enum statement_form form = form_for(sender, group);
    bool binary = encode(&sender->wire, group, true) || !encode(&sender->wire, group, false);
    struct statement *statement = &shape->statements[form][binary];
    struct arguments arguments = arguments_in(&sender->wire, group, binary);

    arguments.expected_rows = form == STATEMENT_BARE_ARRAYS ? group.count : 0;
    if (shape->action != ROW_INSERT &&
        !session_plan_for(sender->session, scans(group) ? PLANNING_SCAN : PLANNING_LOOKUP, err)) {
        return false;
    }
    if (!session_is_prepared(sender->session, statement)) {
        sender->sql.length = 0;
        statement_write(shape, form, &sender->sql);
        if (!session_prepare(sender->session, statement, buf_text(&sender->sql), &arguments,
                             group.rows[0], err)) {
            return false;
        }
    }
    return session_execute(sender->session, statement, &arguments, group.rows[0], err);
}

/* Sorted rows lie all over memory, and waiting for each would take longer than encoding it. */
static void prefetch_beyond(struct group group, size_t index)
{
    if (index + 2 * (size_t)PREFETCH_ROWS < group.count) {
        const struct row *soon = group.rows[index + PREFETCH_ROWS];

        __builtin_prefetch(group.rows[index + 2 * (size_t)PREFETCH_ROWS]);
        for (size_t line = 0; line < 3; line++) {
            __builtin_prefetch((const char *)soon->origin + line * CACHE_LINE_BYTES);
        }
        for (size_t line = 0; line < 2; line++) {
            const struct value *values = soon->op.values != NULL ? soon->op.values : soon->op.match;

            __builtin_prefetch((const char *)values + line * CACHE_LINE_BYTES);
        }
    }
}

static bool add_binary_row(struct buf *wire, const struct shape *shape, const struct row *row)
{
    size_t start = wire->length;

    buf_add_u16(wire, (uint16_t)shape->parameter_count);
    for (size_t i = 0; i < shape->parameter_count; i++) {
        if (!wire_add(wire, shape->parameters[i].binary, value_for(row, shape->parameters[i]))) {
            wire->length = start;
            return false;
        }
    }
    return true;
}

static bool add_text_row(struct buf *wire, const struct shape *shape, const struct row *row)
{
    for (size_t i = 0; i < shape->parameter_count; i++) {
        struct value value = value_for(row, shape->parameters[i]);

        if (value.length < 0) {
            buf_add(wire, "\\N", 2);
        } else {
            sql_add_copy_field(wire, (struct slice){value.data, (size_t)value.length});
        }
        buf_add_char(wire, i + 1 < shape->parameter_count ? '\t' : '\n');
    }
    return true;
}

static const struct copy_format {
    const char *options;
    struct slice header;
    struct slice trailer;
    bool (*add_row)(struct buf *wire, const struct shape *shape, const struct row *row);
} binary_copy = {" (FORMAT binary)",
                 {"PGCOPY\n\377\r\n\0\0\0\0\0\0\0\0", 19},
                 {"\377\377", 2},
                 add_binary_row},
  text_copy = {"", {"", 0}, {"", 0}, add_text_row};

/* Copies rows from the front of the group, and takes them off it, as far as the format can. */
static bool send_copy(struct sender *sender, struct group *group, const struct copy_format *format,
                      struct error *err)
{
    struct buf *wire = &sender->wire;
    size_t count = 0;

    sender->sql.length = 0;
    statement_write_copy(group->shape, &sender->sql);
    buf_add_text(&sender->sql, format->options);

    struct pg *pg =
        session_copy_begin(sender->session, buf_text(&sender->sql), group->rows[0], err);

    if (pg == NULL) {
        return false;
    }
    buf_clear(wire, KEPT_WIRE_BYTES);
    buf_add(wire, format->header.data, format->header.length);
    for (; count < group->count && format->add_row(wire, group->shape, group->rows[count]);
         count++) {
        prefetch_beyond(*group, count);
        if (wire->length >= COPY_CHUNK_BYTES) {
            if (!pg_copy_put(pg, buf_slice(wire), err)) {
                return false;
            }
            wire->length = 0;
        }
    }
    buf_add(wire, format->trailer.data, format->trailer.length);
    group->rows += count;
    group->count -= count;
    return pg_copy_put(pg, buf_slice(wire), err) && session_copy_end(sender->session, count, err);
}

/* A scan takes all the rows that it can, since each one reads the whole table. */
static size_t rows_for_statement(struct group group)
{
    size_t count = 1;
    size_t bytes = group.rows[0]->origin->length;

    if (!group.shape->takes_arrays) {
        return 1;
    }
    while (count < group.count && (bytes < STATEMENT_BYTES || scans(group))) {
        prefetch_beyond(group, count);
        bytes += group.rows[count++]->origin->length;
    }
    return count;
}

static bool send_group(struct sender *sender, struct group group, struct error *err)
{
    if (group.shape->action == ROW_INSERT && group.shape->takes_arrays &&
        group.count >= MIN_COPY_ROWS) {
        return (!group.shape->all_binary || send_copy(sender, &group, &binary_copy, err)) &&
               (group.count == 0 || send_copy(sender, &group, &text_copy, err));
    }
    while (group.count > 0) {
        size_t count = rows_for_statement(group);

        if (!send_statement(sender, (struct group){group.shape, group.rows, count}, err)) {
            return false;
        }
        group.rows += count;
        group.count -= count;
    }
    return true;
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

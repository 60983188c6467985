/*
 * Walks a record along the nodes of each view that takes it, and gathers the rows.
 *
 * A gathered row is a span for each cell, behind one whose "at" is the row's ordinal: its indexes,
 * counted from 0, as the digits of one number.
 */
#include "load/sam_decode.h"

#include <stdlib.h>

enum {
    MAX_INDEX_LENGTH = 8
};

#define SURPLUS_REMEDY \
    "To pass over the rest of longer records, set lrecl under [file] to the greatest length."

struct cursor {
    size_t shift; /* from an item's offset to where it lies; wraps around if it is negative */
    size_t ordinal;
    struct sam_table *table;
    size_t row; /* where its cells for this occurrence begin in the table's rows */
};

void sam_decoder_free(struct sam_decoder *decoder)
{
    buf_free(&decoder->text);
    buf_free(&decoder->scratch);
    buf_free(&decoder->keys);
    buf_free(&decoder->taken);
    buf_free(&decoder->findings);
    free(decoder->places);
    free(decoder->row);
}

static struct sam_span *spans(const struct buf *buf)
{
    return (struct sam_span *)(void *)buf->data;
}

static size_t span_count(const struct buf *buf)
{
    return buf->length / sizeof(struct sam_span);
}

static void open_row(struct cursor *cursor, struct sam_table *table)
{
    size_t first = span_count(&table->rows);

    (void)buf_extend(&table->rows, (1 + table->cell_count) * sizeof(struct sam_span));
    for (size_t i = 0; i <= table->cell_count; i++) {
        spans(&table->rows)[first + i] = (struct sam_span){(uint32_t)cursor->ordinal, VALUE_NULL};
    }
    cursor->table = table;
    cursor->row = first + 1;
}

static bool read_count(struct sam_decoder *decoder, const struct cobol_item *array, size_t *count)
{
    const struct cobol_item *counter = array->counter;
    size_t offset = decoder->places[counter->index];
    int64_t value = 0;

    if (offset >= decoder->record.length && decoder->plan->def->validation.short_records) {
        *count = 0;
        return true;
    }
    if (offset + counter->size > decoder->record.length ||
        !sam_integer(&decoder->plan->codec, counter, decoder->record.data + offset, &value) ||
        value < 0 || (size_t)value > array->occurs) {
        return sam_reject(decoder, counter, offset, "a count that its OCCURS cannot have",
                          "See that the copybook and the record type are right.");
    }
    *count = (size_t)value;
    return true;
}

static bool walk(struct sam_decoder *decoder, const struct sam_node *node, struct cursor *cursor);

static bool walk_one(struct sam_decoder *decoder, const struct sam_node *node, size_t size,
                     struct cursor *cursor)
{
    size_t offset = node->item->offset + cursor->shift;

    if (node->table != NULL) {
        open_row(cursor, node->table);
    }
    decoder->places[node->item->index] = offset;
    if (node->field != NULL) {
        return sam_read_field(decoder, node->field, offset, size,
                              &spans(&cursor->table->rows)[cursor->row + node->cell]);
    }
    for (const struct sam_node *child = node->first_child; child != NULL; child = child->next) {
        size_t shift = cursor->shift;

        if (!walk(decoder, child, cursor)) {
            return false;
        }
        /* Bytes that are shared keep their size. */
        cursor->shift = child->item->overlay != NULL ? shift : cursor->shift;
    }
    return true;
}

static bool walk(struct sam_decoder *decoder, const struct sam_node *node, struct cursor *cursor)
{
    const struct cobol_item *item = node->item;
    size_t count = item->occurs;

    if (count == 0) {
        return walk_one(decoder, node, item->size, cursor);
    }
    if (item->counter != NULL && !read_count(decoder, item, &count)) {
        return false;
    }
    bool joined = node->field != NULL && node->field->type == TYPE_JOINED;

    if (joined && !walk_one(decoder, node, count * item->size, cursor)) {
        return false;
    }
    for (size_t i = 0; i < count && !joined; i++) {
        struct cursor inner = {cursor->shift + i * item->size, cursor->ordinal * item->occurs + i,
                               cursor->table, cursor->row + i * node->width};

        if (!walk_one(decoder, node, item->size, &inner)) {
            return false;
        }
        cursor->shift = inner.shift - i * item->size;
    }
    if (decoder->plan->def->file.depending != DEPENDING_FULL) {
        cursor->shift -= (item->occurs - count) * item->size;
        decoder->saved += (item->occurs - count) * item->size;
    }
    return true;
}

static bool reject_length(struct sam_decoder *decoder, size_t expected, const char *remedy)
{
    error_set(decoder->err, ERROR_USAGE, "it has %zu bytes, but its layout has %zu",
              decoder->record.length, expected);
    decoder->rejection = decoder->plan->def->validation.bad_records;
    return error_hint(decoder->err, "See that the copybook is right. %s", remedy);
}

/*
 * Whether a variable record has data behind the end that its type and its counts give it. A program
 * that writes all its records at full length leaves anything there, and others leave padding.
 */
static bool has_surplus(const struct sam_decoder *decoder, const struct sam_view *view)
{
    const struct sam_plan *plan = decoder->plan;
    struct slice record = decoder->record;
    size_t end = view->length - decoder->saved;

    if (plan->def->file.lrecl != 0 || record.length == plan->record_length ||
        record.length == view->length) {
        return false;
    }
    while (end < record.length &&
           (record.data[end] == '\0' || (uint8_t)record.data[end] == plan->codec.blank)) {
        end++;
    }
    return end < record.length;
}

/* Of a delete only the key is read: programs leave the rest blank. */
static bool read_view(struct sam_decoder *decoder, struct sam_view *view)
{
    struct cursor cursor = {.table = view->tables[0]};

    decoder->view = view;
    decoder->saved = 0;
    for (size_t i = 0; i < view->key_count; i++) {
        struct sam_field *field = view->keys[i].field;
        struct sam_span span;

        if (!sam_read_field(decoder, field, field->item->offset, field->item->size, &span)) {
            return false;
        }
        buf_add(&decoder->keys, (const char *)&span, sizeof(span));
    }
    for (size_t i = 0; i < view->table_count; i++) {
        view->tables[i]->rows.length = 0;
    }
    if (decoder->operation == OPERATION_DELETE) {
        return true;
    }
    if (decoder->record.length > decoder->plan->record_length) {
        return reject_length(decoder, decoder->plan->record_length, SURPLUS_REMEDY);
    }
    if (!walk(decoder, view->root, &cursor)) {
        return false;
    }
    /* Only the record's length bears out that the fields after an array were where they were read.
     */
    if (view->slides && decoder->plan->def->file.depending == DEPENDING_AUTO &&
        decoder->record.length != view->length - decoder->saved) {
        return reject_length(decoder, view->length - decoder->saved,
                             "Set depending under [file]: full if all occurrences take room, or "
                             "compact.");
    }
    return !has_surplus(decoder, view) ||
           reject_length(decoder, view->length - decoder->saved, SURPLUS_REMEDY);
}

static bool read_operation(struct sam_decoder *decoder)
{
    const struct sam_plan *plan = decoder->plan;

    for (decoder->operation = 0; decoder->operation < OPERATION_COUNT; decoder->operation++) {
        if (plan->operation == NULL || sam_test(&plan->codec, &plan->operations[decoder->operation],
                                                decoder->record) == ANSWER_YES) {
            return true;
        }
    }
    return sam_reject(decoder, plan->operation, plan->operation->offset, "an unknown operation",
                      "List its values with insert, update and delete under [file].");
}

/* A record whose type cannot be read is bad, unless another test tells what it is. */
static bool choose_views(struct sam_decoder *decoder)
{
    const struct sam_plan *plan = decoder->plan;
    const struct cobol_item *unreadable = NULL;

    for (struct sam_view *view = plan->views; view < plan->views + plan->view_count; view++) {
        enum sam_answer answer = ANSWER_YES;

        for (size_t i = 0; answer == ANSWER_YES && i < view->test_count; i++) {
            answer = sam_test(&plan->codec, &view->tests[i], decoder->record);
            unreadable = answer == ANSWER_UNREADABLE ? view->tests[i].item : unreadable;
        }
        if (answer == ANSWER_YES) {
            buf_add_u32(&decoder->taken, (uint32_t)(view - plan->views));
        }
    }
    return decoder->taken.length > 0 || unreadable == NULL ||
           sam_reject(decoder, unreadable, unreadable->offset, "no readable record type",
                      "See that the copybook and the code page are right.");
}

static struct sam_view *take_view(const struct sam_decoder *decoder, struct scan *taken)
{
    return taken->left > 0 ? &decoder->plan->views[scan_u32(taken)] : NULL;
}

enum sam_outcome sam_decode(struct sam_decoder *decoder, struct slice record, struct error *err)
{
    if (decoder->places == NULL) {
        decoder->places = NEW(size_t, decoder->plan->book->item_count);
        decoder->row = NEW(struct value, MAX_COLUMNS);
        (void)buf_text(&decoder->text);
    }
    decoder->record = record;
    decoder->err = err;
    decoder->view = NULL;
    decoder->text.length = decoder->keys.length = 0;
    decoder->taken.length = decoder->findings.length = 0;

    bool good = choose_views(decoder);
    struct scan taken = scan_of(buf_slice(&decoder->taken));

    if (good && taken.left == 0) {
        return RECORD_UNEXTRACTED;
    }
    good = good && read_operation(decoder);
    for (struct sam_view *view; good && (view = take_view(decoder, &taken)) != NULL;) {
        good = read_view(decoder, view);
    }
    if (!good) {
        return decoder->rejection == ACTION_DISCARD ? RECORD_DISCARDED : RECORD_REFUSED;
    }
    for (size_t at = 0; at < decoder->findings.length; at += sizeof(uint64_t *)) {
        uint64_t *count;

        memcpy(&count, decoder->findings.data + at, sizeof(count));
        ++*count;
    }
    return RECORD_ACCEPTED;
}

static struct value value_of(const struct sam_decoder *decoder, struct sam_span span)
{
    return (struct value){decoder->text.data + (span.length > 0 ? span.at : 0), span.length};
}

static void set_indexes(const struct sam_table *table, size_t ordinal,
                        char (*texts)[MAX_INDEX_LENGTH], struct value *values)
{
    for (size_t i = table->index_count; i-- > 0; ordinal /= table->bounds[i]) {
        char *at = texts[i] + MAX_INDEX_LENGTH;

        for (size_t index = ordinal % table->bounds[i] + 1; index > 0; index /= 10) {
            *--at = (char)('0' + index % 10);
        }
        values[i] = (struct value){at, (int32_t)(texts[i] + MAX_INDEX_LENGTH - at)};
    }
}

/* The row has its key already. */
static bool emit_table(struct sam_decoder *decoder, struct sam_table *table, size_t key_count,
                       sam_sink *sink, void *context)
{
    char indexes[MAX_OCCURS_DEPTH][MAX_INDEX_LENGTH];
    struct value *cells = decoder->row + key_count + table->index_count;
    bool inserts = decoder->operation == OPERATION_INSERT;
    size_t capacity = 1;
    size_t next = 0;

    for (size_t i = 0; i < table->index_count; i++) {
        capacity *= table->bounds[i];
    }
    for (size_t ordinal = 0; inserts ? next < span_count(&table->rows) : ordinal < capacity;
         ordinal++) {
        const struct sam_span *row =
            next < span_count(&table->rows) ? &spans(&table->rows)[next] : NULL;
        struct change change = {RECORD_DELETE, .old_row = decoder->row};

        ordinal = row != NULL && inserts ? row->at : ordinal;
        if (row != NULL && row->at == ordinal) {
            change =
                (struct change){inserts ? RECORD_INSERT : RECORD_UPDATE, .new_row = decoder->row};
            next += 1 + table->cell_count;
        } else {
            row = NULL;
        }
        set_indexes(table, ordinal, indexes, decoder->row + key_count);
        for (size_t i = 0; i < table->cell_count; i++) {
            cells[i] =
                row != NULL ? value_of(decoder, row[1 + i]) : (struct value){"", VALUE_ABSENT};
        }
        if (!sink(context, table, &change, decoder->err)) {
            return false;
        }
    }
    return true;
}

bool sam_emit(struct sam_decoder *decoder, sam_sink *sink, void *context, struct error *err)
{
    struct scan taken = scan_of(buf_slice(&decoder->taken));
    size_t keys_done = 0;

    decoder->err = err;
    for (struct sam_view *view; (view = take_view(decoder, &taken)) != NULL;) {
        for (size_t i = 0; i < view->key_count; i++) {
            decoder->row[i] = value_of(decoder, spans(&decoder->keys)[keys_done++]);
        }
        for (size_t i = 0; i < view->table_count; i++) {
            if (!emit_table(decoder, view->tables[i], view->key_count, sink, context)) {
                return false;
            }
        }
    }
    return true;
}

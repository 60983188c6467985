/*
 * Streams one load's rows from the source to the targets.
 *
 * Where the load changes nothing, the bytes pass straight through. Otherwise each row becomes an
 * insert, and is mapped and routed by the same code as a change that is imported.
 */
#include "clone/round.h"

#include <stdlib.h>

#include "clone/sink.h"
#include "common/sql.h"
#include "plan/map.h"

enum {
    BULK_BYTES = 1024 * 1024, /* below this, freezing saves less than it costs */
    ROWS_PER_UPDATE = 1024,
};

struct stream {
    const struct round *round;
    const struct job *job;
    const struct plan_load *load;
    struct pg *source;
    enum sink_form form;
    struct sink *sinks;  /* by endpoint */
    struct sink *direct; /* the one that takes the bytes as they come; or NULL */
    struct value *row;
    struct arena row_arena;
};

/* Their binary form is the same on every server, and holds no OID. */
static bool travels_in_binary(const struct base_type *from, const struct base_type *to)
{
    static const char *const types[] = {
        "bool", "bpchar", "bytea", "cidr",      "date",        "float4", "float8",
        "inet", "int2",   "int4",  "int8",      "json",        "jsonb",  "numeric",
        "text", "time",   "uuid",  "timestamp", "timestamptz", "timetz", "varchar",
    };

    if (from->is_array || to->is_array || strcmp(from->name, to->name) != 0 ||
        strcmp(from->schema, "pg_catalog") != 0 || strcmp(to->schema, "pg_catalog") != 0) {
        return false;
    }
    for (size_t i = 0; i < COUNT_OF(types); i++) {
        if (strcmp(from->name, types[i]) == 0) {
            return true;
        }
    }
    return false;
}

static bool all_travel_in_binary(const struct plan_load *load)
{
    for (size_t i = 0; i < load->column_count; i++) {
        if (!load->columns[i].generated &&
            !travels_in_binary(&load->source->columns[i].base, &load->columns[i].base)) {
            return false;
        }
    }
    return true;
}

static void choose_form(struct stream *stream)
{
    const struct plan_load *load = stream->load;
    const struct plan_lane *lanes = stream->round->plan->lanes;
    size_t database = lanes[load->lanes[0]].database;
    bool direct = load->verbatim;

    for (size_t i = 1; i < load->lane_count; i++) {
        direct = direct && lanes[load->lanes[i]].database == database;
    }
    stream->form = sink_form_for(load);
    if (direct && stream->form == SINK_TEXT) {
        stream->direct = &stream->sinks[database];
        stream->form = all_travel_in_binary(load) ? SINK_BINARY : SINK_TEXT;
    }
}

static bool open_sinks(struct stream *stream, struct links *links, struct error *err)
{
    bool bulk = stream->job->bytes >= BULK_BYTES;

    for (size_t i = 0; i < links->config->endpoint_count; i++) {
        if (load_reaches(stream->round->plan, stream->load, i) &&
            !sink_open(&stream->sinks[i], links->targets[i], stream->load, stream->form, bulk,
                       err)) {
            return false;
        }
    }
    return true;
}

/* A query, because a table's own COPY refuses generated columns. */
static bool open_source(struct stream *stream, struct error *err)
{
    const struct table_def *table = stream->load->source;
    struct buf sql = {0};
    size_t count = 0;

    buf_add_text(&sql, "COPY (SELECT ");
    for (size_t i = 0; i < table->column_count; i++) {
        if (stream->direct == NULL || !stream->load->columns[i].generated) {
            buf_add_text(&sql, count++ > 0 ? ", " : "");
            sql_add_name(&sql, table->columns[i].name);
        }
    }
    buf_add_text(&sql, " FROM ONLY ");
    sql_add_qualified(&sql, table->name.schema, table->name.name);
    buf_printf(&sql, ") TO STDOUT (FORMAT %s)", stream->form == SINK_BINARY ? "binary" : "text");

    bool opened = pg_run(stream->source, buf_text(&sql), PG_NO_PARAMS, err);

    buf_free(&sql);
    return opened;
}

/* The server escapes nothing but the backslash and these control characters. */
static struct value unescape(struct slice field, struct arena *arena)
{
    static const char meanings[256] = {['b'] = '\b', ['f'] = '\f', ['n'] = '\n', ['r'] = '\r',
                                       ['t'] = '\t', ['v'] = '\v', ['\\'] = '\\'};
    int32_t length = 0;

    if (memchr(field.data, '\\', field.length) == NULL) {
        return (struct value){field.data, (int32_t)field.length};
    }
    if (slice_equal(field, slice_of("\\N"))) {
        return (struct value){NULL, VALUE_NULL};
    }
    char *text = arena_alloc(arena, field.length);

    for (size_t i = 0; i < field.length; i++) {
        text[length] = field.data[i];
        if (field.data[i] == '\\' && i + 1 < field.length) {
            text[length] = meanings[(unsigned char)field.data[++i]];
        }
        length++;
    }
    return (struct value){text, length};
}

static bool split_line(struct stream *stream, struct slice line, struct error *err)
{
    const char *end = line.data + line.length - 1; /* the newline */
    const char *at = line.data;

    for (size_t i = 0; i < stream->load->source->column_count; i++) {
        if (at > end) {
            return error_set(err, ERROR_BUG, "the source sent a row with too few columns");
        }
        const char *tab = memchr(at, '\t', (size_t)(end - at));
        struct slice field = {at, (size_t)((tab != NULL ? tab : end) - at)};

        stream->row[i] = unescape(field, &stream->row_arena);
        at += field.length + 1;
    }
    return true;
}

static bool map_line(struct stream *stream, struct slice line, struct map_times times,
                     struct error *err)
{
    struct change change = {.kind = RECORD_INSERT, .new_row = stream->row};
    struct row_ops ops = {0};
    struct route route = {0};

    arena_reset(&stream->row_arena);
    if (!split_line(stream, line, err) ||
        !plan_map(stream->load, &change, times, &stream->row_arena, &ops, err)) {
        return false;
    }
    return ops.count == 0 ||
           (plan_route(stream->load, &change, &route, err) &&
            sink_add_row(&stream->sinks[stream->round->plan->lanes[route.to].database],
                         ops.ops[0].values, err));
}

static bool pump(struct stream *stream, struct error *err)
{
    struct map_times times = {stream->round->snapshot.taken_at, clock_wall_us()};
    struct board_table *shown = stream->job->shown;
    struct slice line = {0};

    for (uint64_t lines = 0; pg_copy_get(stream->source, &line, err); lines++) {
        if (line.data == NULL) {
            shown->rows_copied = lines - (stream->form == SINK_BINARY); /* its trailer is no row */
            return true;
        }
        if (lines % ROWS_PER_UPDATE == 0) {
            shown->rows_copied = lines;
        }
        if (!(stream->direct != NULL ? sink_add_bytes(stream->direct, line, err)
                                     : map_line(stream, line, times, err))) {
            return false;
        }
    }
    return false;
}

bool rows_stream(const struct round *round, struct links *links, const struct job *job,
                 const struct plan_load *load, struct error *err)
{
    struct stream stream = {
        .round = round,
        .job = job,
        .load = load,
        .source = links->source,
        .sinks = NEW(struct sink, round->config->endpoint_count),
        .row = NEW(struct value, load->source->column_count),
    };

    choose_form(&stream);

    bool succeeded =
        open_sinks(&stream, links, err) && open_source(&stream, err) && pump(&stream, err);

    for (size_t i = 0; i < round->config->endpoint_count; i++) {
        succeeded = succeeded && (stream.sinks[i].pg == NULL || sink_finish(&stream.sinks[i], err));
        sink_free(&stream.sinks[i]);
    }
    arena_free(&stream.row_arena);
    free(stream.row);
    free(stream.sinks);
    return succeeded;
}

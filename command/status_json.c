/* status for programs: one JSON object on one line. */
#include <inttypes.h>
#include <stdlib.h>
#include <yajl/yajl_gen.h>

#include "command/status.h"
#include "common/text.h"

/* With key NULL, each of these writes an element of an array. */
static void put_key(yajl_gen json, const char *key)
{
    if (key != NULL) {
        (void)yajl_gen_string(json, (const unsigned char *)key, strlen(key));
    }
}

static void put_slice(yajl_gen json, const char *key, struct slice text)
{
    struct buf valid = {0};

    text_add_utf8(&valid, text);
    put_key(json, key);

    const char *bytes = buf_text(&valid);

    (void)yajl_gen_string(json, (const unsigned char *)bytes, valid.length);
    buf_free(&valid);
}

static void put_text(yajl_gen json, const char *key, const char *text)
{
    put_slice(json, key, slice_of(text));
}

static void put_number(yajl_gen json, const char *key, uint64_t number)
{
    put_key(json, key);
    (void)yajl_gen_integer(json, (long long)number);
}

static void put_bool(yajl_gen json, const char *key, bool value)
{
    put_key(json, key);
    (void)yajl_gen_bool(json, value);
}

static void put_null(yajl_gen json, const char *key)
{
    put_key(json, key);
    (void)yajl_gen_null(json);
}

static void put_time(yajl_gen json, const char *key, wall_time_us time)
{
    if (time != 0) {
        put_text(json, key, clock_format(time).text);
    } else {
        put_null(json, key);
    }
}

static void put_position(yajl_gen json, source_pos position)
{
    put_text(json, "position", pg_lsn_text(position).text);
}

static void open_object(yajl_gen json, const char *key)
{
    put_key(json, key);
    (void)yajl_gen_map_open(json);
}

static void open_array(yajl_gen json, const char *key)
{
    put_key(json, key);
    (void)yajl_gen_array_open(json);
}

static void close_object(yajl_gen json)
{
    (void)yajl_gen_map_close(json);
}

static void close_array(yajl_gen json)
{
    (void)yajl_gen_array_close(json);
}

static void put_error(yajl_gen json, const char *key, const struct error *err, wall_time_us since)
{
    open_object(json, key);
    put_text(json, "message", err->message);
    put_text(json, "detail", err->detail);
    put_text(json, "hint", err->hint);
    put_text(json, "sqlstate", err->sqlstate);
    put_time(json, "since", since);
    close_object(json);
}

static void put_fault(yajl_gen json, const char *key, const struct board_fault *fault)
{
    struct error err;
    wall_time_us since = board_fault_get(fault, &err);

    if (since != 0) {
        put_error(json, key, &err, since);
    } else {
        put_null(json, key);
    }
}

static void put_process(yajl_gen json, enum role role, pid_t pid, const char *source, uint32_t lane)
{
    if (pid == 0) {
        return;
    }
    open_object(json, NULL);
    put_text(json, "role", role_name(role));
    put_number(json, "pid", (uint64_t)pid);
    if (source != NULL) {
        put_text(json, "source", source);
    }
    if (role == ROLE_SQLPROC) {
        put_number(json, "lane", lane);
    }
    close_object(json);
}

static void put_processes(yajl_gen json, const struct status_report *report)
{
    put_process(json, ROLE_MASTER, report->board->master_pid, NULL, 0);
    for (size_t i = 0; i < report->source_count; i++) {
        const struct board_source *shown = report->sources[i].shown;

        for (enum role role = ROLE_RECEIVER; role < ROLE_COUNT; role++) {
            if (role != ROLE_SQLPROC) {
                put_process(json, role, shown->pids[role], shown->name, 0);
            }
        }
        for (uint32_t lane = 0; lane < MAX_LANES; lane++) {
            put_process(json, ROLE_SQLPROC, shown->lane_pids[lane], shown->name, lane);
        }
    }
}

static void put_lag(yajl_gen json, const struct status_figures *figures)
{
    char seconds[32];
    int length = snprintf(seconds, sizeof(seconds), "%.3f", (double)figures->lag_ms / 1000);

    open_object(json, "lag");
    put_key(json, "seconds");
    (void)yajl_gen_number(json, seconds, (size_t)length);
    put_number(json, "transactions", figures->lag_transactions);
    put_number(json, "unreceived_bytes", figures->unreceived_bytes);
    close_object(json);
}

static void put_reception(yajl_gen json, const struct status_source *source)
{
    const struct board_reception *reception = &source->shown->reception;

    open_object(json, "reception");
    put_text(json, "state", receiver_state_name(reception->state));
    put_text(json, "gear", reception->bulk_gear ? "bulk" : "streaming");
    put_position(json, reception->position);
    put_number(json, "last_transaction", reception->last);
    put_number(json, "changes", source->figures.changes_received);
    if (source->has_rates) {
        put_number(json, "changes_per_second", source->received_per_s);
    }
    put_fault(json, "error", &reception->fault);
    put_fault(json, "warning", &reception->warning);
    close_object(json);
}

static void put_import(yajl_gen json, const struct status_source *source)
{
    const struct board_import *import = &source->shown->import;
    const struct board_progress *progress = &source->shown->progress;

    open_object(json, "import");
    put_text(json, "state", import_state_name(import->state));
    put_text(json, "method", import_method_name(import->method));
    put_number(json, "lanes", import->lane_count);
    put_position(json, progress->position);
    put_number(json, "last_transaction", progress->done);
    put_number(json, "changes", source->figures.changes_imported);
    put_number(json, "transactions", progress->transactions);
    put_number(json, "commits", progress->commits);
    if (source->has_rates) {
        put_number(json, "changes_per_second", source->imported_per_s);
    }
    put_time(json, "wakes_at", import->wakes_at);
    put_fault(json, "error", &import->fault);
    close_object(json);
}

static void put_lanes(yajl_gen json, const struct board_source *shown)
{
    open_array(json, "lanes");
    for (uint32_t i = 0; i < shown->import.lane_count; i++) {
        const struct board_lane *lane = &shown->progress.lanes[i];

        open_object(json, NULL);
        put_slice(json, "name",
                  (struct slice){lane->name, strnlen(lane->name, sizeof(lane->name))});
        put_number(json, "last_transaction", lane->done);
        put_number(json, "changes", lane->changes);
        put_number(json, "commits", lane->commits);
        close_object(json);
    }
    close_array(json);
}

static void put_table(yajl_gen json, const struct board_table *table)
{
    enum table_state state = table->state;

    open_object(json, NULL);
    put_slice(json, "name", (struct slice){table->name, strnlen(table->name, sizeof(table->name))});
    put_text(json, "state", table_state_name(state));
    if (state == TABLE_CLONE) {
        put_number(json, "rows_copied", table->rows_copied);
        put_number(json, "rows_expected", table->rows_expected);
    }
    close_object(json);
}

static void put_queue(yajl_gen json, const struct status_source *source, uint64_t bytes,
                      uint32_t files)
{
    open_object(json, "queue");
    put_number(json, "bytes", bytes);
    put_number(json, "capacity", source->queue_capacity);
    put_number(json, "files", files);
    if (source->unreadable != NULL) {
        put_error(json, "error", source->unreadable, 0);
    }
    close_object(json);
}

static void put_running(yajl_gen json, const struct status_source *source)
{
    put_lag(json, &source->figures);
    put_queue(json, source, source->figures.queue_bytes, source->shown->reception.files);
    put_reception(json, source);
    put_import(json, source);
    put_lanes(json, source->shown);
}

static void put_idle(yajl_gen json, const struct status_source *source)
{
    put_queue(json, source, source->extent.end - source->extent.start, source->extent.files);
    open_object(json, "reception");
    put_text(json, "state", import_state_name(IMPORT_STOPPED));
    put_position(json, source->extent.position);
    put_number(json, "last_transaction", source->extent.last);
    close_object(json);
    open_object(json, "import");
    put_text(json, "state", import_state_name(IMPORT_STOPPED));
    put_null(json, "method");
    put_number(json, "lanes", 0);
    close_object(json);
}

static void put_source(yajl_gen json, const struct status_source *source)
{
    const struct board_source *shown = source->shown;

    open_object(json, NULL);
    put_text(json, "name", source->name);
    (shown != NULL ? put_running : put_idle)(json, source);
    open_array(json, "tables");
    for (uint32_t i = 0; shown != NULL && i < shown->import.table_count; i++) {
        put_table(json, &shown->tables[i]);
    }
    close_array(json);
    close_object(json);
}

static void collect(void *out, const char *text, size_t length)
{
    buf_add(out, text, length);
}

void status_add_json(struct buf *out, const struct status_report *report)
{
    yajl_gen json = yajl_gen_alloc(NULL);

    if (json == NULL) {
        abort();
    }
    (void)yajl_gen_config(json, yajl_gen_print_callback, collect, out);
    open_object(json, NULL);
    put_bool(json, "running", report->board != NULL);
    if (report->board != NULL) {
        put_bool(json, "stopping", report->board->stopping != STOP_NONE);
        put_time(json, "started_at", report->board->started_at);
    } else {
        put_slice(json, "recent_errors", report->recent_errors);
    }
    open_array(json, "processes");
    if (report->board != NULL) {
        put_processes(json, report);
    }
    close_array(json);
    open_array(json, "sources");
    for (size_t i = 0; i < report->source_count; i++) {
        put_source(json, &report->sources[i]);
    }
    close_array(json);
    close_object(json);
    yajl_gen_free(json);
    buf_add_char(out, '\n');
}

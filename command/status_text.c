/* status for people: one screen, with the most important first. */
#include <inttypes.h>

#include "command/status_text.h"
#include "common/text.h"

enum {
    MAX_DETAILED_SOURCES = 2,
    MAX_LISTED_LANES = 8,
    MAX_LISTED_TABLES = 4,
};

struct figure {
    char text[32];
};

static struct figure count_text(uint64_t count)
{
    struct figure figure = {""};
    char digits[24];
    int length = snprintf(digits, sizeof(digits), "%" PRIu64, count);
    char *out = figure.text;

    for (int i = 0; i < length; i++) {
        if (i > 0 && (length - i) % 3 == 0) {
            *out++ = ',';
        }
        *out++ = digits[i];
    }
    return figure;
}

static struct figure size_text(uint64_t bytes)
{
    static const char *const units[] = {"B", "kB", "MB", "GB", "TB"};
    struct figure figure;
    double size = (double)bytes;
    size_t unit = 0;

    for (; size >= 1024 && unit + 1 < COUNT_OF(units); unit++) {
        size /= 1024;
    }
    (void)snprintf(figure.text, sizeof(figure.text), "%.*f %s", unit > 0 && size < 100, size,
                   units[unit]);
    return figure;
}

static struct figure duration_text(int64_t duration_ms)
{
    struct figure figure;
    int seconds = (int)(duration_ms / 1000);

    if (seconds < 60) {
        (void)snprintf(figure.text, sizeof(figure.text), "%.1f s", (double)duration_ms / 1000);
    } else if (seconds < 3600) {
        (void)snprintf(figure.text, sizeof(figure.text), "%d min %d s", seconds / 60, seconds % 60);
    } else {
        (void)snprintf(figure.text, sizeof(figure.text), "%d h %d min", seconds / 3600,
                       seconds / 60 % 60);
    }
    return figure;
}

static const char *plural(uint64_t count)
{
    return count == 1 ? "" : "s";
}

static void add_label(struct buf *out, const char *label)
{
    buf_printf(out, "  %-11s", label);
}

static void add_name(struct buf *out, const char *name, size_t size)
{
    text_add_printable(out, (struct slice){name, strnlen(name, size)});
}

static void add_lag(struct buf *out, const struct status_source *source)
{
    const struct status_figures *figures = &source->figures;
    enum receiver_state reception = source->shown->reception.state;
    bool hears_source = reception == RECEIVER_RECEIVING || reception == RECEIVER_QUEUE_FULL;

    add_label(out, "lag");
    if (source->shown->import.state == IMPORT_CLONING) {
        buf_add_text(out, "the clone is not finished");
    } else if (figures->lag_ms == 0 && figures->lag_transactions == 0) {
        buf_add_text(out, hears_source ? "none" : "unknown: nothing is being received");
    } else {
        buf_add_text(out, duration_text(figures->lag_ms).text);
    }
    if (figures->lag_transactions > 0) {
        buf_printf(out, ", %s transaction%s to import", count_text(figures->lag_transactions).text,
                   plural(figures->lag_transactions));
    }
    if (figures->unreceived_bytes > 0) {
        buf_printf(out, ", %s of WAL to receive", size_text(figures->unreceived_bytes).text);
    }
    buf_add_char(out, '\n');
}

static void add_queue(struct buf *out, const struct status_source *source)
{
    uint32_t files = source->shown->reception.files;

    add_label(out, "queue");
    buf_add_text(out, size_text(source->figures.queue_bytes).text);
    if (source->queue_capacity != 0) {
        buf_printf(out, " of %s (%" PRIu64 "%%)", size_text(source->queue_capacity).text,
                   source->figures.queue_bytes * 100 / source->queue_capacity);
    }
    buf_printf(out, " in use, %" PRIu32 " file%s\n", files, plural(files));
}

static void add_flow(struct buf *out, const struct status_source *source, uint64_t per_s,
                     uint64_t total)
{
    if (source->has_rates) {
        buf_printf(out, "; %s changes/s", count_text(per_s).text);
    }
    buf_printf(out, "; %s so far\n", count_text(total).text);
}

static void add_stages(struct buf *out, const struct status_source *source)
{
    const struct board_source *shown = source->shown;
    uint32_t lanes = shown->import.lane_count;
    wall_time_us wakes_at = shown->import.wakes_at;

    add_label(out, "reception");
    buf_printf(out, "%s, %s gear", receiver_state_name(shown->reception.state),
               shown->reception.bulk_gear ? "bulk" : "streaming");
    add_flow(out, source, source->received_per_s, source->figures.changes_received);
    add_label(out, "import");
    buf_add_text(out, import_state_name(shown->import.state));
    if (wakes_at != 0) {
        buf_printf(out, " until %s", clock_format(wakes_at).text);
    }
    buf_printf(out, ", %s method", import_method_name(shown->import.method));
    if (lanes > 0) {
        buf_printf(out, ", %" PRIu32 " lane%s", lanes, plural(lanes));
    }
    add_flow(out, source, source->imported_per_s, source->figures.changes_imported);
}

/* Where they do not all fit, those that hold the others back. */
static void add_lanes(struct buf *out, const struct board_source *shown)
{
    uint32_t count = shown->import.lane_count;
    txn_number last = shown->reception.last;
    txn_number slowest = shown->progress.done;
    uint32_t listed = 0;

    for (uint32_t i = 0; count > 1 && i < count && listed < MAX_LISTED_LANES; i++) {
        const struct board_lane *lane = &shown->progress.lanes[i];
        txn_number done = lane->done;

        if (count <= MAX_LISTED_LANES || done <= slowest) {
            add_label(out, listed++ == 0 ? "lanes" : "");
            add_name(out, lane->name, sizeof(lane->name));
            buf_printf(out, ": %s behind; %s changes so far\n",
                       count_text(last > done ? last - done : 0).text,
                       count_text(lane->changes).text);
        }
    }
    if (listed > 0 && listed < count) {
        add_label(out, "");
        buf_printf(out, "and %" PRIu32 " more\n", count - listed);
    }
}

static void add_rows(struct buf *out, uint64_t copied, uint64_t expected)
{
    buf_add_text(out, count_text(copied).text);
    if (expected > copied) {
        buf_printf(out, " of about %s rows (%" PRIu64 "%%)\n", count_text(expected).text,
                   copied * 100 / expected);
    } else {
        buf_add_text(out, " rows\n");
    }
}

static void add_clone(struct buf *out, const struct board_source *shown,
                      const struct table_tally *tally)
{
    add_label(out, "clone");
    add_rows(out, tally->rows_copied, tally->rows_expected);
    for (uint32_t i = 0, listed = 0; i < tally->total && listed < MAX_LISTED_TABLES; i++) {
        const struct board_table *table = &shown->tables[i];

        if (table->state == TABLE_CLONE && table->rows_copied > 0) {
            add_label(out, "");
            add_name(out, table->name, sizeof(table->name));
            buf_add_text(out, ": ");
            add_rows(out, table->rows_copied, table->rows_expected);
            listed++;
        }
    }
}

static void add_tables(struct buf *out, const struct board_source *shown)
{
    struct table_tally tally = board_tally(shown);
    const char *separator = "";

    add_label(out, "tables");
    for (size_t state = COUNT_OF(tally.in_state); state-- > 0;) {
        if (tally.in_state[state] > 0) {
            buf_printf(out, "%s%s in %s", separator, count_text(tally.in_state[state]).text,
                       table_state_name((enum table_state)state));
            separator = ", ";
        }
    }
    buf_add_text(out, tally.total == 0 ? "not read from the target yet\n" : "\n");
    if (tally.in_state[TABLE_CLONE] > 0) {
        add_clone(out, shown, &tally);
    }
}

static void add_fault(struct buf *out, const char *source, const char *kind,
                      const struct board_fault *fault)
{
    struct error err;
    wall_time_us since = board_fault_get(fault, &err);

    if (since != 0) {
        buf_printf(out, "\n%s: %s since %s", source, kind, clock_format(since).text);
        text_add_error(out, "", &err);
    }
}

static void add_details(struct buf *out, const struct status_source *source)
{
    buf_printf(out, "\nSource %s\n", source->name);
    add_lag(out, source);
    add_queue(out, source);
    add_stages(out, source);
    add_lanes(out, source->shown);
    add_tables(out, source->shown);
}

static void add_overview(struct buf *out, const struct status_report *report)
{
#define ROW_FORMAT "%-16s %11s %8s %-11s %-9s %10s  %s\n"
    buf_printf(out, "\n" ROW_FORMAT, "SOURCE", "LAG", "QUEUE", "RECEPTION", "IMPORT", "CHANGES/S",
               "TRACKING");
    for (size_t i = 0; i < report->source_count; i++) {
        const struct status_source *source = &report->sources[i];
        struct table_tally tally = board_tally(source->shown);
        struct figure tables;

        (void)snprintf(tables.text, sizeof(tables.text), "%" PRIu32 "/%" PRIu32,
                       tally.in_state[TABLE_TRACKING], tally.total);
        buf_printf(out, ROW_FORMAT, source->name, duration_text(source->figures.lag_ms).text,
                   size_text(source->figures.queue_bytes).text,
                   receiver_state_name(source->shown->reception.state),
                   import_state_name(source->shown->import.state),
                   count_text(source->imported_per_s).text, tables.text);
    }
    buf_add_text(out, "\n-s NAME shows more about one source.\n");
}

static void add_running(struct buf *out, const struct status_report *report)
{
    const struct board *board = report->board;

    buf_printf(out, "Penstock is %s in %s (pid %ld, up %s).\n",
               board->stopping != STOP_NONE ? "stopping" : "running", report->directory,
               (long)board->master_pid,
               duration_text((report->now - board->started_at) / 1000).text);
    if (report->source_count > MAX_DETAILED_SOURCES) {
        add_overview(out, report);
    }
    for (size_t i = 0; i < report->source_count; i++) {
        const struct status_source *source = &report->sources[i];

        if (report->source_count <= MAX_DETAILED_SOURCES) {
            add_details(out, source);
        }
        add_fault(out, source->name, "reception error", &source->shown->reception.fault);
        add_fault(out, source->name, "import error", &source->shown->import.fault);
        add_fault(out, source->name, "warning", &source->shown->reception.warning);
    }
}

static void add_idle_queue(struct buf *out, const struct status_source *source)
{
    const struct queue_extent *extent = &source->extent;

    buf_printf(out, "\nSource %s\n", source->name);
    if (source->unreadable != NULL) {
        text_add_error(out, "  the queue cannot be read", source->unreadable);
        return;
    }
    add_label(out, "queue");
    buf_printf(out, "%s in %" PRIu32 " file%s, imported or not\n",
               size_text(extent->end - extent->start).text, extent->files, plural(extent->files));
    add_label(out, "received");
    buf_printf(out, "%s transaction%s, up to " SOURCE_POS_FORMAT, count_text(extent->last).text,
               plural(extent->last), SOURCE_POS_ARGS(extent->position));
    if (extent->last_committed_at != 0) {
        buf_printf(out, "; the last from %s", clock_format(extent->last_committed_at).text);
    }
    buf_add_char(out, '\n');
}

static void add_idle(struct buf *out, const struct status_report *report)
{
    buf_printf(out, "Penstock is not running in %s.\n", report->directory);
    if (report->source_count > 0) {
        buf_add_text(out, "WAL piles up on the source until \"penstock start\" or "
                          "\"penstock drop\".\n");
    }
    for (size_t i = 0; i < report->source_count; i++) {
        add_idle_queue(out, &report->sources[i]);
    }
    if (report->recent_errors.length > 0) {
        buf_add_text(out, "\nThe last errors and warnings in the log:\n");
        buf_add(out, report->recent_errors.data, report->recent_errors.length);
    }
}

void status_add_text(struct buf *out, const struct status_report *report)
{
    (report->board != NULL ? add_running : add_idle)(out, report);
}

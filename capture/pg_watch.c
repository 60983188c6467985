/* Keeps an eye on the source's catalog, for what the stream does not show. */
#include "capture/pg_capture.h"

#include <stdlib.h>
#include <sys/param.h>

#include "capture/pg_inspect.h"
#include "common/log.h"

enum {
    WATCH_INTERVAL_MS = 5000,
    MAX_WATCH_INTERVAL_MS = 60000,
    WATCH_REST_RATIO = 200, /* a large catalog is looked at less often */
};

static void log_dropped(struct pg_capture *capture, struct slice dropped)
{
    const struct table_set *known = queue_writer_tables(capture->writer);
    struct buf *logged = &capture->dropped;
    struct scan scan = scan_of(dropped);

    while (scan.left > 0) {
        const struct table_def *table = table_set_find(known, scan_u32(&scan));

        while (logged->length <= table->id) {
            buf_add_u8(logged, false);
        }
        if (!logged->data[table->id] && !table->dropped) {
            logged->data[table->id] = true;
            log_info(
                "table \"%s\".\"%s\" has been dropped on the source; the target keeps its copy",
                table->name.schema, table->name.name);
        }
    }
}

bool pg_watch_publication(struct pg_capture *capture, struct error *err)
{
    struct buf dropped = {0};
    bool complete = pg_guard_publication(capture->catalog, capture->source,
                                         queue_writer_tables(capture->writer), &dropped, err);

    log_dropped(capture, buf_slice(&dropped));
    buf_free(&dropped);
    return complete;
}

/* The board has room for one, and the gravest comes first. */
static void show_warning(struct pg_capture *capture, const struct problems *problems)
{
    struct board_fault *warning = &capture->board->warning;
    struct error shown;

    if (problems->count == 0) {
        board_fault_clear(warning);
        return;
    }
    const struct error *first = &problems->items[0];

    if (board_fault_get(warning, &shown) == 0 || strcmp(shown.message, first->message) != 0) {
        log_notice(NOTICE_SOURCE_AT_RISK, "%s\nhint: %s", first->message, first->hint);
        struct error named = *first;

        named.notice = NOTICE_SOURCE_AT_RISK;
        board_fault_set(warning, &named);
    }
}

static bool can_publish(const struct source_table *table)
{
    return table->chosen && !table->published && table->identity == IDENTITY_USABLE &&
           table->owned && table->schema_usable && table->readable && !table->row_security;
}

/*
 * The lock holds up no query. The wait is long enough for an autovacuum worker to give way. A table
 * that cannot be published stays in the warning about those that are not replicated.
 */
static bool publish(struct pg_capture *capture, struct source_table *table, bool *complete,
                    struct error *err)
{
    char *sql =
        memory_printf("SET LOCAL lock_timeout = '1200ms'; SET LOCAL synchronous_commit = local;"
                      "ALTER PUBLICATION %s ADD TABLE ONLY %s",
                      capture->source->slot, table->sql_name);

    table->published = pg_run(capture->catalog, sql, PG_NO_PARAMS, err);
    free(sql);
    if (table->published) {
        log_info("table %s matches the patterns, and has been published", table->display);
        return true;
    }
    /* It is locked, or has just been renamed. */
    if (error_is_sqlstate(err, "55P03") || error_is_sqlstate(err, "42P01") ||
        error_is_sqlstate(err, "3F000") || error_is_sqlstate(err, SQLSTATE_OUTDATED)) {
        *complete = false;
        return true;
    }
    return err->kind != ERROR_RETRY;
}

static bool inspect_tables(struct pg_capture *capture, bool *complete, struct error *err)
{
    struct source_tables tables = {0};
    struct problems problems = {0};
    bool inspected = pg_inspect_tables(capture->catalog, capture->source, &tables, err);

    *complete = true;
    for (size_t i = 0; inspected && *complete && i < tables.count; i++) {
        inspected =
            !can_publish(&tables.tables[i]) || publish(capture, &tables.tables[i], complete, err);
    }
    if (inspected) {
        source_tables_drift(&tables, capture->source, &problems, &problems);
        show_warning(capture, &problems);
    }
    problems_free(&problems);
    source_tables_free(&tables);
    return inspected;
}

bool pg_watch_source(struct pg_capture *capture, bool *complete, struct error *err)
{
    int64_t began_at_ms = clock_steady_ms();
    bool healthy = pg_watch_publication(capture, err) && inspect_tables(capture, complete, err) &&
                   pg_look_take(&capture->look, capture->catalog, capture->source->slot,
                                queue_writer_tables(capture->writer), err) &&
                   pg_capture_show_slot(capture, err);
    int64_t now_ms = clock_steady_ms();
    int64_t rest_ms = MIN((now_ms - began_at_ms) * WATCH_REST_RATIO, MAX_WATCH_INTERVAL_MS);

    capture->watch_due_at_ms = now_ms + MAX(rest_ms, WATCH_INTERVAL_MS);
    capture->watched = (struct pg_watched){healthy && *complete ? capture->slot.source_end : 0,
                                           table_set_last(queue_writer_tables(capture->writer))};
    return healthy;
}

bool pg_watch_covers(const struct pg_capture *capture, source_pos commit_start)
{
    return commit_start < capture->watched.from &&
           table_set_last(queue_writer_tables(capture->writer)) == capture->watched.last_table;
}

/* What status has found out, and its two ways of showing it. */
#ifndef MONITOR_STATUS_H
#define MONITOR_STATUS_H

#include "defs/config.h"
#include "queue/queue.h"

/* The figures that are worked out from a source's part of the board. */
struct status_figures {
    int64_t lag_ms;            /* the age of the oldest change known not to be on the target */
    uint64_t lag_transactions; /* queued and not imported */
    uint64_t unreceived_bytes; /* of the source's log */
    uint64_t queue_bytes;      /* still needed */
    uint64_t changes_received;
    uint64_t changes_imported;
};

struct status_source {
    const char *name;
    uint64_t queue_capacity; /* 0 if the settings cannot be read */

    /* While a server runs. */
    const struct board_source *shown;
    struct status_figures figures;
    bool has_rates;
    uint64_t received_per_s;
    uint64_t imported_per_s;

    /* While none does. */
    struct queue_extent extent;
    const struct error *unreadable; /* why there is no extent; otherwise NULL */
};

struct status_report {
    const char *directory;
    wall_time_us now;
    const struct board *board; /* NULL if no server runs */
    size_t source_count;
    struct status_source *sources;
    struct slice recent_errors; /* from the log, if no server runs */
};

struct status_figures status_figures_of(const struct board_source *shown, wall_time_us now);

void status_add_json(struct buf *out, const struct status_report *report);

#endif

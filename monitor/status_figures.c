/* The board's counters have different writers, so a difference can be negative for a moment. */
#include "monitor/status.h"

static uint64_t excess(uint64_t more, uint64_t less)
{
    return more > less ? more - less : 0;
}

static int64_t lag_ms(const struct board_source *shown, const struct status_figures *figures,
                      wall_time_us now)
{
    const struct board_reception *reception = &shown->reception;
    wall_time_us since = shown->progress.waiting_since;
    bool backlog_on_source = figures->unreceived_bytes > 0 &&
                             (reception->bulk_gear || reception->state == RECEIVER_QUEUE_FULL);

    /* An idle source has no lag, however old its last commit is. */
    if (since == 0 && (figures->lag_transactions > 0 || backlog_on_source)) {
        since = reception->committed_at;
    }
    return since != 0 && now > since ? (now - since) / 1000 : 0;
}

struct status_figures status_figures_of(const struct board_source *shown, wall_time_us now)
{
    const struct board_reception *reception = &shown->reception;
    const struct board_progress *progress = &shown->progress;
    queue_pos start = reception->start;
    queue_pos released = progress->released;
    struct status_figures figures = {
        .lag_transactions = excess(reception->last, progress->done),
        .unreceived_bytes = excess(reception->source_end, reception->position),
        .queue_bytes = excess(reception->end, released > start ? released : start),
        .changes_received = reception->changes,
        .changes_imported = progress->changes,
    };

    figures.lag_ms = lag_ms(shown, &figures, now);
    return figures;
}

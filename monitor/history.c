/* A ring of moments, written out oldest first. */
#include "monitor/history.h"

#include "common/json.h"

void history_note(struct history *history, const struct status_source *source)
{
    history->moments[history->count++ % HISTORY_LENGTH] = (struct moment){
        source->figures.lag_ms, source->rates.received_per_s, source->rates.imported_per_s};
}

void history_add_json(struct buf *out, const struct history *history)
{
    uint64_t first = history->count > HISTORY_LENGTH ? history->count - HISTORY_LENGTH : 0;
    yajl_gen json = json_begin(out);

    json_seconds(json, "interval_seconds", HISTORY_INTERVAL_MS);
    json_open_array(json, "moments");
    for (uint64_t i = first; i < history->count; i++) {
        const struct moment *moment = &history->moments[i % HISTORY_LENGTH];

        json_open_object(json, NULL);
        json_seconds(json, "lag", moment->lag_ms);
        json_number(json, "received", moment->received_per_s);
        json_number(json, "imported", moment->imported_per_s);
        json_close_object(json);
    }
    json_close_array(json);
    json_end(json, out);
}

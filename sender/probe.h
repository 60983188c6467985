/* Measures a link, without disturbing the source's sender. */
#ifndef SENDER_PROBE_H
#define SENDER_PROBE_H

#include "sender/dial.h"

enum {
    PROBE_PINGS = 11
};

struct link_figures {
    int64_t round_trips_us[PROBE_PINGS]; /* ascending */
    uint64_t bytes;                      /* that reached the server, uncompressed */
    int64_t took_us;
};

bool probe_link(const struct destination *destination, int64_t duration_ms,
                struct link_figures *figures, struct error *err);

#endif

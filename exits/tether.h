/*
 * The near end of the socket to one exit's host.
 *
 * A failure here is the exit's as a whole, and no change's. It leaves the tether stopped.
 */
#ifndef EXITS_TETHER_H
#define EXITS_TETHER_H

#include <sys/types.h>

#include "defs/import_def.h"
#include "exits/protocol.h"

/* Fill in the first two, and zero the rest. */
struct tether {
    const struct source_config *config;
    const struct def_exit *exit;
    pid_t pid; /* 0 while it is stopped */
    int fd;
    struct buf order; /* for the caller to fill, after frame_open */
    struct buf reply;
};

/* Starts the host, and has the exit begin. The host dies with the calling thread. */
bool tether_start(struct tether *tether, struct error *err);

/* Lets the exit end. Harmless to repeat. */
void tether_stop(struct tether *tether);

/* Sends tether->order, and opens the next. */
bool tether_send(struct tether *tether, enum frame_kind kind, struct error *err);

/* The body lasts until the next call. */
bool tether_receive(struct tether *tether, enum frame_kind *kind, struct scan *body,
                    struct error *err);

/* For a reply that makes no sense. Returns false. */
bool tether_garbled(struct tether *tether, struct error *err);

#endif

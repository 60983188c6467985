/*
 * The near end of the socket to one exit's host.
 *
 * A failure here is the exit's as a whole, and no change's. It leaves the link stopped.
 */
#ifndef EXITS_LINK_H
#define EXITS_LINK_H

#include <sys/types.h>

#include "defs/import_def.h"
#include "exits/protocol.h"

/* Fill in the first two, and zero the rest. */
struct link {
    const struct source_config *config;
    const struct def_exit *exit;
    pid_t pid; /* 0 while it is stopped */
    int fd;
    struct buf order; /* for the caller to fill, after frame_open */
    struct buf reply;
};

/* Starts the host, and has the exit begin. The host dies with the calling thread. */
bool link_start(struct link *link, struct error *err);

/* Lets the exit end. Harmless to repeat. */
void link_stop(struct link *link);

/* Sends link->order, and opens the next. */
bool link_send(struct link *link, enum frame_kind kind, struct error *err);

/* The body lasts until the next call. */
bool link_receive(struct link *link, enum frame_kind *kind, struct scan *body, struct error *err);

/* For a reply that makes no sense. Returns false. */
bool link_garbled(struct link *link, struct error *err);

#endif

/*
 * The listener: admits senders on server.listen, and gives the server's processes and commands a
 * way to each one through the local sockets in WORKDIR_LINK_FORMAT.
 */
#ifndef RECEIVER_LISTENER_H
#define RECEIVER_LISTENER_H

#include "defs/config.h"

struct listener;

/* Takes a listening socket. The config must outlive the listener. NULL on failure. */
struct listener *listener_open(const struct config *config, int fd, struct error *err);

/* Serves until SIGTERM, and frees the listener. */
void listener_run(struct listener *listener);

#endif

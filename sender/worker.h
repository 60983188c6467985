/*
 * Workers: the sender's children, one for each tunnel. They may block on the source, which the
 * sender must not. Each takes its end of a socket, and returns when that has been closed.
 */
#ifndef SENDER_WORKER_H
#define SENDER_WORKER_H

#include "sender/sender.h"

enum worker_exit {
    WORKER_DONE = 0,
    WORKER_REFUSED = 2, /* the server will not set this source up, and has said why */
};

/* Captures the source's changes for a receiver. */
enum worker_exit worker_feed(const struct sender_options *options, int fd);

/* Logs in to the source with the sender's credentials, and hands that session to the server. */
enum worker_exit worker_session(const struct sender_options *options, int fd);

#endif

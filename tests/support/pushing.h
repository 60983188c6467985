/* A replica whose source is pushed. */
#ifndef TESTS_SUPPORT_PUSHING_H
#define TESTS_SUPPORT_PUSHING_H

#include "tests/support/replica.h"

/* "init --source push" with the options. Returns the port that the server will listen on. */
int pushing_init(struct replica *replica, const char *options);

/* Starts "send" for the replica's source_conninfo, to that port of 127.0.0.1. */
struct program *pushing_send(struct replica *replica, int port, const char *options) NEVER_NULL;

#endif

/* TCP on 127.0.0.1. */
#ifndef TESTS_SUPPORT_LOOPBACK_H
#define TESTS_SUPPORT_LOOPBACK_H

/*
 * Returns a socket bound to a free port. While it is open the kernel gives the port to nobody else,
 * but a server that asks for it with SO_REUSEADDR can listen there.
 */
int loopback_reserve(int *port);

/* Reserves a port until the test ends, and returns it. */
int loopback_hold(void);

/* Returns the socket, or -1. */
int loopback_connect(int port);

#endif

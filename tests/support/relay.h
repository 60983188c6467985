/* A TCP relay in front of a cluster, for the faults and the latency of a network. */
#ifndef TESTS_SUPPORT_RELAY_H
#define TESTS_SUPPORT_RELAY_H

#include "tests/support/cluster.h"

struct relay;

/* It lasts until the test ends. */
struct relay *relay_start(const struct cluster *cluster) NEVER_NULL;

/* The same in front of any port of 127.0.0.1. */
struct relay *relay_start_at(int server_port) NEVER_NULL;
int relay_port(const struct relay *relay);

/* The connection string that reaches the database through the relay. */
const char *relay_conninfo(const struct relay *relay, const struct db *db) NEVER_NULL;

/* Delays everything by this much in each direction, without limiting the rate. */
void relay_delay(struct relay *relay, int delay_ms);

/* Passes this many more bytes, in all, and then closes the connection that has the next one. */
void relay_cut_after(struct relay *relay, int64_t bytes);

/* Closes the next connection on which the server confirms a COMMIT, before the client hears. */
void relay_swallow_commit(struct relay *relay);

/* How many connections those two have closed. */
unsigned relay_faults(const struct relay *relay);

/*
 * Connections stay open but pass nothing, not even their end. After relay_restore new ones work;
 * those that went silent never do again.
 */
void relay_silence(struct relay *relay);
void relay_restore(struct relay *relay);

#endif

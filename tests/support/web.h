/* A replica with a console on loopback, and requests to it over real sockets. */
#ifndef TESTS_SUPPORT_WEB_H
#define TESTS_SUPPORT_WEB_H

#include "tests/support/replica.h"

struct web {
    struct replica *replica;
    int port;                /* reserved until the test ends */
    const char *certificate; /* the one to trust; NULL for plain HTTP */
    const char *url;         /* as "penstock console" prints it */
    const char *login;       /* the header line with the token */
};

struct web_reply {
    int status; /* 0 if the connection ended without one */
    const char *head;
    const char *body;
};

struct web *web_create(void) NEVER_NULL;

/* replica_start with the console on, and then web_log_in. */
void web_start(struct web *web, const char *options);

/* Runs this form of "penstock console", and takes the address and the token from it. */
void web_log_in(struct web *web, const char *command);

/* Sends the text as it is, and reads until the server closes. */
struct web_reply web_send(const struct web *web, const char *request);

/* "GET /metrics", say, with a Host header and these lines, each of which ends with CR LF. */
struct web_reply web_ask(const struct web *web, const char *what, const char *headers);

#endif

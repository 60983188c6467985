/*
 * Who may have what of the console.
 *
 * The token travels in a header and never in a cookie, so no other site can make a browser send it.
 * What needs no token on loopback is kept from other sites by the name that they would have to use.
 */
#ifndef MONITOR_ACCESS_H
#define MONITOR_ACCESS_H

#include <stdbool.h>

enum secrecy {
    SECRECY_NONE,   /* the page's files, which are the same everywhere */
    SECRECY_FIGURE, /* needs the token beyond loopback */
    SECRECY_FULL,   /* row values and actions */
};

/* What a request says about itself. Each header may be NULL. */
struct visitor {
    const char *host;
    const char *origin;
    const char *fetch_site;
    bool has_token;
};

struct refusal {
    int status; /* 0 lets the request in */
    const char *reason;
};

/* "on_loopback" is about where the console listens: behind a proxy every peer would look local. */
struct refusal access_judge(const struct visitor *visitor, enum secrecy secrecy, bool on_loopback);

/* Whether the Authorization header, which may be NULL, holds the token that is in its file now. */
bool access_has_token(const char *authorization);

#endif

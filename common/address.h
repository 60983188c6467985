/* TCP addresses to listen on. They are numeric, so that no name server decides who is let in. */
#ifndef COMMON_ADDRESS_H
#define COMMON_ADDRESS_H

#include <stdint.h>

#include "common/error.h"

/* Zero-initialized, it is "off". */
struct address {
    uint8_t length; /* of the host: 4, or 16 for IPv6 */
    uint8_t host[16];
    uint16_t port;
};

/* Takes PORT, which is on 127.0.0.1, or HOST:PORT, where HOST is a.b.c.d, [IPv6] or localhost. */
bool address_parse(const char *text, struct address *address);

/* The same for HOST or HOST:PORT. */
bool address_parse_host(const char *text, struct address *address);

static inline bool address_is_set(const struct address *address)
{
    return address->length != 0;
}

bool address_is_loopback(const struct address *address);
bool address_is_wildcard(const struct address *address);

struct address_text {
    char text[56];
};

struct address_text address_format(const struct address *address);

/* Returns a non-blocking socket that listens there, or -1. */
int address_listen(const struct address *address, struct error *err);

#endif

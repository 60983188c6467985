/* Parses, judges and binds the addresses of address.h. */
#include "common/address.h"

#include <arpa/inet.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>
#include <unistd.h>

enum {
    BACKLOG = 64
};

static int family_of(const struct address *address)
{
    return address->length == sizeof(struct in6_addr) ? AF_INET6 : AF_INET;
}

static bool parse_port(const char *text, struct address *address)
{
    size_t digits = strspn(text, "0123456789");
    long port = digits <= 5 && text[digits] == '\0' ? strtol(text, NULL, 10) : 0;

    address->port = (uint16_t)port;
    return port >= 1 && port <= UINT16_MAX;
}

bool address_parse_host(const char *text, struct address *address)
{
    bool bracketed = text[0] == '[';
    size_t length = strcspn(text + bracketed, bracketed ? "]" : ":");
    const char *rest = text + bracketed + length;
    char host[INET6_ADDRSTRLEN];

    if (length >= sizeof(host) || (bracketed && *rest++ != ']')) {
        return false;
    }
    (void)snprintf(host, sizeof(host), "%.*s", (int)length, text + bracketed);
    *address =
        (struct address){.length = bracketed ? sizeof(struct in6_addr) : sizeof(struct in_addr)};

    int parsed = inet_pton(family_of(address),
                           strcasecmp(host, "localhost") != 0 ? host : "127.0.0.1", address->host);

    return parsed == 1 && (*rest == '\0' || (*rest == ':' && parse_port(rest + 1, address)));
}

bool address_parse(const char *text, struct address *address)
{
    if (strchr(text, ':') == NULL) {
        return address_parse_host("localhost", address) && parse_port(text, address);
    }
    return address_parse_host(text, address) && address->port != 0;
}

bool address_is_loopback(const struct address *address)
{
    return family_of(address) == AF_INET6
               ? memcmp(address->host, &in6addr_loopback, address->length) == 0
               : address->host[0] == IN_LOOPBACKNET;
}

bool address_is_wildcard(const struct address *address)
{
    return memcmp(address->host, &in6addr_any, address->length) == 0;
}

struct address_text address_format(const struct address *address)
{
    char host[INET6_ADDRSTRLEN] = "";
    struct address_text formatted;

    (void)inet_ntop(family_of(address), address->host, host, sizeof(host));
    (void)snprintf(formatted.text, sizeof(formatted.text),
                   family_of(address) == AF_INET6 ? "[%s]:%u" : "%s:%u", host, address->port);
    return formatted;
}

static int bind_to(int fd, const struct address *address)
{
    struct sockaddr_in v4 = {.sin_family = AF_INET, .sin_port = htons(address->port)};
    struct sockaddr_in6 v6 = {.sin6_family = AF_INET6, .sin6_port = htons(address->port)};

    memcpy(&v4.sin_addr, address->host, sizeof(v4.sin_addr));
    memcpy(&v6.sin6_addr, address->host, sizeof(v6.sin6_addr));
    return family_of(address) == AF_INET6 ? bind(fd, (struct sockaddr *)&v6, sizeof(v6))
                                          : bind(fd, (struct sockaddr *)&v4, sizeof(v4));
}

int address_listen(const struct address *address, struct error *err)
{
    struct address_text name = address_format(address);
    int fd = socket(family_of(address), SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0);

    if (fd >= 0 && setsockopt(fd, SOL_SOCKET, SO_REUSEADDR, &(int){1}, sizeof(int)) == 0 &&
        bind_to(fd, address) == 0 && listen(fd, BACKLOG) == 0) {
        return fd;
    }
    error_os(err, "could not listen on %s", name.text);
    if (fd >= 0) {
        (void)close(fd);
    }
    return -1;
}

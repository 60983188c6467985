#include "tests/support/loopback.h"

#include <errno.h>
#include <netinet/in.h>
#include <string.h>
#include <unistd.h>

#include "tests/support/fixture.h"

static struct sockaddr_in address_of(int port)
{
    return (struct sockaddr_in){.sin_family = AF_INET,
                                .sin_port = htons((uint16_t)port),
                                .sin_addr.s_addr = htonl(INADDR_LOOPBACK)};
}

int loopback_reserve(int *port)
{
    struct sockaddr_in address = address_of(0);
    socklen_t size = sizeof(address);
    int fd = socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0);

    if (fd < 0 || bind(fd, (struct sockaddr *)&address, size) != 0 ||
        setsockopt(fd, SOL_SOCKET, SO_REUSEADDR, &(int){1}, sizeof(int)) != 0 ||
        getsockname(fd, (struct sockaddr *)&address, &size) != 0) {
        fixture_fail("could not reserve a port: %s", strerror(errno));
    }
    *port = ntohs(address.sin_port);
    return fd;
}

static void release_port(void *reservation, bool failed)
{
    (void)failed;
    close(*(int *)reservation);
}

int loopback_hold(void)
{
    int *reservation = ARENA_NEW(fixture_arena(), int, 1);
    int port = 0;

    *reservation = loopback_reserve(&port);
    fixture_defer(release_port, reservation);
    return port;
}

int loopback_connect(int port)
{
    struct sockaddr_in address = address_of(port);
    int fd = socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0);

    if (fd >= 0 && connect(fd, (struct sockaddr *)&address, sizeof(address)) != 0) {
        close(fd);
        return -1;
    }
    return fd;
}

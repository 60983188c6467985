#include "tests/support/pushing.h"

#include <unistd.h>

#include "tests/support/loopback.h"

static void release_port(void *reservation, bool failed)
{
    (void)failed;
    close(*(int *)reservation);
}

int pushing_init(struct replica *replica, const char *options)
{
    int *reservation = ARENA_NEW(fixture_arena(), int, 1);
    int port = 0;

    *reservation = loopback_reserve(&port);
    fixture_defer(release_port, reservation);
    replica_do(replica, fixture_printf(
                            "init --source push --target '%s' --set server.listen=127.0.0.1:%d %s",
                            replica->target_conninfo, port, options));
    return port;
}

struct program *pushing_send(struct replica *replica, int port, const char *options)
{
    return replica_spawn(replica, fixture_printf("send --source '%s' --to 127.0.0.1:%d %s",
                                                 replica->source_conninfo, port, options));
}

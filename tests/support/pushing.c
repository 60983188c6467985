#include "tests/support/pushing.h"

#include "tests/support/loopback.h"

int pushing_init(struct replica *replica, const char *options)
{
    int port = loopback_hold();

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

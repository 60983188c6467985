/* Connection strings like "service=target", for definition files that must name no address. */
#ifndef TESTS_SUPPORT_SERVICES_H
#define TESTS_SUPPORT_SERVICES_H

#include "tests/support/cluster.h"

struct service {
    const char *name;
    const struct db *db; /* NULL for a server that is away */
};

/* Holds for the programs that the test starts from now on. */
void services_define(const struct service *services, size_t count);

#endif

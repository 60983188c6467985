/* Shared by the files that implement pg.h. */
#ifndef COMMON_PG_PRIVATE_H
#define COMMON_PG_PRIVATE_H

#include "common/pg.h"

struct pg {
    PGconn *raw;
    struct pg_options options;
    int backend_pid; /* the server's own word, since a pooler makes up the one libpq has; or 0 */
    char *copy_row;
};

#endif

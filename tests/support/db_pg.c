#include "tests/support/db_pg.h"

static void close_pg(void *pg, bool failed)
{
    (void)failed;
    pg_close(pg);
}

struct pg *db_pg(const struct db *db, const char *label)
{
    struct error err;
    struct pg *pg =
        pg_connect(&(struct pg_options){.conninfo = db->conninfo, .label = label}, &err);

    if (pg == NULL) {
        fixture_fail("%s", err.message);
    }
    fixture_defer(close_pg, pg);
    return pg;
}

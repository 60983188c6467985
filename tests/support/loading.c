#include "tests/support/loading.h"

#include "tests/support/scratch.h"

struct replica *loading_create(const char *sql, const char *options)
{
    struct replica *replica =
        replica_between(db_create(cluster_target()), db_create(cluster_target()));

    replica->source_conninfo = "file";
    db_run(replica->target, "%s", sql);
    replica_init(replica, options);
    return replica;
}

int loading_try(struct replica *replica, const char *options, const char *text)
{
    return replica_try(replica,
                       fixture_printf("load --format %s %s", options, scratch_file("input", text)));
}

void loading_do(struct replica *replica, const char *options, const char *text)
{
    if (loading_try(replica, options, text) != 0) {
        fixture_fail("the load failed: %s", replica->errors);
    }
}

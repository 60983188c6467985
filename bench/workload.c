#include "bench/workload.h"

#include <math.h>

#include "common/memory.h"

const char *const group_names[GROUP_COUNT] = {
    [GROUP_ORDINARY] = "ordinary", [GROUP_SLOW] = "slow",   [GROUP_SCALING] = "scaling",
    [GROUP_DELAY] = "delay",       [GROUP_CLONE] = "clone",
};

const struct workload workloads[] = {
    {"tpcb", GROUP_ORDINARY, "pgbench TPC-B", "tpcb", .size = 1000000, .changes = 800000},
    {"simple-update", GROUP_ORDINARY, "pgbench simple-update", "simple_update", .size = 1000000,
     .changes = 600000},
    {"small-inserts", GROUP_ORDINARY, "One-row inserts", "small_inserts", .changes = 1000000},
    {"bulk-inserts", GROUP_ORDINARY, "1,000-row inserts", "bulk_inserts", .changes = 2000000},
    {"updates", GROUP_ORDINARY, "Scattered updates", "scattered_updates", .size = 1000000,
     .changes = 500000},
    {"sysbench", GROUP_ORDINARY, "sysbench write-only", "sysbench", .size = 500000,
     .changes = 400000},
    {"shop", GROUP_ORDINARY, "uuid, text and jsonb", "shop", .size = 100000, .changes = 300000},

    {"swaps", GROUP_SLOW, "Unique-value swaps", "unique_swaps", .size = 100000, .changes = 150000},
    {"key-changes", GROUP_SLOW, "Key changes", "key_changes", .size = 100000, .changes = 150000},
    {"keyless", GROUP_SLOW, "Large keyless table", "keyless", .size = 200000, .changes = 300},
    {"wide", GROUP_SLOW, "300 columns", "wide_rows", .size = 10000, .changes = 30000},
    {"large-values", GROUP_SLOW, "1 MB rows", "large_values", .changes = 200},
    {"toast", GROUP_SLOW, "TOAST patterns", "toast_patterns", .size = 3000, .changes = 25000},
    {"many-tables", GROUP_SLOW, "1,000 tables", "many_tables", .size = 100000, .changes = 150000},
    {"mapped", GROUP_SLOW, "Mapped table", "scattered_updates", .size = 100000, .changes = 150000,
     .mapping = "mapped"},
    {"history", GROUP_SLOW, "History table", "scattered_updates", .size = 100000, .changes = 150000,
     .mapping = "history"},
    {"huge", GROUP_SLOW, "One huge transaction", "huge_transaction", .size = 200000,
     .changes = 400000},
    {"growing", GROUP_SLOW, "Table growing from empty", "growing_table", .changes = 250000},
    {"distant", GROUP_SLOW, "TPC-B, target 20 ms away", "tpcb", .size = 200000, .changes = 300000,
     .round_trip_ms = 20},

    {"backlog-1x", GROUP_SCALING, "TPC-B, one backlog", "tpcb", .size = 200000, .changes = 200000},
    {"backlog-10x", GROUP_SCALING, "TPC-B, ten times that", "tpcb", .size = 200000,
     .changes = 2000000},

    {"delay", GROUP_DELAY, "pgbench TPC-B", "tpcb", .size = 1000000},

    {"clone-large", GROUP_CLONE, "One table, three indexes", "indexed_table", .size = 3000000},
    {"clone-pgbench", GROUP_CLONE, "pgbench, scale 50", "pgbench_tables", .size = 5000000},
    {"clone-small", GROUP_CLONE, "1,000 small tables", "many_tables", .size = 100000},
};

const size_t workload_count = COUNT_OF(workloads);

struct workload workload_scaled(const struct workload *workload, double scale)
{
    struct workload scaled = *workload;

    scaled.size = lround(ceil((double)workload->size * scale));
    scaled.changes = lround(ceil((double)workload->changes * scale));
    return scaled;
}

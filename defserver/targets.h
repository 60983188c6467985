/* A short visit to a source's target databases, to learn where import stands. */
#ifndef DEFSERVER_TARGETS_H
#define DEFSERVER_TARGETS_H

#include "plan/ledger.h"

struct targets {
    const struct source_config *config;
    struct pg **connections; /* one for each endpoint, like the next */
    struct ledger_progress *progress;
    struct ledger_tables tables;
    struct queue_place earliest; /* of all progress rows */
    txn_number latest;
    uint64_t skipped;
    struct arena arena;
};

/*
 * Connects, ends the sessions that a killed process of ours may have left, and reads the ledger.
 * Call targets_close whether or not it succeeds.
 */
bool targets_open(struct targets *targets, const struct source_config *config, struct error *err);
void targets_close(struct targets *targets);

/* Puts the tables and the progress on the board. No importer or cloner may be at work. */
void targets_show(const struct targets *targets, struct board_source *board);

bool targets_need_clone(const struct targets *targets);

/* The position that import must reach for the next table to leave fixup; 0 if none is in it. */
source_pos targets_next_fixup(const struct ledger_tables *tables);

/* While import runs: moves the tables that it has caught up with to tracking. */
bool targets_finish_fixup(const struct source_config *config, struct board_source *board,
                          source_pos *next_fixup, struct error *err);

#endif

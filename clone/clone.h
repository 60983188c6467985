/* The clone process: gives the target the source's schema and rows. */
#ifndef CLONE_CLONE_H
#define CLONE_CLONE_H

#include "common/process.h"
#include "defs/config.h"

/*
 * Takes every table that the ledger has in TABLE_CLONE to TABLE_FIXUP. It may be killed at any
 * moment and run again. On entry the board lists the tables as ledger_read_tables does.
 */
bool clone_run(const struct process *process, const struct source_config *config,
               struct error *err);

#endif

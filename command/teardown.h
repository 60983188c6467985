/* Takes down what init has set up, whichever parts of it are still there. */
#ifndef COMMAND_TEARDOWN_H
#define COMMAND_TEARDOWN_H

#include "command/ends.h"

/*
 * Fails with ERROR_USAGE if the queue or the slot holds a change that the target lacks, or if that
 * cannot be ruled out. No server may be running.
 */
bool teardown_check_imported(const struct ends *ends, struct error *err);

/*
 * Removes the slot, the publication and the ledger's rows. For each thing that stays it adds an
 * entry, whose hint has the statements that remove it. While the slot is in use, all of them stay
 * and the result is false: they are serving a copy of this directory.
 */
bool teardown_ends(const struct ends *ends, struct problems *left);

/* The same on connections of its own. */
bool teardown_stream(const struct source_config *source, struct problems *left);

/* Removes the queue, and its directory unless other files are in there. */
bool teardown_queue(const struct source_config *source, struct error *err);

#endif

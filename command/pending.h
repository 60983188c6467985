/* What a killed init has left: sources/NAME.pending, and all that it made under those settings. */
#ifndef COMMAND_PENDING_H
#define COMMAND_PENDING_H

#include "common/error.h"

/*
 * Takes all that down, if the file is there, and returns whether it was. While anything stays, the
 * file does too, and "left" gets an entry. The caller holds init's lock on the directory.
 */
bool pending_clear(const char *name, struct problems *left);

#endif

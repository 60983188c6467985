/* Waits until a running server has caught up with its sources. */
#ifndef COMMAND_WAIT_H
#define COMMAND_WAIT_H

#include "command/command.h"

/*
 * Returns when all that the selected sources had committed at the call is on the target. Prints the
 * reason for any other outcome. Heeds --received and --timeout where the command has them.
 */
enum exit_status wait_for_import(const struct invocation *call, const struct config *config);

#endif

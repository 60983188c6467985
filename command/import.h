/* What "penstock import" does, for the commands that end by doing the same. */
#ifndef COMMAND_IMPORT_H
#define COMMAND_IMPORT_H

#include "command/command.h"
#include "master/control.h"

/* Waits until the selected sources have obeyed, and prints their states. */
enum exit_status import_request(const struct invocation *call, struct control *control,
                                enum import_request what);

#endif

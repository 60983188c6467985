/* The entry point of every process of a running server. */
#ifndef COMMAND_CHILD_H
#define COMMAND_CHILD_H

#include <stdbool.h>

/* Whether this program was started to play a role, rather than to carry out a command. */
bool child_requested(void);

/* Returns the exit status. */
int child_main(void);

#endif

/* How a command reaches the master of the current directory. */
#ifndef MASTER_CONTROL_H
#define MASTER_CONTROL_H

#include "common/board.h"

struct control;

/* Succeeds with *control NULL if no server is running. */
bool control_connect(struct control **control, struct error *err);
void control_close(struct control *control); /* takes NULL */

const struct board *control_board(const struct control *control);

/* Waits for at most this long, and returns false as soon as the master is gone. */
bool control_linger(struct control *control, int timeout_ms);

/*
 * Takes the directory's lock for the life of the process, so that no server can start. Fails with
 * ERROR_USAGE if one is running.
 */
bool control_lock_directory(struct error *err);

#endif

/*
 * The command log: who ran which command in a working directory, when, and with what result.
 *
 * Nothing is written where there is no working directory, and a failure to write fails no command.
 */
#ifndef COMMAND_JOURNAL_H
#define COMMAND_JOURNAL_H

#include "command/command.h"

/* Runs the command, between two entries unless it only reads. */
enum exit_status journal_run(const struct invocation *call);

/* For a command whose process has become the master, and so never returns to journal_run. */
void journal_end(const char *command, int status);

#endif

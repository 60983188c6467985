/* Help and the reference pages, all made from the tables of commands and settings. */
#ifndef COMMAND_HELP_H
#define COMMAND_HELP_H

#include "command/command.h"

#define HELP_FIRST_STEPS                                              \
    "  penstock init -D replica --source 'host=db1 dbname=shop' \\\n" \
    "                           --target 'host=db2 dbname=shop'\n"    \
    "  penstock start -D replica\n"                                   \
    "  penstock status -D replica"

/* By enum exit_status; ends with NULL. */
extern const char *const help_exit_meanings[];

const char *help_usage(struct arena *arena,
                       const struct command *command); /* "penstock stop ..." */
const char *help_option_form(struct arena *arena, const struct command_option *option);

/* With command NULL, the list of commands. */
void help_print(FILE *stream, const struct command *command);

/* Appends docs/commands.md. */
void help_add_commands_page(struct buf *page);

#endif

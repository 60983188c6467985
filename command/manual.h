/* The manual pages, in roff, from the tables of commands and settings. */
#ifndef COMMAND_MANUAL_H
#define COMMAND_MANUAL_H

#include "common/bytes.h"

void manual_add_commands(struct buf *page); /* penstock(1) */
void manual_add_settings(struct buf *page); /* penstock.ini(5) */

#endif

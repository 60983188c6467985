/* Reads a SAM file in memory, without a queue or a target. */
#ifndef TESTS_SUPPORT_DECODING_H
#define TESTS_SUPPORT_DECODING_H

#include "common/bytes.h"

/*
 * Appends a line for each change, as "I table 1|text|NULL", and for each record that goes nowhere.
 * A fault ends the text with its message. The table is "t" unless the definition has any.
 */
void decoding_run(struct slice copybook, struct slice definition, struct slice data,
                  struct buf *out);

#endif

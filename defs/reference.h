/* Describes every setting. */
#ifndef DEFS_REFERENCE_H
#define DEFS_REFERENCE_H

#include "common/bytes.h"

void reference_add_text(struct buf *text); /* for a terminal */
void reference_add_page(struct buf *page); /* docs/settings.md */

#endif

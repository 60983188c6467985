/* Counts, sizes and times as people read them. */
#ifndef COMMAND_FIGURE_H
#define COMMAND_FIGURE_H

#include <stdint.h>

struct figure {
    char text[32];
};

struct figure count_text(uint64_t count);         /* "1,500" */
struct figure size_text(uint64_t bytes);          /* "2.0 MB" */
struct figure duration_text(int64_t duration_ms); /* "3 min 7 s" */

#endif

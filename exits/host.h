/* The process in which an exit runs: this program, started again by exits/tether.c. */
#ifndef EXITS_HOST_H
#define EXITS_HOST_H

#include <stdbool.h>

bool exit_host_requested(void);
_Noreturn void exit_host_main(void);

#endif

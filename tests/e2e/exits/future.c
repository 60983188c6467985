/* An exit from a later version of the interface. */
#include <penstock_exit.h>

const struct penstock_exit penstock_exit = {.version = PENSTOCK_EXIT_VERSION + 1};

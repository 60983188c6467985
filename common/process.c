/* Bells are event counters. Ringing cannot fail short of 2^64 rings, nor can silencing matter. */
#include "common/process.h"

#include <sys/eventfd.h>

void bell_ring(struct bell bell)
{
    (void)eventfd_write(bell.fd, 1);
}

void bell_silence(struct bell bell)
{
    eventfd_t rings = 0;

    (void)eventfd_read(bell.fd, &rings);
}

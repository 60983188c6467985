/* The two clocks, and the delay between attempts at something that keeps failing. */
#ifndef COMMON_CLOCK_H
#define COMMON_CLOCK_H

#include <stdbool.h>
#include <stdint.h>
#include <sys/time.h>

/* Microseconds since 1970-01-01 UTC. */
typedef int64_t wall_time_us;

wall_time_us clock_wall_us(void);

/* For intervals and deadlines; never goes back. */
int64_t clock_steady_ms(void);
int64_t clock_steady_us(void);

void clock_sleep_ms(int64_t duration_ms);
struct timeval clock_timeval(int64_t duration_ms);

struct time_text {
    char text[40];
};

/* "2027-01-02 09:14:07 UTC" */
struct time_text clock_format(wall_time_us time);

/* Reads that form, or one with "Z" or an offset such as "+09". A time without a zone is in UTC. */
bool clock_parse(const char *text, bool needs_zone, wall_time_us *time);

/* Zero-initialize. */
struct backoff {
    int64_t delay_ms;
    int64_t attempt_at_ms;
};

/*
 * How long to wait before the next attempt. The delay doubles, up to five seconds, while attempts
 * fail at once, and starts over after one that lasted.
 */
int64_t backoff_next_ms(struct backoff *backoff);

#endif

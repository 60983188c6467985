/* Counts, sizes and times as people read them. */
#include "command/figure.h"

#include <inttypes.h>

#include "common/memory.h"

struct figure count_text(uint64_t count)
{
    struct figure figure = {""};
    char digits[24];
    int length = snprintf(digits, sizeof(digits), "%" PRIu64, count);
    char *out = figure.text;

    for (int i = 0; i < length; i++) {
        if (i > 0 && (length - i) % 3 == 0) {
            *out++ = ',';
        }
        *out++ = digits[i];
    }
    return figure;
}

struct figure size_text(uint64_t bytes)
{
    static const char *const units[] = {"B", "kB", "MB", "GB", "TB"};
    struct figure figure;
    double size = (double)bytes;
    size_t unit = 0;

    for (; size >= 1024 && unit + 1 < COUNT_OF(units); unit++) {
        size /= 1024;
    }
    (void)snprintf(figure.text, sizeof(figure.text), "%.*f %s", unit > 0 && size < 100, size,
                   units[unit]);
    return figure;
}

struct figure duration_text(int64_t duration_ms)
{
    struct figure figure;
    int seconds = (int)(duration_ms / 1000);

    if (seconds < 60) {
        (void)snprintf(figure.text, sizeof(figure.text), "%.1f s", (double)duration_ms / 1000);
    } else if (seconds < 3600) {
        (void)snprintf(figure.text, sizeof(figure.text), "%d min %d s", seconds / 60, seconds % 60);
    } else {
        (void)snprintf(figure.text, sizeof(figure.text), "%d h %d min", seconds / 3600,
                       seconds / 60 % 60);
    }
    return figure;
}

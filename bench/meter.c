#include "bench/meter.h"

#include <dirent.h>
#include <fcntl.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>
#include <unistd.h>

/* Fields of /proc/PID/stat, numbered as in proc(5). */
enum {
    STAT_NAME = 2,
    STAT_PARENT = 4,
    STAT_FIRST_TIME = 14,
    STAT_LAST_TIME = 17,
};

/* Empty if the process is gone. */
struct proc_file {
    char text[2048];
};

static struct proc_file read_proc_file(pid_t pid, const char *name)
{
    struct proc_file file = {""};
    char path[64];

    (void)snprintf(path, sizeof(path), "/proc/%d/%s", pid, name);

    int fd = open(path, O_RDONLY | O_CLOEXEC);

    if (fd >= 0) {
        ssize_t length = read(fd, file.text, sizeof(file.text) - 1);

        file.text[length > 0 ? length : 0] = '\0';
        close(fd);
    }
    return file;
}

static long stat_field(const struct proc_file *stat, int number)
{
    const char *at = strrchr(stat->text, ')'); /* the name may hold spaces */

    for (int field = STAT_NAME; at != NULL && field < number; field++) {
        at = strchr(at + 1, ' ');
    }
    return at != NULL ? strtol(at, NULL, 10) : 0;
}

static double sum_over_family(pid_t parent, double (*measure)(pid_t pid))
{
    DIR *processes = opendir("/proc");
    double sum = measure(parent);

    if (processes == NULL) {
        return sum;
    }
    for (const struct dirent *entry; (entry = readdir(processes)) != NULL;) {
        pid_t pid = (pid_t)strtol(entry->d_name, NULL, 10);

        if (pid > 0) {
            struct proc_file stat = read_proc_file(pid, "stat");

            sum += stat_field(&stat, STAT_PARENT) == parent ? measure(pid) : 0;
        }
    }
    closedir(processes);
    return sum;
}

static double cpu_seconds(pid_t pid)
{
    struct proc_file stat = read_proc_file(pid, "stat");
    long ticks = 0;

    for (int field = STAT_FIRST_TIME; field <= STAT_LAST_TIME; field++) {
        ticks += stat_field(&stat, field);
    }
    return (double)ticks / (double)sysconf(_SC_CLK_TCK);
}

static double kilobytes_at(const struct proc_file *rollup, const char *label)
{
    const char *at = strstr(rollup->text, label);

    return at != NULL ? strtod(at + strlen(label), NULL) : 0;
}

static double memory_mb(pid_t pid)
{
    struct proc_file rollup = read_proc_file(pid, "smaps_rollup");

    return (kilobytes_at(&rollup, "Pss_Anon:") + kilobytes_at(&rollup, "Pss_Shmem:")) / 1024;
}

/* A child that is reaped during the count would be missed, but it shows in its parent's time. */
double meter_cpu_seconds(pid_t parent)
{
    for (;;) {
        double before = cpu_seconds(parent);
        double sum = sum_over_family(parent, cpu_seconds);

        if (cpu_seconds(parent) <= before) {
            return sum;
        }
    }
}

double meter_memory_mb(pid_t parent)
{
    return sum_over_family(parent, memory_mb);
}

double meter_now(void)
{
    struct timespec now;

    clock_gettime(CLOCK_MONOTONIC, &now);
    return (double)now.tv_sec + (double)now.tv_nsec / 1e9;
}

static int compare_values(const void *left, const void *right)
{
    double a = *(const double *)left;
    double b = *(const double *)right;

    return (a > b) - (a < b);
}

double meter_percentile(double *values, size_t count, double fraction)
{
    double place = fraction * (double)(count - 1);

    qsort(values, count, sizeof(*values), compare_values);
    return (values[(size_t)floor(place)] + values[(size_t)ceil(place)]) / 2;
}

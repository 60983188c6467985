/*
 * Throwaway files, under $TMPDIR.
 *
 * When the program ends, however it ends, they are removed, and every process whose current
 * directory is among them is killed. That covers the servers that tests start, daemons included.
 */
#ifndef TESTS_SUPPORT_SCRATCH_H
#define TESTS_SUPPORT_SCRATCH_H

#include <stdbool.h>
#include <stddef.h>
#include <sys/types.h>

/* A new, empty directory. The absolute path is valid until the program ends. */
const char *scratch_directory(void);

/* A path in a new directory, for a file that holds the text. */
const char *scratch_file(const char *name, const char *text);

/* Both take any path. The text lives until the test ends. */
char *scratch_read(const char *path);
void scratch_write(const char *path, const char *text);

/* Whether the process lives, with its current directory at or below this one. */
bool scratch_holds_process(const char *directory, pid_t pid);

/* Signals all such processes and counts them. Signal 0 only counts. */
size_t scratch_signal_processes(const char *directory, int signal_number);

/* Kills those processes, and removes the directory with all that it holds. */
void scratch_remove(const char *directory);

#endif

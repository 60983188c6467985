/*
 * Other programs, run in a scratch directory with their output captured.
 *
 * A command is split at spaces, and 'single quotes' keep a word together. No shell is involved.
 */
#ifndef TESTS_SUPPORT_PROGRAM_H
#define TESTS_SUPPORT_PROGRAM_H

#include <sys/types.h>

#include "tests/support/fixture.h"

struct program {
    const char *command;
    const char *directory;
    pid_t pid;  /* 0 once it has ended; then the rest is filled in */
    int status; /* the exit status, or 128 plus the signal */
    const char *output;
    const char *errors;
};

/* It is killed if it still runs when the test ends. */
struct program *program_start(const char *format, ...) PRINTF_LIKE(1) NEVER_NULL;

bool program_ended(struct program *program);

/* These return the status. */
int program_wait(struct program *program);
int program_stop(struct program *program, int signal_number);

/* Waits, fails unless the status is 0, and returns the output. */
const char *program_succeed(struct program *program);

/* Runs a command to its successful end, and returns the output. */
#define program_run(...) program_succeed(program_start(__VA_ARGS__))

/*
 * For programs that refuse to run as root, and may outlive the test: the caller reaps the process.
 * Both outputs are appended to the file "log" in the directory.
 */
pid_t program_spawn_unprivileged(const char *directory, const char *command);

/* Under root, gives a tree to the user that those programs run as. */
void program_hand_over(const char *directory);

#endif

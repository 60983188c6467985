#include "tests/support/program.h"

#include <errno.h>
#include <fcntl.h>
#include <grp.h>
#include <pwd.h>
#include <signal.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

#include "tests/support/scratch.h"

static char **split_words(const char *command)
{
    char **words = ARENA_NEW(fixture_arena(), char *, strlen(command) + 1);
    char *next = arena_zeroed(fixture_arena(), strlen(command) + 1, 1);
    size_t count = 0;

    for (const char *at = command + strspn(command, " "); *at != '\0'; at += strspn(at, " ")) {
        words[count++] = next;
        for (bool quoted = false; *at != '\0' && (quoted || *at != ' '); at++) {
            if (*at == '\'') {
                quoted = !quoted;
            } else {
                *next++ = *at;
            }
        }
        next++;
    }
    return words;
}

/* NULL unless we are root. */
static const struct passwd *unprivileged_user(void)
{
    if (geteuid() != 0) {
        return NULL;
    }
    const struct passwd *user = getpwnam("nobody");

    if (user == NULL) {
        fixture_fail("there is no user \"nobody\" to run PostgreSQL as");
    }
    return user;
}

static bool redirect(int fd, const char *path, int flags)
{
    int file = open(path, flags | O_CLOEXEC, 0600);

    return file >= 0 && dup2(file, fd) == fd;
}

static bool become(const struct passwd *user)
{
    return user == NULL ||
           (setgroups(0, NULL) == 0 && setgid(user->pw_gid) == 0 && setuid(user->pw_uid) == 0);
}

static pid_t spawn(const char *directory, const char *command, const char *output,
                   const char *errors, const struct passwd *user)
{
    const int append = O_WRONLY | O_CREAT | O_APPEND;
    char **words = split_words(command);
    pid_t pid = fork();

    if (pid < 0) {
        fixture_fail("could not run %s: %s", command, strerror(errno));
    }
    if (pid > 0) {
        return pid;
    }

    /* A shell ignores these in its background jobs, and that would be inherited. */
    (void)signal(SIGINT, SIG_DFL);
    (void)signal(SIGQUIT, SIG_DFL);
    (void)signal(SIGPIPE, SIG_DFL);
    if (words[0] != NULL && chdir(directory) == 0 &&
        redirect(STDIN_FILENO, "/dev/null", O_RDONLY) && redirect(STDOUT_FILENO, output, append) &&
        redirect(STDERR_FILENO, errors, append) && become(user)) {
        execvp(words[0], words);
    }
    perror(command);
    _exit(127);
}

pid_t program_spawn_unprivileged(const char *directory, const char *command)
{
    return spawn(directory, command, "log", "log", unprivileged_user());
}

void program_hand_over(const char *directory)
{
    const struct passwd *user = unprivileged_user();

    if (user != NULL) {
        program_run("chown -R %u:%u '%s'", user->pw_uid, user->pw_gid, directory);
    }
}

static void end_program(void *object, bool failed)
{
    struct program *program = object;

    if (program->pid != 0) {
        program_stop(program, SIGKILL);
        if (failed) {
            printf("--- still running: %s\n%s", program->command, program->errors);
        }
    }
}

struct program *program_start(const char *format, ...)
{
    struct program *program = ARENA_NEW(fixture_arena(), struct program, 1);
    va_list arguments;

    va_start(arguments, format);
    program->command = fixture_vprintf(format, arguments);
    va_end(arguments);

    program->directory = scratch_directory();
    scratch_write(fixture_printf("%s/output", program->directory), "");
    scratch_write(fixture_printf("%s/errors", program->directory), "");
    program->pid = spawn(program->directory, program->command, "output", "errors", NULL);
    fixture_defer(end_program, program);
    return program;
}

bool program_ended(struct program *program)
{
    int status = 0;

    if (program->pid != 0 && waitpid(program->pid, &status, WNOHANG) == program->pid) {
        program->pid = 0;
        program->status = WIFEXITED(status) ? WEXITSTATUS(status) : 128 + WTERMSIG(status);
        program->output = scratch_read(fixture_printf("%s/output", program->directory));
        program->errors = scratch_read(fixture_printf("%s/errors", program->directory));
    }
    return program->pid == 0;
}

int program_wait(struct program *program)
{
    for (struct patience patience = {0}; !program_ended(program);) {
        fixture_be_patient(&patience, program->command);
    }
    return program->status;
}

int program_stop(struct program *program, int signal_number)
{
    if (program->pid != 0) {
        kill(program->pid, signal_number);
    }
    return program_wait(program);
}

const char *program_succeed(struct program *program)
{
    if (program_wait(program) != 0) {
        fixture_fail("exit status %d from %s\n%s%s", program->status, program->command,
                     program->output, program->errors);
    }
    return program->output;
}

/* Starts, watches and stops the host of an exit. No wait here outlasts import.exit_timeout. */
#include "exits/link.h"

#include <errno.h>
#include <inttypes.h>
#include <poll.h>
#include <signal.h>
#include <spawn.h>
#include <stdlib.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#define MAX_REPLY_BYTES (UINT64_C(4) << 30)
#define RESUME_HINT "and run \"penstock import resume\"."

static int spawn_host(struct link *link, int fd, struct arena *arena)
{
    char *title = arena_printf(arena, "penstock: exit %s %s", link->config->name, link->exit->path);
    char **variables = NULL;
    size_t count = 0;
    posix_spawn_file_actions_t actions;

    *ARENA_PUSH(arena, variables, count) = arena_printf(arena, HOST_VARIABLE "=%d", getpid());
    for (char **variable = environ; *variable != NULL; variable++) {
        *ARENA_PUSH(arena, variables, count) = *variable;
    }
    *ARENA_PUSH(arena, variables, count) = NULL;
    (void)posix_spawn_file_actions_init(&actions);

    /* What an exit prints must not get into a command's report. */
    (void)posix_spawn_file_actions_adddup2(&actions, STDERR_FILENO, STDOUT_FILENO);
    (void)posix_spawn_file_actions_adddup2(&actions, fd, HOST_FD);

    int failure = posix_spawn(&link->pid, "/proc/self/exe", &actions, NULL,
                              (char *const[]){title, NULL}, variables);

    (void)posix_spawn_file_actions_destroy(&actions);
    return failure;
}

static bool open_host(struct link *link, struct error *err)
{
    struct arena arena = {0};
    int ends[2];

    if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends) != 0) {
        return error_os(err, "could not make a socket for exit '%s'", link->exit->path);
    }
    int failure = spawn_host(link, ends[1], &arena);

    arena_free(&arena);
    (void)close(ends[1]);
    link->fd = ends[0];
    if (failure == 0) {
        return true;
    }
    (void)close(link->fd);
    link->pid = 0;
    errno = failure;
    return error_os(err, "could not start a process for exit '%s'", link->exit->path);
}

/* A host that is dying already keeps its own status. */
static int reap(struct link *link)
{
    int status = 0;

    (void)kill(link->pid, SIGKILL);
    (void)TEMP_FAILURE_RETRY(waitpid(link->pid, &status, 0));
    (void)close(link->fd);
    link->pid = 0;
    return status;
}

static bool await(const struct link *link, short events)
{
    struct pollfd watched = {.fd = link->fd, .events = events};

    return TEMP_FAILURE_RETRY(poll(&watched, 1, (int)link->config->import.exit_timeout_ms)) > 0;
}

static bool report_hang(struct link *link, struct error *err)
{
    (void)reap(link);
    error_set(err, ERROR_OPERATOR, "exit '%s' hangs: a call has not returned in %" PRId64 " ms",
              link->exit->path, link->config->import.exit_timeout_ms);
    error_cause(err, CAUSE_EXIT);
    return error_hint(err, "Mend the exit, or raise import.exit_timeout, " RESUME_HINT);
}

static bool report_death(struct link *link, struct error *err)
{
    const char *path = link->exit->path;
    int status = reap(link);

    if (!WIFSIGNALED(status)) {
        error_set(err, ERROR_OPERATOR, "exit '%s' has ended its process, with status %d", path,
                  WEXITSTATUS(status));
    } else if (WTERMSIG(status) == SIGKILL || WTERMSIG(status) == SIGTERM) {
        return error_set(err, ERROR_RETRY, "the process of exit '%s' was killed", path);
    } else {
        error_set(err, ERROR_OPERATOR, "exit '%s' has crashed: %s", path,
                  strsignal(WTERMSIG(status)));
    }
    error_cause(err, CAUSE_EXIT);
    return error_hint(err, "Its unfinished work has been undone. Mend the exit, " RESUME_HINT);
}

bool link_garbled(struct link *link, struct error *err)
{
    (void)reap(link);
    error_set(err, ERROR_OPERATOR, "exit '%s' has garbled the replies of its process",
              link->exit->path);
    error_cause(err, CAUSE_EXIT);
    return error_hint(
        err, "It may write to descriptor %d, or to stray memory. Mend it, " RESUME_HINT, HOST_FD);
}

static bool transfer(struct link *link, short direction, char *data, size_t length,
                     struct error *err)
{
    while (length > 0) {
        ssize_t count = direction == POLLIN
                            ? recv(link->fd, data, length, MSG_DONTWAIT)
                            : send(link->fd, data, length, MSG_DONTWAIT | MSG_NOSIGNAL);

        if (count > 0) {
            data += count;
            length -= (size_t)count;
        } else if (count == 0 || errno != EAGAIN) {
            return report_death(link, err);
        } else if (!await(link, direction)) {
            return report_hang(link, err);
        }
    }
    return true;
}

bool link_send(struct link *link, enum frame_kind kind, struct error *err)
{
    size_t length = frame_close(&link->order, kind).length;
    bool sent = transfer(link, POLLOUT, link->order.data, length, err);

    frame_open(&link->order);
    return sent;
}

bool link_receive(struct link *link, enum frame_kind *kind, struct scan *body, struct error *err)
{
    char header[FRAME_HEADER_BYTES];

    if (!transfer(link, POLLIN, header, sizeof(header), err)) {
        return false;
    }
    uint64_t length = load_u64(header + 1);

    *kind = (enum frame_kind)header[0];
    if (*kind < REPLY_PART || *kind > REPLY_REFUSED || length > MAX_REPLY_BYTES) {
        return link_garbled(link, err);
    }
    buf_clear(&link->reply, FRAME_KEPT_BYTES);

    char *data = buf_extend(&link->reply, length);

    *body = scan_of((struct slice){data, length});
    return transfer(link, POLLIN, data, length, err);
}

bool link_start(struct link *link, struct error *err)
{
    const struct def_exit *exit = link->exit;
    enum frame_kind kind = REPLY_DONE;
    struct scan body = {0};

    frame_open(&link->order);
    buf_add_string(&link->order, exit->path);
    buf_add_string(&link->order, exit->argument);
    buf_add_string(&link->order, link->config->name);
    buf_add_string(&link->order, link->config->encoding);
    buf_add_u8(&link->order, exit->takes_changes);
    if (!open_host(link, err) || !link_send(link, ORDER_BEGIN, err) ||
        !link_receive(link, &kind, &body, err)) {
        return false;
    }
    if (kind == REPLY_DONE) {
        return true;
    }
    (void)scan_u64(&body);
    error_set(err, ERROR_OPERATOR, "could not start exit '%s': %s", exit->path, scan_string(&body));
    error_cause(err, CAUSE_EXIT);
    link_stop(link);
    return error_hint(
        err,
        "A relative path starts at the working directory. Build the library there "
        "with this\nversion's penstock_exit.h, or correct line %zu of %s, " RESUME_HINT,
        exit->at.line, link->config->definition_path);
}

void link_stop(struct link *link)
{
    if (link->pid != 0) {
        (void)shutdown(link->fd, SHUT_WR);
        (void)await(link, POLLIN);
        (void)reap(link);
    }
    buf_free(&link->order);
    buf_free(&link->reply);
}

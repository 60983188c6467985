/* One process accepts, and forks one for each connection. Their orders are in shared memory. */
#include "tests/support/relay.h"

#include <errno.h>
#include <limits.h>
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <poll.h>
#include <signal.h>
#include <stdatomic.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

#include "tests/support/loopback.h"

enum {
    CHUNK_BYTES = 65536,
    MOST_HELD_BYTES = 8 << 20, /* in each direction, like a TCP window */
};

struct relay {
    int port;
    int server_port;
    pid_t pid;
    atomic_int delay_ms;
    atomic_llong bytes_left; /* negative: no cut is due */
    atomic_bool swallow_commit;
    atomic_uint faults;
    atomic_uint accepted;
    atomic_uint silent_below; /* connections are numbered as they are accepted */
};

struct chunk {
    struct chunk *next;
    int64_t due_us;
    size_t length;
    size_t sent;
    char data[];
};

struct flow {
    int from;
    int to;
    bool ended; /* the connection closes once the chunks are sent */
    struct chunk *first;
    struct chunk *last;
    size_t held;
};

static int64_t now_us(void)
{
    struct timespec now;

    clock_gettime(CLOCK_MONOTONIC, &now);
    return now.tv_sec * 1000000 + now.tv_nsec / 1000;
}

/* Returns how many of the bytes may pass; the connection ends if that is not all of them. */
static size_t apply_faults(struct relay *relay, const char *data, size_t length)
{
    static const char commit_complete[] = "C\0\0\0\13COMMIT";

    if (relay->swallow_commit &&
        memmem(data, length, commit_complete, sizeof(commit_complete)) != NULL &&
        atomic_exchange(&relay->swallow_commit, false)) {
        relay->faults++;
        return 0;
    }
    long long left = atomic_fetch_sub(&relay->bytes_left, (long long)length);

    if (left >= 0 && (size_t)left < length) {
        relay->faults++;
        return (size_t)left;
    }
    return length;
}

static void take_in(struct relay *relay, struct flow *flow)
{
    static char data[CHUNK_BYTES];
    ssize_t received = read(flow->from, data, sizeof(data));
    size_t length = received > 0 ? apply_faults(relay, data, (size_t)received) : 0;

    flow->ended = received <= 0 || length < (size_t)received;
    if (length > 0) {
        struct chunk *chunk = memory_resize(NULL, 1, sizeof(*chunk) + length);

        *chunk =
            (struct chunk){.due_us = now_us() + relay->delay_ms * INT64_C(1000), .length = length};
        memcpy(chunk->data, data, length);
        *(flow->first != NULL ? &flow->last->next : &flow->first) = chunk;
        flow->last = chunk;
        flow->held += length;
    }
}

/* False when the connection is over. */
static bool pass_on(struct flow *flow)
{
    while (flow->first != NULL && flow->first->due_us <= now_us()) {
        struct chunk *chunk = flow->first;
        ssize_t sent = send(flow->to, chunk->data + chunk->sent, chunk->length - chunk->sent,
                            MSG_DONTWAIT | MSG_NOSIGNAL);

        if (sent < 0) {
            return errno == EAGAIN;
        }
        chunk->sent += (size_t)sent;
        if (chunk->sent == chunk->length) {
            flow->first = chunk->next;
            flow->held -= chunk->length;
            free(chunk);
        }
    }
    return !flow->ended || flow->first != NULL;
}

/* Sets ready[i] for the input of flow i and ready[2 + i] for its output. */
static void await_work(const struct flow flows[2], struct pollfd ready[4])
{
    int64_t timeout_us = 999999;

    for (int i = 0; i < 2; i++) {
        const struct flow *flow = &flows[i];
        bool reads = !flow->ended && flow->held < MOST_HELD_BYTES;
        int64_t due_in_us = flow->first != NULL ? flow->first->due_us - now_us() : timeout_us;

        ready[i] = (struct pollfd){.fd = reads ? flow->from : -1, .events = POLLIN};
        ready[2 + i] = (struct pollfd){.fd = due_in_us <= 0 ? flow->to : -1, .events = POLLOUT};
        if (due_in_us > 0 && due_in_us < timeout_us) {
            timeout_us = due_in_us;
        }
    }
    ppoll(ready, 4, &(struct timespec){.tv_nsec = timeout_us * 1000}, NULL);
}

static _Noreturn void serve_connection(struct relay *relay, int client, unsigned number)
{
    int server = loopback_connect(relay->server_port);
    struct flow flows[2] = {{.from = client, .to = server}, {.from = server, .to = client}};
    struct pollfd ready[4];
    bool silent = number < relay->silent_below;

    if (server < 0) {
        _exit(EXIT_SUCCESS);
    }
    setsockopt(client, IPPROTO_TCP, TCP_NODELAY, &(int){1}, sizeof(int));
    setsockopt(server, IPPROTO_TCP, TCP_NODELAY, &(int){1}, sizeof(int));
    while (!silent) {
        await_work(flows, ready);
        silent = number < relay->silent_below;
        for (int i = 0; i < 2 && !silent; i++) {
            if (ready[i].revents != 0) {
                take_in(relay, &flows[i]);
            }
            if (!pass_on(&flows[i])) {
                _exit(EXIT_SUCCESS);
            }
        }
    }
    for (;;) {
        pause();
    }
}

/* The child dies with its parent. */
static pid_t fork_dependent(void)
{
    pid_t parent = getpid();
    pid_t pid = fork();

    if (pid == 0 && (prctl(PR_SET_PDEATHSIG, SIGKILL) != 0 || getppid() != parent)) {
        _exit(EXIT_FAILURE);
    }
    return pid;
}

static _Noreturn void accept_connections(struct relay *relay, int listener)
{
    /* Copies of the test's own sockets would keep its sessions open. */
    dup2(listener, STDIN_FILENO);
    closefrom(STDERR_FILENO + 1);
    (void)signal(SIGCHLD, SIG_IGN);
    for (;;) {
        int client = accept4(STDIN_FILENO, NULL, NULL, SOCK_CLOEXEC);

        if (client >= 0) {
            unsigned number = relay->accepted++;

            if (fork_dependent() == 0) {
                serve_connection(relay, client, number);
            }
            close(client);
        }
    }
}

static void end_relay(void *object, bool failed)
{
    struct relay *relay = object;

    (void)failed;
    kill(relay->pid, SIGKILL);
    waitpid(relay->pid, NULL, 0);
    munmap(relay, sizeof(*relay));
}

struct relay *relay_start_at(int server_port)
{
    struct relay *relay =
        mmap(NULL, sizeof(*relay), PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);

    if (relay == MAP_FAILED) {
        fixture_fail("could not map the relay's memory: %s", strerror(errno));
    }
    relay->server_port = server_port;
    relay->bytes_left = -1;

    int listener = loopback_reserve(&relay->port);
    pid_t pid = listen(listener, SOMAXCONN) == 0 ? fork_dependent() : -1;

    if (pid < 0) {
        fixture_fail("could not start the relay: %s", strerror(errno));
    }
    if (pid == 0) {
        accept_connections(relay, listener);
    }
    close(listener);
    relay->pid = pid;
    fixture_defer(end_relay, relay);
    return relay;
}

struct relay *relay_start(const struct cluster *cluster)
{
    return relay_start_at(cluster->port);
}

int relay_port(const struct relay *relay)
{
    return relay->port;
}

const char *relay_conninfo(const struct relay *relay, const struct db *db)
{
    return fixture_printf("host=127.0.0.1 port=%d user=postgres dbname=%s", relay->port, db->name);
}

void relay_delay(struct relay *relay, int delay_ms)
{
    relay->delay_ms = delay_ms;
}

void relay_cut_after(struct relay *relay, int64_t bytes)
{
    relay->bytes_left = bytes;
}

void relay_swallow_commit(struct relay *relay)
{
    relay->swallow_commit = true;
}

unsigned relay_faults(const struct relay *relay)
{
    return relay->faults;
}

void relay_silence(struct relay *relay)
{
    relay->silent_below = UINT_MAX;
}

void relay_restore(struct relay *relay)
{
    relay->silent_below = relay->accepted;
}

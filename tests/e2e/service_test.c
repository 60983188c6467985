/* The server as systemd runs it. */
#include <poll.h>
#include <signal.h>
#include <sys/socket.h>
#include <sys/un.h>
#include <unistd.h>

#include "tests/support/replica.h"
#include "tests/support/test.h"

static const char *next_notification(int fd)
{
    char text[64] = {0};

    REQUIRE(poll(&(struct pollfd){.fd = fd, .events = POLLIN}, 1, 120000) == 1);
    REQUIRE(recv(fd, text, sizeof(text) - 1, 0) > 0);
    return fixture_printf("%s", text);
}

static void readiness_and_the_stop_are_notified(void)
{
    struct replica *replica = replica_create();
    struct sockaddr_un address = {.sun_family = AF_UNIX};
    int fd = socket(AF_UNIX, SOCK_DGRAM | SOCK_CLOEXEC, 0);

    (void)snprintf(address.sun_path, sizeof(address.sun_path), "%s/notify", scratch_directory());
    REQUIRE(fd >= 0 && bind(fd, (struct sockaddr *)&address, sizeof(address)) == 0);
    db_run(replica->source, "CREATE TABLE t (id int PRIMARY KEY)");
    replica_init(replica, "");

    struct program *server =
        program_start("env NOTIFY_SOCKET=%s %s run --directory %s", address.sun_path,
                      getenv("PENSTOCK"), replica->directory);

    ASSERT_TEXT(next_notification(fd), "READY=1");
    ASSERT_INT(replica_pid(replica, "master"), server->pid);
    replica_converge(replica);

    struct program *stopper = replica_spawn(replica, "stop --mode event");

    WAIT_UNTIL(strstr(replica_log(replica), "stopping at the next event") != NULL);
    replica_do(replica, "status");
    ASSERT_INT(poll(&(struct pollfd){.fd = fd, .events = POLLIN}, 1, 0), 0);
    ASSERT_INT(program_stop(server, SIGTERM), 0);
    ASSERT_TEXT(next_notification(fd), "STOPPING=1");
    ASSERT_INT(program_wait(stopper), 0);
    (void)close(fd);
}

TEST_SUITE(TEST(readiness_and_the_stop_are_notified))

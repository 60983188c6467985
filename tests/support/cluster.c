/* Starts and stops servers. initdb runs once for each PostgreSQL; clusters are copies of that. */
#include "tests/support/cluster.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <signal.h>
#include <string.h>
#include <sys/file.h>
#include <sys/random.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>
#include <xxhash.h>

#include "tests/support/loopback.h"
#include "tests/support/scratch.h"

static const char default_settings[] = "listen_addresses = '127.0.0.1'\n"
                                       "wal_level = logical\n"
                                       "max_replication_slots = 40\n"
                                       "max_wal_senders = 40\n"
                                       "fsync = off\n"
                                       "timezone = UTC\n"
                                       "log_line_prefix = '%m [%p] %d %a '\n"
                                       "log_checkpoints = off\n";

/* A superuser can run programs as us, so other local users must not be able to log in as one. */
static const char access_rules[] = "local all all trust\n"
                                   "host all postgres 127.0.0.1/32 md5\n"
                                   "host all all 127.0.0.1/32 trust\n";

static const char *default_bindir(void)
{
    const char *bindir = fixture_setting("PG_BINDIR", NULL);

    if (bindir == NULL) {
        fixture_fail("PG_BINDIR is not set: run this through make");
    }
    return bindir;
}

/* Keeps the user's own libpq settings away from the tests, and draws the password. */
static const char *prepare_environment(void)
{
    static const char *const unwanted[] = {"PGHOSTADDR", "PGSERVICE", "PGOPTIONS", "PGSSLMODE",
                                           "PGCLIENTENCODING"};
    static char password[17];
    uint64_t secret = 0;

    if (password[0] == '\0') {
        if (getrandom(&secret, sizeof(secret), 0) < 0) {
            fixture_fail("could not draw a password: %s", strerror(errno));
        }
        (void)snprintf(password, sizeof(password), "%016" PRIx64, secret);
        setenv("PGPASSWORD", password, 1);
        for (size_t i = 0; i < COUNT_OF(unwanted); i++) {
            unsetenv(unwanted[i]);
        }
    }
    return password;
}

static const char *log_of(const char *directory)
{
    return scratch_read(fixture_printf("%s/log", directory));
}

static void create_template(const char *bindir, const char *template)
{
    const char *directory = scratch_directory();
    const char *command = fixture_printf(
        "'%s/initdb' -D data -U postgres --auth=trust --encoding=UTF8 --locale=C --no-sync",
        bindir);
    int status = -1;

    program_hand_over(directory);
    waitpid(program_spawn_unprivileged(directory, command), &status, 0);
    if (status != 0) {
        fixture_fail("%s failed:\n%s", command, log_of(directory));
    }
    program_run("rm -rf '%s.new'", template);
    program_run("mv '%s/data' '%s.new'", directory, template);
    program_run("mv '%s.new' '%s'", template, template);
}

static void unlock_cache(void *lock, bool failed)
{
    (void)failed;
    close(*(int *)lock);
}

static const char *find_template(const char *bindir)
{
    const char *version = program_run("'%s/postgres' --version", bindir);
    const char *cache = fixture_setting("CLUSTER_CACHE", scratch_directory());
    const char *template =
        fixture_printf("%s/%08" PRIx32, cache, XXH32(version, strlen(version), geteuid()));
    int *lock = ARENA_NEW(fixture_arena(), int, 1);

    mkdir(cache, 0777);
    *lock = open(cache, O_RDONLY | O_CLOEXEC);
    if (*lock < 0 || flock(*lock, LOCK_EX) != 0) {
        fixture_fail("could not lock %s: %s", cache, strerror(errno));
    }
    fixture_defer(unlock_cache, lock);
    if (access(template, F_OK) != 0) {
        create_template(bindir, template);
    }
    flock(*lock, LOCK_UN);
    return template;
}

/* Through the Unix socket, in a directory that only the server's user and root can enter. */
static const char *local_conninfo(const struct cluster *cluster)
{
    return fixture_printf("host='%s' port=%d user=postgres dbname=postgres", cluster->directory,
                          cluster->port);
}

/* An MD5 verifier, because SCRAM spends milliseconds on every connection. */
static void set_password(const struct cluster *cluster, const char *password)
{
    PGconn *connection = PQconnectdb(local_conninfo(cluster));
    const char *sql = fixture_printf("SET client_min_messages = error; SET password_encryption = "
                                     "md5; ALTER ROLE postgres PASSWORD '%s'",
                                     password);

    PQclear(PQexec(connection, sql));

    const char *problem = fixture_printf("%s", PQerrorMessage(connection));

    PQfinish(connection);
    if (problem[0] != '\0') {
        fixture_fail("could not set the password: %s", problem);
    }
}

static void set_up(struct cluster *cluster, const char *bindir, const char *settings)
{
    const char *password = prepare_environment();
    const char *directory = scratch_directory();

    *cluster = (struct cluster){.bindir = bindir, .directory = directory};
    cluster->reservation = loopback_reserve(&cluster->port);
    program_run("cp -R '%s' '%s/data'", find_template(bindir), directory);
    scratch_write(fixture_printf("%s/data/pg_hba.conf", directory), access_rules);
    scratch_write(fixture_printf("%s/data/postgresql.conf", directory),
                  fixture_printf("port = %d\nunix_socket_directories = '%s'\n%s%s\n", cluster->port,
                                 directory, default_settings, settings));
    program_hand_over(directory);
    cluster_start(cluster);
    set_password(cluster, password);
}

static struct cluster *share(struct cluster *cluster, const char *bindir)
{
    if (cluster->directory == NULL) {
        set_up(cluster, bindir, "");
    }
    cluster_start(cluster);
    return cluster;
}

struct cluster *cluster_source(void)
{
    static struct cluster source;

    return share(&source, default_bindir());
}

struct cluster *cluster_target(void)
{
    static struct cluster target;

    return share(&target, fixture_setting("TARGET_PG_BINDIR", default_bindir()));
}

static void destroy(void *object, bool failed)
{
    struct cluster *cluster = object;

    (void)failed;
    cluster_crash(cluster);
    close(cluster->reservation);
    scratch_remove(cluster->directory);
}

struct cluster *cluster_create(const char *bindir, const char *settings)
{
    struct cluster *cluster = ARENA_NEW(fixture_arena(), struct cluster, 1);

    set_up(cluster, bindir != NULL ? bindir : default_bindir(), settings != NULL ? settings : "");
    fixture_defer(destroy, cluster);
    return cluster;
}

static bool is_down(struct cluster *cluster)
{
    if (cluster->pid != 0 && waitpid(cluster->pid, NULL, WNOHANG) != 0) {
        cluster->pid = 0;
    }
    return cluster->pid == 0;
}

void cluster_start(struct cluster *cluster)
{
    if (!is_down(cluster)) {
        return;
    }
    cluster->pid = program_spawn_unprivileged(
        cluster->directory, fixture_printf("'%s/postgres' -D data", cluster->bindir));
    WAIT_UNTIL(is_down(cluster) || PQping(local_conninfo(cluster)) == PQPING_OK);
    if (cluster->pid == 0) {
        fixture_fail("PostgreSQL did not start:\n%s", log_of(cluster->directory));
    }
}

static void shut_down(struct cluster *cluster, int signal_number)
{
    if (!is_down(cluster)) {
        kill(cluster->pid, signal_number);
    }
    WAIT_UNTIL(is_down(cluster));
}

void cluster_stop(struct cluster *cluster)
{
    shut_down(cluster, SIGINT);
}

void cluster_crash(struct cluster *cluster)
{
    shut_down(cluster, SIGQUIT);
}

void cluster_restart(struct cluster *cluster)
{
    cluster_stop(cluster);
    cluster_start(cluster);
}

#include "tests/support/scratch.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <ftw.h>
#include <limits.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

#include "common/bytes.h"
#include "common/clock.h"
#include "tests/support/fixture.h"

static char root[PATH_MAX];
static pid_t owner;
static struct arena paths;

bool scratch_holds_process(const char *directory, pid_t pid)
{
    char link[64];
    char path[PATH_MAX + 1] = "";
    size_t length = strlen(directory);

    (void)snprintf(link, sizeof(link), "/proc/%d/cwd", pid);
    return readlink(link, path, PATH_MAX) > 0 && strncmp(path, directory, length) == 0 &&
           (path[length] == '\0' || path[length] == '/');
}

size_t scratch_signal_processes(const char *directory, int signal_number)
{
    DIR *processes = opendir("/proc");
    size_t count = 0;

    if (processes == NULL) {
        return 0;
    }
    for (const struct dirent *entry; (entry = readdir(processes)) != NULL;) {
        pid_t pid = (pid_t)strtol(entry->d_name, NULL, 10);

        if (pid > 0 && pid != getpid() && scratch_holds_process(directory, pid)) {
            count += kill(pid, signal_number) == 0;
        }
    }
    closedir(processes);
    return count;
}

static int remove_entry(const char *path, const struct stat *info, int type, struct FTW *walk)
{
    (void)info;
    (void)type;
    (void)walk;
    (void)remove(path);
    return 0;
}

void scratch_remove(const char *directory)
{
    /* SIGQUIT first, so that PostgreSQL gives its shared memory back. */
    for (int round = 0; scratch_signal_processes(directory, round < 200 ? SIGQUIT : SIGKILL) > 0;
         round++) {
        clock_sleep_ms(10);
    }
    nftw(directory, remove_entry, 16, FTW_DEPTH | FTW_PHYS | FTW_MOUNT);
}

static void remove_root(void)
{
    if (getpid() == owner) {
        scratch_remove(root);
    }
}

/* Outside the program's process group, so that it outlives an interrupt or a time limit. */
static _Noreturn void run_sweeper(int lifeline)
{
    char byte;

    setsid();
    if (fork() == 0) {
        dup2(lifeline, STDIN_FILENO);
        closefrom(STDOUT_FILENO);
        if (read(STDIN_FILENO, &byte, 1) == 0) {
            scratch_remove(root);
        }
    }
    _exit(EXIT_SUCCESS);
}

static void create_root(void)
{
    char *pattern = fixture_printf("%s/penstock-XXXXXX", fixture_setting("TMPDIR", "/tmp"));
    int lifeline[2];

    /* Others may pass through: under root, PostgreSQL runs as another user. */
    if (mkdtemp(pattern) == NULL || realpath(pattern, root) == NULL || chmod(root, 0711) != 0 ||
        pipe2(lifeline, O_CLOEXEC) != 0 || atexit(remove_root) != 0) {
        fixture_fail("could not set up %s: %s", pattern, strerror(errno));
    }
    owner = getpid();

    pid_t sweeper = fork();

    if (sweeper == 0) {
        run_sweeper(lifeline[0]);
    }
    close(lifeline[0]);
    if (sweeper < 0 || waitpid(sweeper, NULL, 0) < 0) {
        fixture_fail("could not start the sweeper: %s", strerror(errno));
    }
}

const char *scratch_directory(void)
{
    if (owner == 0) {
        create_root();
    }
    char *path = arena_printf(&paths, "%s/XXXXXX", root);

    if (mkdtemp(path) == NULL) {
        fixture_fail("could not create %s: %s", path, strerror(errno));
    }
    return path;
}

const char *scratch_file(const char *name, const char *text)
{
    const char *path = fixture_printf("%s/%s", scratch_directory(), name);

    scratch_write(path, text);
    return path;
}

char *scratch_read(const char *path)
{
    FILE *file = fopen(path, "re");
    struct buf contents = {0};
    char chunk[4096];

    if (file == NULL) {
        fixture_fail("could not open %s: %s", path, strerror(errno));
    }
    for (size_t length; (length = fread(chunk, 1, sizeof(chunk), file)) > 0;) {
        buf_add(&contents, chunk, length);
    }
    (void)fclose(file);

    char *text = arena_copy(fixture_arena(), buf_text(&contents), contents.length);

    buf_free(&contents);
    return text;
}

void scratch_write(const char *path, const char *text)
{
    FILE *file = fopen(path, "we");

    if (file == NULL || fputs(text, file) == EOF || fclose(file) != 0) {
        fixture_fail("could not write %s: %s", path, strerror(errno));
    }
}

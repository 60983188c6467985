/* Works through a list of tasks on several threads. */
#include "clone/crew.h"

#include <errno.h>
#include <inttypes.h>
#include <pthread.h>
#include <stdlib.h>
#include <sys/param.h>
#include <time.h>

#include "common/log.h"

enum {
    REPORT_INTERVAL_S = 10
};

struct crew {
    const struct round *round;
    crew_task *task;
    size_t task_count;
    pthread_mutex_t lock; /* over all that follows */
    pthread_cond_t changed;
    size_t next_task;
    size_t tasks_done;
    size_t working;
    bool failed;
    struct error *err; /* the first failure; the later ones are mostly its consequences */
};

static bool take_task(struct crew *crew, bool finished_one, size_t *task)
{
    pthread_mutex_lock(&crew->lock);
    crew->tasks_done += finished_one;
    *task = crew->next_task++;

    bool taken = !crew->failed && *task < crew->task_count;

    pthread_mutex_unlock(&crew->lock);
    return taken;
}

static void leave(struct crew *crew, const struct error *failure)
{
    pthread_mutex_lock(&crew->lock);
    if (failure != NULL && !crew->failed) {
        crew->failed = true;
        *crew->err = *failure;
    }
    crew->working--;
    pthread_cond_signal(&crew->changed);
    pthread_mutex_unlock(&crew->lock);
}

static void *work(void *argument)
{
    struct crew *crew = argument;
    const struct round *round = crew->round;
    struct links links = {.config = round->config, .application = round->links.application};
    struct error err;
    bool succeeded = true;
    size_t task = 0;

    for (bool again = false; succeeded && take_task(crew, again, &task); again = true) {
        succeeded = crew->task(round, &links, task, &err);
    }
    links_close(&links);
    leave(crew, succeeded ? NULL : &err);
    return NULL;
}

static bool start_worker(struct crew *crew, pthread_t *thread)
{
    struct error err;

    pthread_mutex_lock(&crew->lock);
    crew->working++;
    pthread_mutex_unlock(&crew->lock);
    errno = pthread_create(thread, NULL, work, crew);
    if (errno != 0) {
        error_os(&err, "could not start a thread");
        leave(crew, &err);
        return false;
    }
    return true;
}

static void report(const struct crew *crew)
{
    const struct round *round = crew->round;
    uint64_t copied = 0;
    uint64_t expected = 0;

    for (size_t i = 0; i < round->job_count; i++) {
        const struct board_table *shown = round->jobs[i].shown;
        uint64_t rows = shown->rows_copied;

        copied += rows;
        expected += MAX(rows, shown->rows_expected);
    }
    log_info("%zu of %zu tables done, %" PRIu64 " of about %" PRIu64 " rows copied",
             crew->tasks_done, crew->task_count, copied, expected);
}

static void supervise(struct crew *crew)
{
    struct timespec report_at;

    (void)clock_gettime(CLOCK_MONOTONIC, &report_at);
    report_at.tv_sec += REPORT_INTERVAL_S;
    pthread_mutex_lock(&crew->lock);
    while (crew->working > 0 && !crew->failed) {
        if (pthread_cond_clockwait(&crew->changed, &crew->lock, CLOCK_MONOTONIC, &report_at) != 0) {
            report(crew);
            report_at.tv_sec += REPORT_INTERVAL_S;
        }
    }
    bool interrupt = crew->working > 0;

    pthread_mutex_unlock(&crew->lock);
    for (size_t i = 0; interrupt && i < crew->round->config->endpoint_count; i++) {
        struct error ignored;

        (void)links_end_target_sessions(&crew->round->links, i, &ignored);
    }
}

bool crew_run(const struct round *round, crew_task *task, size_t task_count, struct error *err)
{
    struct crew crew = {
        .round = round,
        .task = task,
        .task_count = task_count,
        .lock = PTHREAD_MUTEX_INITIALIZER,
        .changed = PTHREAD_COND_INITIALIZER,
        .err = err,
    };
    size_t wanted = MIN(task_count, (size_t)round->config->clone_jobs);
    pthread_t *threads = NEW(pthread_t, wanted);
    size_t started = 0;

    while (started < wanted && start_worker(&crew, &threads[started])) {
        started++;
    }
    supervise(&crew);
    for (size_t i = 0; i < started; i++) {
        pthread_join(threads[i], NULL);
    }
    free(threads);
    return !crew.failed;
}

/* Works through a list of tasks on several threads. */
#include "clone/pool.h"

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

struct pool {
    const struct round *round;
    pool_task *task;
    size_t task_count;
    pthread_mutex_t lock; /* over all that follows */
    pthread_cond_t changed;
    size_t next_task;
    size_t tasks_done;
    size_t working;
    bool failed;
    struct error *err; /* the first failure; the later ones are mostly its consequences */
};

static bool take_task(struct pool *pool, bool finished_one, size_t *task)
{
    pthread_mutex_lock(&pool->lock);
    pool->tasks_done += finished_one;
    *task = pool->next_task++;

    bool taken = !pool->failed && *task < pool->task_count;

    pthread_mutex_unlock(&pool->lock);
    return taken;
}

static void leave(struct pool *pool, const struct error *failure)
{
    pthread_mutex_lock(&pool->lock);
    if (failure != NULL && !pool->failed) {
        pool->failed = true;
        *pool->err = *failure;
    }
    pool->working--;
    pthread_cond_signal(&pool->changed);
    pthread_mutex_unlock(&pool->lock);
}

static void *work(void *argument)
{
    struct pool *pool = argument;
    const struct round *round = pool->round;
    struct links links = {.config = round->config, .application = round->links.application};
    struct error err;
    bool succeeded = true;
    size_t task = 0;

    for (bool again = false; succeeded && take_task(pool, again, &task); again = true) {
        succeeded = pool->task(round, &links, task, &err);
    }
    links_close(&links);
    leave(pool, succeeded ? NULL : &err);
    return NULL;
}

static bool start_worker(struct pool *pool, pthread_t *thread)
{
    struct error err;

    pthread_mutex_lock(&pool->lock);
    pool->working++;
    pthread_mutex_unlock(&pool->lock);
    errno = pthread_create(thread, NULL, work, pool);
    if (errno != 0) {
        error_os(&err, "could not start a thread");
        leave(pool, &err);
        return false;
    }
    return true;
}

static void report(const struct pool *pool)
{
    const struct round *round = pool->round;
    uint64_t copied = 0;
    uint64_t expected = 0;

    for (size_t i = 0; i < round->job_count; i++) {
        const struct board_table *shown = round->jobs[i].shown;
        uint64_t rows = shown->rows_copied;

        copied += rows;
        expected += MAX(rows, shown->rows_expected);
    }
    log_info("%zu of %zu tables done, %" PRIu64 " of about %" PRIu64 " rows copied",
             pool->tasks_done, pool->task_count, copied, expected);
}

static void supervise(struct pool *pool)
{
    struct timespec report_at;

    (void)clock_gettime(CLOCK_MONOTONIC, &report_at);
    report_at.tv_sec += REPORT_INTERVAL_S;
    pthread_mutex_lock(&pool->lock);
    while (pool->working > 0 && !pool->failed) {
        if (pthread_cond_clockwait(&pool->changed, &pool->lock, CLOCK_MONOTONIC, &report_at) != 0) {
            report(pool);
            report_at.tv_sec += REPORT_INTERVAL_S;
        }
    }
    bool interrupt = pool->working > 0;

    pthread_mutex_unlock(&pool->lock);
    for (size_t i = 0; interrupt && i < pool->round->config->endpoint_count; i++) {
        struct error ignored;

        (void)links_end_target_sessions(&pool->round->links, i, &ignored);
    }
}

bool pool_run(const struct round *round, pool_task *task, size_t task_count, struct error *err)
{
    struct pool pool = {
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

    while (started < wanted && start_worker(&pool, &threads[started])) {
        started++;
    }
    supervise(&pool);
    for (size_t i = 0; i < started; i++) {
        pthread_join(threads[i], NULL);
    }
    free(threads);
    return !pool.failed;
}

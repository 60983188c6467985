/* Works through a list of tasks on up to clone.jobs threads, each with its own connections. */
#ifndef CLONE_POOL_H
#define CLONE_POOL_H

#include "clone/round.h"

typedef bool pool_task(const struct round *round, struct links *links, size_t task,
                       struct error *err);

/*
 * Starts the tasks in order, and logs the round's progress now and then. The first failure ends
 * the other tasks, and with them all the clone's sessions on the targets.
 */
bool pool_run(const struct round *round, pool_task *task, size_t task_count, struct error *err);

#endif

/* Starts, ends and restarts one child, whether it serves a source or the whole server. */
#include "master/state.h"

#include <signal.h>
#include <sys/wait.h>

void resident_start(struct resident *resident)
{
    *resident->pid = resident->spawn(resident);
    if (*resident->pid == 0) {
        timer_set(resident->timer, backoff_next_ms(&resident->backoff));
    }
}

static void on_timer(void *context)
{
    struct resident *resident = context;

    if (*resident->pid != 0) {
        (void)kill(*resident->pid, SIGKILL);
    } else if (!resident->halted) {
        resident_start(resident);
    }
}

void resident_open(struct resident *resident, struct master *master, struct source *source,
                   enum role role, resident_spawner *spawn)
{
    *resident = (struct resident){
        .master = master,
        .source = source,
        .role = role,
        .pid = source != NULL ? &source->board->pids[role] : &master->board->pids[role],
        .spawn = spawn,
        .timer = loop_timer(master->loop, on_timer, resident),
    };
}

void resident_ask_to_end(struct resident *resident, int64_t grace_ms)
{
    if (*resident->pid != 0 && (!resident->asked_to_end || grace_ms == 0)) {
        resident->asked_to_end = true;
        (void)kill(*resident->pid, grace_ms > 0 ? SIGTERM : SIGKILL);
        timer_set(resident->timer, grace_ms);
    }
}

void resident_bury(struct resident *resident, int status, bool as_asked)
{
    if (!as_asked && WIFEXITED(status) && WEXITSTATUS(status) == CHILD_NEEDS_OPERATOR) {
        resident->halted = true;
    } else if (!as_asked) {
        master_report_death(resident->source, resident->role, *resident->pid, status);
    }
    *resident->pid = 0;
    resident->asked_to_end = false;
    timer_set(resident->timer, as_asked ? 0 : backoff_next_ms(&resident->backoff));
}

bool resident_is_gone(const struct resident *resident)
{
    return resident->halted && *resident->pid == 0;
}

/* Asks the master for processes, and wires their channels. */
#include "defserver/crew.h"

#include <unistd.h>

static bool spawn(const struct crew *crew, enum role role, uint32_t lane, int *channel,
                  struct error *err)
{
    int theirs = -1;

    if (!channel_pair(channel, &theirs, err)) {
        return false;
    }
    channel_send_fd(crew->master, (struct message){.kind = MESSAGE_SPAWN, .spawn = {role, lane}},
                    theirs);
    (void)close(theirs);
    return true;
}

static bool hire_worker(struct crew *crew, struct worker *worker, enum role role, struct error *err)
{
    if (!spawn(crew, role, 0, &worker->channel, err)) {
        return false;
    }
    worker->watch = loop_watch(crew->loop, worker->channel, crew->on_news, crew->context);
    return true;
}

bool crew_hire(struct crew *crew, uint32_t lane_count, struct error *err)
{
    if (crew->importer.watch == NULL && !hire_worker(crew, &crew->importer, ROLE_IMPORTER, err)) {
        return false;
    }
    for (; crew->lane_count < lane_count; crew->lane_count++) {
        int channel = -1;

        if (!spawn(crew, ROLE_SQLPROC, crew->lane_count, &channel, err)) {
            return false;
        }
        channel_send_fd(crew->importer.channel, (struct message){.kind = MESSAGE_LANE}, channel);
        (void)close(channel);
    }
    return true;
}

bool crew_hire_cloner(struct crew *crew, struct error *err)
{
    return hire_worker(crew, &crew->cloner, ROLE_CLONER, err);
}

struct message crew_hear(struct crew *crew, enum role *from, struct error *err)
{
    bool cloner = crew_has_cloner(crew) && channel_ready(crew->cloner.channel, 0);
    struct message message;
    struct enclosure enclosure;

    *from = cloner ? ROLE_CLONER : ROLE_IMPORTER;
    if (channel_receive(cloner ? crew->cloner.channel : crew->importer.channel, &message,
                        &enclosure)) {
        *err = enclosure.error;
        return message;
    }
    error_set(err, ERROR_RETRY, "the %s has ended", role_name(*from));
    return (struct message){.kind = MESSAGE_ENDED, .ending = {.why = RUN_FAILED}};
}

static void see_off(struct worker *worker)
{
    struct message message;
    struct enclosure enclosure;

    if (worker->watch != NULL) {
        while (channel_receive(worker->channel, &message, &enclosure)) {
        }
        watch_end(worker->watch);
        worker->watch = NULL;
        (void)close(worker->channel);
    }
}

void crew_dismiss(struct crew *crew, enum role role)
{
    channel_send(crew->master, (struct message){.kind = MESSAGE_DISMISS, .spawn = {.role = role}});
    see_off(role == ROLE_CLONER ? &crew->cloner : &crew->importer);
    if (role == ROLE_IMPORTER) {
        crew->lane_count = 0;
    }
}

/*
 * The sync manager: the SQL process of a sync group.
 *
 * Only one transaction can become visible at one instant, so all members import into the same one.
 * A member's importer asks for a commit at each sync event and nowhere else. It gets its answer
 * when every member has asked, and then the progress rows of all have moved together. If any member
 * fails or leaves, the process ends, the transaction with it, and all start again from there.
 */
#include "sqlproc/sqlproc.h"

#include <poll.h>
#include <stdlib.h>

#include "sqlproc/lane.h"

struct member {
    struct sql_lane lane;
    bool arrived; /* at its sync event */
    bool has_written;
};

struct sync_manager {
    const struct process *process;
    const struct config *config;
    size_t group_size;
    struct member *members[MAX_SOURCES];
    size_t member_count;
    struct session *session;
    struct arena arena;
};

static void free_member(struct member *member)
{
    sql_lane_free(&member->lane);
    free(member);
}

static bool admit(struct sync_manager *self)
{
    struct message message;
    struct enclosure enclosure;

    if (!channel_receive(self->process->channel, &message, &enclosure)) {
        return false;
    }
    const struct source_config *source =
        config_source(self->config, self->process->board->sources[message.source].name);
    struct member *member = NEW(struct member, 1);

    member->lane = sql_lane_of(source, 0, enclosure.fd);
    self->members[self->member_count++] = member;
    return true;
}

static bool start_run(struct sync_manager *self, struct sql_lane *lane, int fd, struct error *err)
{
    if (!sql_lane_open_run(lane, fd, err)) {
        return false;
    }
    if (self->session == NULL) {
        self->session = sql_lane_new_session(lane, &self->arena);
    }
    sql_lane_attach(lane, self->session);
    return true;
}

static bool commit_if_all_arrived(struct sync_manager *self, struct error *err)
{
    size_t arrived = 0;

    for (size_t i = 0; i < self->member_count; i++) {
        arrived += self->members[i]->arrived ? 1 : 0;
    }
    if (arrived < self->group_size) {
        return true;
    }
    if (!session_finish(self->session, "COMMIT", err)) {
        return false;
    }
    for (size_t i = 0; i < self->member_count; i++) {
        self->members[i]->arrived = false;
        self->members[i]->has_written = false;
        sql_lane_answer(&self->members[i]->lane);
    }
    return true;
}

static bool take_batch(struct sync_manager *self, struct member *member,
                       const struct batch_header *batch)
{
    struct error err;

    member->has_written = true;
    if (!sql_lane_import(&member->lane, batch, false)) {
        return false;
    }
    if (batch->end == BATCH_CONTINUED) {
        sql_lane_answer(&member->lane);
        return true;
    }
    member->arrived = true;
    if (!commit_if_all_arrived(self, &err)) {
        sql_lane_report(&member->lane, &err);
        return false;
    }
    return true;
}

/* A member that has nothing in the open transaction can leave without harm to the others. */
static bool dismiss(struct sync_manager *self, size_t index)
{
    if (self->members[index]->has_written) {
        return false;
    }
    free_member(self->members[index]);
    self->members[index] = self->members[--self->member_count];
    return self->member_count > 0;
}

static bool serve(struct sync_manager *self, size_t index)
{
    struct member *member = self->members[index];
    struct message message;
    struct enclosure enclosure;
    struct error err;

    if (!channel_receive(member->lane.channel, &message, &enclosure)) {
        return dismiss(self, index);
    }
    if (message.kind == MESSAGE_SLOT) {
        sql_lane_add_slot(&member->lane, enclosure.fd);
        return true;
    }
    if (message.kind == MESSAGE_RUN && !start_run(self, &member->lane, enclosure.fd, &err)) {
        sql_lane_report(&member->lane, &err);
        return false;
    }
    return message.kind != MESSAGE_BATCH || take_batch(self, member, &message.batch);
}

static bool serve_whoever_speaks(struct sync_manager *self)
{
    struct pollfd watched[MAX_SOURCES + 2];
    size_t count = self->member_count;
    struct error err;

    for (size_t i = 0; i < count; i++) {
        /* The next batch of a member that has arrived belongs to the next transaction. */
        watched[i] = (struct pollfd){.fd = self->members[i]->lane.channel,
                                     .events = self->members[i]->arrived ? 0 : POLLIN};
    }
    watched[count] = (struct pollfd){.fd = self->process->channel, .events = POLLIN};
    watched[count + 1] = (struct pollfd){
        .fd = self->session != NULL ? session_socket(self->session) : -1, .events = POLLIN};
    (void)poll(watched, count + 2, -1);

    if (watched[count + 1].revents != 0 && !session_check_idle(self->session, &err)) {
        return false;
    }
    for (size_t i = count; i-- > 0;) {
        if (watched[i].revents != 0 && (self->members[i]->arrived || !serve(self, i))) {
            return false;
        }
    }
    return watched[count].revents == 0 || self->member_count == MAX_SOURCES || admit(self);
}

void sync_manager_run(const struct process *process, const struct config *config, const char *group)
{
    struct sync_manager self = {.process = process, .config = config};

    for (size_t i = 0; i < config->source_count; i++) {
        self.group_size += strcmp(config->sources[i].import.sync_group, group) == 0 ? 1 : 0;
    }
    while (serve_whoever_speaks(&self)) {
    }
    session_free(self.session);
    for (size_t i = 0; i < self.member_count; i++) {
        free_member(self.members[i]);
    }
    arena_free(&self.arena);
}

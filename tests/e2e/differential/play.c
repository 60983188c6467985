/* Takes the steps of a trial on real servers. */
#include <signal.h>
#include <string.h>

#include "common/clock.h"
#include "tests/e2e/differential/session.h"
#include "tests/e2e/differential/trial.h"
#include "tests/support/replica.h"
#include "tests/support/scratch.h"

struct player {
    struct replica *replica;
    struct tally *tally;
    size_t session_count;
    struct program *sessions[TRIAL_MAX_SESSIONS];
};

static void start_session(struct player *player, const char *script)
{
    const struct db *source = player->replica->source;

    player->sessions[player->session_count++] =
        program_start("'%s/psql' --no-psqlrc --file '%s' '%s'", source->cluster->bindir,
                      scratch_file("session.sql", script), source->conninfo);
}

static void join_sessions(struct player *player)
{
    while (player->session_count > 0) {
        struct program *session = player->sessions[--player->session_count];

        player->tally->transactions += session_count_commits(program_succeed(session));

        const char *mistake = session_find_mistake(session->errors);

        if (mistake != NULL) {
            fixture_fail("the generated SQL is wrong: %.600s", mistake);
        }
    }
}

static void kill_process(struct player *player, const char *role, size_t number)
{
    const struct replica_process *process = replica_processes(player->replica);
    pid_t *candidates = NULL;
    size_t count = 0;

    for (; process->role != NULL; process++) {
        if (strcmp(process->role, role) == 0) {
            *ARRAY_PUSH(candidates, count) = process->pid;
        }
    }
    if (count > 0 && kill(candidates[number % count], SIGKILL) == 0) {
        player->tally->kills++;
    }
    free(candidates);
    if (strcmp(role, "master") == 0) {
        WAIT_UNTIL(replica_process_count(player->replica) == 0);
    }
}

static void take_step(struct player *player, const struct step *step)
{
    struct replica *replica = player->replica;

    switch (step->kind) {
    case STEP_SCHEMA:
        db_script(replica->source, step->text);
        break;
    case STEP_SESSION:
        start_session(player, step->text);
        break;
    case STEP_JOIN:
        join_sessions(player);
        break;
    case STEP_INIT:
        replica_init(replica, step->text);
        break;
    case STEP_DEFINE:
        scratch_write(fixture_printf("%s/sources/main.def", replica->directory), step->text);
        break;
    case STEP_COMMAND:
        replica_do(replica, step->text);
        break;
    case STEP_SLEEP:
        clock_sleep_ms((int64_t)step->number);
        break;
    case STEP_KILL:
        kill_process(player, step->text, step->number);
        break;
    case STEP_COMPARE:
        replica_compare(replica);
        player->tally->comparisons++;
        break;
    }
}

void trial_play(const struct trial *trial, struct tally *tally)
{
    struct player player = {.replica = replica_create(), .tally = tally};

    for (size_t i = 0; i < trial->step_count; i++) {
        take_step(&player, &trial->steps[i]);
    }
    tally->trials++;
}

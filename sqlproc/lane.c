/*
 * Wraps a batch in the target's transaction, together with the move of its progress rows.
 *
 * The move comes first, and only from the place that the importer expects. So whoever else might be
 * importing the same changes either waits behind this transaction or makes it fail.
 */
#include "sqlproc/lane.h"

#include <unistd.h>

#include "sqlproc/failure.h"

struct sql_lane sql_lane_of(const struct source_config *config, uint32_t index, int channel)
{
    return (struct sql_lane){.config = config, .index = index, .channel = channel};
}

void sql_lane_free(struct sql_lane *lane)
{
    if (lane->tables != NULL) {
        tables_free(lane->tables);
    }
    for (size_t i = 0; i < lane->slot_count; i++) {
        region_close(&lane->slots[i]);
    }
    plan_free(lane->run.plan);
    (void)close(lane->channel);
}

void sql_lane_add_slot(struct sql_lane *lane, int fd)
{
    lane->slots[lane->slot_count++] = region_of(fd);
}

bool sql_lane_open_run(struct sql_lane *lane, int fd, struct error *err)
{
    bool opened = run_open(&lane->run, lane->config, fd, err);

    (void)close(fd);
    return opened;
}

struct session *sql_lane_new_session(const struct sql_lane *lane, struct arena *arena)
{
    const struct plan *plan = lane->run.plan;
    bool sync = lane->config->import.sync_group[0] != '\0';
    struct pg_options options =
        config_endpoint_options(lane->config, plan->lanes[lane->index].endpoint);

    options.application = config_application(arena, lane->config, sync ? "sync" : "import");
    return session_new(&options, plan->replica_role);
}

void sql_lane_attach(struct sql_lane *lane, struct session *session)
{
    lane->session = session;
    lane->tables = tables_new(lane->run.plan, lane->run.plan->lanes[lane->index].database, session);
}

/* Writes an array of the lanes whose rows the batch moves, and returns how many they are. */
static int64_t list_lanes(const struct sql_lane *lane, bool all, struct buf *array)
{
    const struct plan *plan = lane->run.plan;
    int64_t count = 0;

    for (size_t i = 0; i < plan->lane_count; i++) {
        if (i == lane->index ||
            (all && plan->lanes[i].database == plan->lanes[lane->index].database)) {
            buf_printf(array, "%c%zu", count++ == 0 ? '{' : ',', i);
        }
    }
    buf_add_char(array, '}');
    return count;
}

static bool prepare_advance(struct sql_lane *lane, struct error *err)
{
    struct buf sql = {0};

    buf_printf(&sql,
               "WITH moved AS (" LEDGER_ADVANCE_SQL ") SELECT penstock.miscounted(count(*), $7)"
               " FROM moved HAVING count(*) <> $7 OR NOT %s",
               session_intact_sql);

    bool sent = session_prepare(lane->session, &lane->advance, buf_text(&sql),
                                &(struct arguments){0}, NULL, err);

    buf_free(&sql);
    return sent;
}

static bool send_advance(struct sql_lane *lane, const struct batch_header *batch, struct error *err)
{
    struct buf lanes = {0};
    struct pg_text stream = ledger_key(lane->config);
    struct pg_text count = pg_int_text(list_lanes(lane, batch->all_lanes, &lanes));
    struct pg_text from = pg_int_text((int64_t)batch->from.done);
    struct pg_text done = pg_int_text((int64_t)batch->to.done);
    struct pg_text position = pg_lsn_text(batch->to.position);
    struct pg_text block = pg_int_text((int64_t)batch->to.block);
    const char *const values[] = {stream.text,   buf_text(&lanes), from.text, done.text,
                                  position.text, block.text,       count.text};
    struct arguments arguments = {.count = COUNT_OF(values), .values = values};
    bool sent =
        (session_is_prepared(lane->session, &lane->advance) || prepare_advance(lane, err)) &&
        session_execute(lane->session, &lane->advance, &arguments, NULL, err);

    buf_free(&lanes);
    return sent;
}

static bool attempt(struct sql_lane *lane, const struct batch_header *batch, bool nested,
                    bool commit, struct error *err)
{
    struct session *session = lane->session;
    struct slice entries = {lane->slots[batch->slot].bytes, batch->length};

    if (!session_send(session, nested ? "SAVEPOINT batch" : "BEGIN", NULL, err) ||
        !send_advance(lane, batch, err) || !tables_send(lane->tables, entries, err)) {
        return false;
    }
    if (batch->end == BATCH_COMMIT_DURABLY &&
        !session_send(session, "SET LOCAL synchronous_commit = on", NULL, err)) {
        return false;
    }
    if (commit) {
        return session_finish(session, "COMMIT", err);
    }
    return session_plan_for(session, PLANNING_LOOKUP, err) &&
           (!nested || session_send(session, "RELEASE batch", NULL, err)) &&
           session_settle(session, err);
}

static bool undo_attempt(struct sql_lane *lane, bool nested, struct error *err)
{
    return nested ? session_finish(lane->session, "ROLLBACK TO batch", err) &&
                        session_finish(lane->session, "RELEASE batch", err)
                  : session_finish(lane->session, "ROLLBACK", err);
}

static bool import(struct sql_lane *lane, const struct batch_header *batch, bool commit,
                   const struct row **culprit, struct error *err)
{
    if (!region_reach(&lane->slots[batch->slot], batch->length, err) ||
        !session_connect(lane->session, err) ||
        !session_use_encoding(lane->session, lane->config->encoding, err)) {
        return false;
    }
    bool nested = session_in_transaction(lane->session);

    while (!attempt(lane, batch, nested, commit, err)) {
        if (err->kind == ERROR_RETRY || failure_is_lost_session(err) ||
            !tables_fall_back(lane->tables, culprit)) {
            return false;
        }
        *culprit = NULL;
        if (!undo_attempt(lane, nested, err)) {
            return false;
        }
    }
    tables_succeeded(lane->tables);
    return true;
}

bool sql_lane_import(struct sql_lane *lane, const struct batch_header *batch, bool commit)
{
    const struct row *culprit = NULL;
    struct error err;

    if (import(lane, batch, commit, &culprit, &err)) {
        return true;
    }
    failure_explain(&err, lane->config->name, culprit);
    channel_send_error(
        lane->channel,
        (struct message){.kind = MESSAGE_FAILED,
                         .failed_in = culprit != NULL ? culprit->origin->transaction : 0},
        &err);
    return false;
}

void sql_lane_report(const struct sql_lane *lane, const struct error *err)
{
    channel_send_error(lane->channel, (struct message){.kind = MESSAGE_FAILED}, err);
}

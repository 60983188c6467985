/* Reads the ledger in every database that a source's endpoints lead to. */
#include "defserver/targets.h"

#include <sys/param.h>

#include "common/sql.h"

static struct pg *connect_to(const struct source_config *config, size_t endpoint,
                             struct arena *arena, struct error *err)
{
    struct pg_options options = config_endpoint_options(config, endpoint);

    options.application = config_application(arena, config, "control");
    return pg_connect(&options, err);
}

static bool refuse_rival(struct targets *targets, struct pg *pg, struct error *err)
{
    static const char sql[] =
        "SELECT pid, coalesce(host(client_addr), 'the database server') FROM pg_stat_activity"
        " WHERE starts_with(application_name, $1) AND application_name LIKE '% import'"
        " AND application_name <> $2";
    PGresult *result =
        pg_query(pg, sql,
                 PG_PARAMS(config_application(&targets->arena, targets->config, NULL),
                           config_application(&targets->arena, targets->config, "import")),
                 err);
    bool alone = result != NULL && PQntuples(result) == 0;

    if (result != NULL && !alone) {
        error_set(err, ERROR_OPERATOR,
                  "a copy of this working directory is importing into the %s, from %s",
                  pg_label(pg), PQgetvalue(result, 0, 1));
        error_hint(err,
                   "Run only one of them. If the other is gone for good, end its session with\n"
                   "SELECT pg_terminate_backend(%s); and run \"penstock import resume\".",
                   PQgetvalue(result, 0, 0));
    }
    PQclear(result);
    return alone;
}

static bool visit(struct targets *targets, size_t endpoint, struct error *err)
{
    struct pg *pg = connect_to(targets->config, endpoint, &targets->arena, err);
    const char *leftovers = config_application(&targets->arena, targets->config, "import");

    targets->connections[endpoint] = pg;
    return pg != NULL && refuse_rival(targets, pg, err) && pg_end_sessions(pg, leftovers, err) &&
           ledger_read_progress(pg, targets->config, &targets->arena, &targets->progress[endpoint],
                                err);
}

static void find_extremes(struct targets *targets)
{
    bool any = false;

    for (size_t endpoint = 0; endpoint < targets->config->endpoint_count; endpoint++) {
        const struct ledger_progress *progress = &targets->progress[endpoint];

        for (size_t i = 0; i < progress->lane_count; i++) {
            struct queue_place place = progress->lanes[i].place;

            if (!any || place.done < targets->earliest.done) {
                targets->earliest = place;
            }
            targets->latest = MAX(targets->latest, place.done);
            any = true;
        }
    }
}

/* A database is counted through the endpoint that came first, if several lead to its lanes. */
static bool count_skips(struct targets *targets, struct error *err)
{
    bool counted[MAX_LANES] = {0};

    for (size_t endpoint = 0; endpoint < targets->config->endpoint_count; endpoint++) {
        const struct ledger_progress *progress = &targets->progress[endpoint];
        uint64_t count = 0;

        if (progress->lane_count == 0 || counted[progress->lanes[0].lane % MAX_LANES]) {
            continue;
        }
        counted[progress->lanes[0].lane % MAX_LANES] = true;
        if (!ledger_count_skips(targets->connections[endpoint], targets->config, &count, err)) {
            return false;
        }
        targets->skipped += count;
    }
    return true;
}

bool targets_open(struct targets *targets, const struct source_config *config, struct error *err)
{
    *targets = (struct targets){.config = config};
    targets->connections = ARENA_NEW(&targets->arena, struct pg *, config->endpoint_count);
    targets->progress = ARENA_NEW(&targets->arena, struct ledger_progress, config->endpoint_count);
    for (size_t endpoint = 0; endpoint < config->endpoint_count; endpoint++) {
        if (!visit(targets, endpoint, err)) {
            return false;
        }
    }
    if (!targets->progress[0].known) {
        error_set(err, ERROR_OPERATOR, "the target has no record of this source");
        return error_hint(err,
                          "It is another database, or was restored from before \"penstock init\". "
                          "Correct target.connection, or copy everything again with\n"
                          "\"penstock init --force --replace\".");
    }
    find_extremes(targets);
    return count_skips(targets, err) && ledger_read_tables(targets->connections[0], config,
                                                           &targets->arena, &targets->tables, err);
}

void targets_close(struct targets *targets)
{
    for (size_t endpoint = 0; endpoint < targets->config->endpoint_count; endpoint++) {
        pg_close(targets->connections[endpoint]);
    }
    arena_free(&targets->arena);
}

static void show_tables(const struct ledger_tables *tables, struct board_source *board)
{
    size_t count = MIN(tables->count, MAX_TABLES);
    struct arena arena = {0};

    for (size_t i = 0; i < count; i++) {
        const struct ledger_table *table = &tables->tables[i];
        const char *name = sql_display(&arena, table->name.schema, table->name.name);

        if (strcmp(board->tables[i].name, name) != 0) {
            (void)snprintf(board->tables[i].name, sizeof(board->tables[i].name), "%s", name);
        }
        board->tables[i].state = table->state;
    }
    board->import.table_count = (uint32_t)count;
    arena_free(&arena);
}

void targets_show(const struct targets *targets, struct board_source *board)
{
    show_tables(&targets->tables, board);
    board->progress.skipped = targets->skipped;
    if (board->progress.done != targets->earliest.done) {
        board->progress.done = targets->earliest.done;
        board->progress.position = targets->earliest.position;
        board->progress.block = targets->earliest.block;
    }
}

bool targets_need_clone(const struct targets *targets)
{
    for (size_t i = 0; i < targets->tables.count; i++) {
        if (targets->tables.tables[i].state == TABLE_CLONE) {
            return true;
        }
    }
    return false;
}

source_pos targets_next_fixup(const struct ledger_tables *tables)
{
    source_pos next = 0;

    for (size_t i = 0; i < tables->count; i++) {
        const struct ledger_table *table = &tables->tables[i];

        if (table->state == TABLE_FIXUP && (next == 0 || table->position < next)) {
            next = MAX(table->position, 1);
        }
    }
    return next;
}

bool targets_finish_fixup(const struct source_config *config, struct board_source *board,
                          source_pos *next_fixup, struct error *err)
{
    struct arena arena = {0};
    struct ledger_tables tables;
    struct pg *pg = connect_to(config, 0, &arena, err);
    bool finished = pg != NULL && ledger_finish_fixup(pg, config, board->progress.position, err) &&
                    ledger_read_tables(pg, config, &arena, &tables, err);

    if (finished) {
        show_tables(&tables, board);
        *next_fixup = targets_next_fixup(&tables);
    }
    pg_close(pg);
    arena_free(&arena);
    return finished;
}

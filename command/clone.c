/* penstock clone: marks tables for a new clone, and publishes those that are new. */
#include "command/command.h"

#include "capture/pg_publish.h"
#include "command/audit.h"
#include "common/text.h"
#include "master/control.h"

enum {
    POLL_MS = 2
};

struct request {
    const struct invocation *call;
    bool all_but;                /* the patterns name the tables to leave alone */
    struct source_config source; /* with the operands for its patterns */
    struct audit audit;
    size_t mark_count;
    struct ledger_mark *marks;
    size_t new_count;
    struct source_table *new_tables;
};

static bool check_usage(const struct invocation *call, struct error *err)
{
    bool all = invocation_flag(call, "all");

    if (all == (call->operands[0] != NULL) || (all && invocation_flag(call, "except"))) {
        error_set(err, ERROR_USAGE, "clone needs either tables or --all");
        return error_hint(err, "Write \"clone TABLE...\", \"clone --except TABLE...\" or "
                               "\"clone --all\".");
    }
    if (invocation_flag(call, "defer-fixup") && invocation_flag(call, "stop-after-fixup")) {
        error_set(err, ERROR_USAGE, "import can pause before the fixup or after it, not both");
        return error_hint(err, "Leave out --defer-fixup or --stop-after-fixup.");
    }
    return true;
}

static void take_patterns(struct request *request)
{
    struct buf list = {0};

    for (char *const *operand = request->call->operands; *operand != NULL; operand++) {
        buf_printf(&list, "%s%s", list.length > 0 ? "," : "", *operand);
    }
    request->source.tables = arena_text(&request->audit.arena, buf_text(&list));
    request->source.exclude = "";
    buf_free(&list);
}

/* From here on, the audit's states are those of the tables to be cloned. */
static void choose_tables(struct request *request, const struct lookup *listed)
{
    struct audit *audit = &request->audit;
    const char *role = audit_role(audit, audit->ends.source);
    bool has_patterns = request->call->operands[0] != NULL;

    audit->states = (struct ledger_tables){0};
    for (size_t i = 0; i < audit->tables.count; i++) {
        struct source_table *table = &audit->tables.tables[i];
        bool known = table->published && lookup_find(listed, "", pg_int_text(table->relation).text);
        bool named = has_patterns && table->chosen;

        table->chosen = request->all_but ? known && !named : named;
        if (!table->chosen) {
            continue;
        }
        *ARENA_PUSH(&audit->arena, audit->states.tables, audit->states.count) =
            (struct ledger_table){.relation = table->relation, .state = TABLE_CLONE};
        if (known) {
            *ARENA_PUSH(&audit->arena, request->marks, request->mark_count) =
                (struct ledger_mark){table->relation, table->name};
        } else {
            audit_new_table(audit, table, role, invocation_flag(request->call, "identity-full"));
            *ARENA_PUSH(&audit->arena, request->new_tables, request->new_count) = *table;
        }
    }
    audit_index_states(audit);
    audit_source_rights(audit);
}

static void examine(struct request *request)
{
    struct audit *audit = &request->audit;
    struct lookup listed = {0};
    struct error err;

    if (!ledger_read_tables(audit->ends.endpoints[0], &request->source, &audit->arena,
                            &audit->states, &err)) {
        problems_keep(&audit->problems, &err);
        return;
    }
    for (size_t i = 0; i < audit->states.count; i++) {
        (void)lookup_add(&listed, &audit->arena, "",
                         pg_int_text(audit->states.tables[i].relation).text, request);
    }
    if (audit->states.count == 0) {
        error_hint(
            problems_add(&audit->problems, "the target has no record of this source's tables"),
            "\"penstock check\" says more.");
    } else if (audit_inspect(audit)) {
        choose_tables(request, &listed);
    }
    for (size_t i = 0; i < audit->tables.unmatched_count; i++) {
        error_hint(problems_add(&audit->problems, "no table of the source matches '%s'",
                                audit->tables.unmatched[i]),
                   "Write NAME or SCHEMA.NAME, with double quotes around upper case.");
    }
    if (audit->problems.count == 0 && request->mark_count + request->new_count == 0) {
        error_hint(problems_add(&audit->problems, "that leaves no table to clone"),
                   "Unlogged and foreign tables cannot be replicated.");
    }
}

/*
 * While it is being published it is listed as failed, so that import skips its changes and no clone
 * takes a snapshot too early.
 */
static bool add_table(struct request *request, struct source_table *table, struct error *err)
{
    const struct source_config *source = &request->source;
    struct pg *pg = request->audit.ends.source;
    struct pg *target = request->audit.ends.endpoints[0];
    struct ledger_table row = {
        .relation = table->relation, .name = table->name, .state = TABLE_LOAD_FAILED};
    struct source_tables one = {.count = table->published ? 0 : 1, .tables = table};
    size_t next = 0;
    struct error ignored;

    if (!ledger_write_tables(target, source, &row, 1, err)) {
        return false;
    }
    if ((table->identity != IDENTITY_USABLE && !pg_publish_identity(pg, table, "FULL", err)) ||
        !pg_publish_some(pg, source, &one, &next, err)) {
        (void)ledger_unlist_table(target, source, table->relation, &ignored);
        return error_context(err, "could not publish table %s", table->display);
    }
    row.state = TABLE_CLONE;
    return ledger_write_tables(target, source, &row, 1, err);
}

static bool mark(struct request *request, struct error *err)
{
    struct pg *target = request->audit.ends.endpoints[0];
    bool defers = invocation_flag(request->call, "defer-fixup");
    enum table_state pause_at = defers ? TABLE_FIXUP : TABLE_TRACKING;

    for (size_t i = 0; i < request->new_count; i++) {
        if (!add_table(request, &request->new_tables[i], err)) {
            return false;
        }
    }
    return pg_run(target, "BEGIN", PG_NO_PARAMS, err) &&
           ledger_mark_for_clone(target, &request->source, request->marks, request->mark_count,
                                 err) &&
           (!(defers || invocation_flag(request->call, "stop-after-fixup")) ||
            ledger_set_pause(target, &request->source, &pause_at, err)) &&
           pg_run(target, "COMMIT", PG_NO_PARAMS, err);
}

/* Returns once the board shows the marks, so that a "wait" that follows waits for the clone. */
static bool tell_server(const char *source, const char **outlook, struct error *err)
{
    struct control *control = NULL;
    bool told = control_connect(&control, err);
    uint32_t count = control != NULL ? control_board(control)->source_count : 0;
    uint64_t serial = 0;

    *outlook = "The clone begins with the next \"penstock start\" or \"penstock run\".";
    for (uint32_t i = 0; told && i < count; i++) {
        const struct board_source *shown = &control_board(control)->sources[i];

        if (strcmp(shown->name, source) != 0) {
            continue;
        }
        told = control_request(control, i, REQUEST_CLONE, &serial, err);
        while (told && shown->import.order_obeyed < serial && shown->reception.queue_open &&
               control_linger(control, POLL_MS)) {
        }
        *outlook = shown->import.state == IMPORT_PAUSED
                       ? "Import is paused: \"penstock import resume\" goes on."
                       : "\"penstock wait\" shows the progress, and returns when it is done.";
    }
    control_close(control);
    return told;
}

/* The server hears of it even after a failure, since some tables may have been added by then. */
static enum exit_status carry_out(struct request *request)
{
    size_t count = request->mark_count + request->new_count;
    const char *outlook = "";
    struct error err;
    struct error later;
    bool marked = mark(request, &err);

    if (!tell_server(request->source.name, &outlook, marked ? &err : &later) || !marked) {
        (void)command_fail(&err);
        return EXIT_FAILED;
    }
    (void)printf("Marked %zu table%s for cloning", count, plural(count));
    if (request->new_count > 0) {
        (void)printf(" (%zu new)", request->new_count);
    }
    (void)printf(". %s\n", outlook);
    return EXIT_DONE;
}

static enum exit_status clone_tables(const struct invocation *call,
                                     const struct source_config *source)
{
    struct request request = {
        .call = call,
        .all_but = invocation_flag(call, "all") || invocation_flag(call, "except"),
        .source = *source,
    };
    struct audit *audit = &request.audit;
    enum exit_status status = EXIT_FAILED;

    take_patterns(&request);
    ends_open(&audit->ends, &request.source, &audit->problems);
    if (audit->problems.count == 0) {
        examine(&request);
        status = audit->problems.count == 0 ? carry_out(&request) : EXIT_USAGE;
    }
    problems_print(stderr, "error", &audit->problems);
    audit_free(audit);
    return status;
}

static enum exit_status run_clone(const struct invocation *call)
{
    struct error err;

    return check_usage(call, &err) ? command_on_database(call, clone_tables) : command_fail(&err);
}

const struct command command_clone = {
    .name = "clone",
    .operands = "[TABLE...]",
    .optional_operands = MAX_TABLES,
    .summary = "Clones tables again, or adds them",
    .description =
        "Has the server copy these tables anew, while the others keep tracking. Readers of the "
        "target see a table's old rows until all its new ones are in. A table that is not "
        "replicated yet is published and created. TABLE is a pattern, as in init's --tables.\n\n"
        "Returns at once: \"penstock wait\" waits for the clone. If the server is not running, the "
        "clone begins when it starts.",
    .options =
        (const struct command_option[]){
            {.name = "all", .help = "Clone every replicated table"},
            {.name = "except", .help = "Clone every replicated table but these"},
            {.name = "identity-full",
             .help = "Set REPLICA IDENTITY FULL on new tables that have no usable identity"},
            {.name = "defer-fixup", .help = "Pause import when the rows are copied"},
            {.name = "stop-after-fixup", .help = "Pause import when the tables are tracking"},
            {0},
        },
    .takes_source = true,
    .source_use = SOURCE_NEEDED,
    .run = run_clone,
};

/* penstock help, --help, and the reference page of the commands. */
#include "command/help.h"

#include "command/arguments.h"
#include "common/text.h"
#include "defs/reference.h"

enum {
    SUMMARY_COLUMN = 11,
    OPTION_COLUMN = 26,
};

static const char *const exit_meanings[] = {
    [EXIT_DONE] = "done",
    [EXIT_FAILED] = "failed",
    [EXIT_USAGE] = "wrong usage or definition, or a check refused",
    [EXIT_NOT_RUNNING] = "the server is not running",
    [EXIT_OPERATOR] = "stopped and waiting for the operator",
    [EXIT_TIMED_OUT] = "timed out",
};

static void add_overview(struct buf *text, struct arena *arena)
{
    buf_add_text(text, "Penstock replicates a PostgreSQL database into another, exactly once.\n\n"
                       "Usage: penstock COMMAND [-D DIR] [OPTION]...\n\nCommands:\n");
    for (const struct command *const *command = all_commands; *command != NULL; command++) {
        text_add_wrapped(text, arena_printf(arena, "  %s", (*command)->name), SUMMARY_COLUMN,
                         (*command)->summary);
    }
    buf_add_text(text, "\nTo begin:\n"
                       "  penstock init -D replica --source 'host=db1 dbname=shop' \\\n"
                       "                           --target 'host=db2 dbname=shop'\n"
                       "  penstock start -D replica\n"
                       "  penstock status -D replica\n\n"
                       "See also \"penstock help COMMAND\", \"penstock help settings\" and "
                       "--version.\n\nExit status:\n");
    for (size_t i = 0; i < COUNT_OF(exit_meanings); i++) {
        buf_printf(text, "  %zu  %s\n", i, exit_meanings[i]);
    }
}

static const char *option_form(struct arena *arena, const struct command_option *option)
{
    char letter = arguments_letter(option);

    return arena_printf(arena, "  %s--%s%s%s",
                        letter != 0 ? arena_printf(arena, "-%c, ", letter) : "", option->name,
                        option->argument != NULL ? " " : "",
                        option->argument != NULL ? option->argument : "");
}

static void add_command(struct buf *text, struct arena *arena, const struct command *command)
{
    const struct command_option *options[MAX_COMMAND_OPTIONS];
    size_t count = arguments_options(command, options);

    buf_printf(text, "Usage: penstock %s [OPTION]...%s%s\n\n", command->name,
               command->operands != NULL ? " " : "",
               command->operands != NULL ? command->operands : "");
    text_add_wrapped(text, "", 0,
                     command->description != NULL ? command->description : command->summary);
    buf_add_text(text, "\nOptions:\n");
    for (size_t i = 0; i < count; i++) {
        text_add_wrapped(text, option_form(arena, options[i]), OPTION_COLUMN, options[i]->help);
    }
}

void help_print(FILE *stream, const struct command *command)
{
    struct arena arena = {0};
    struct buf text = {0};

    if (command != NULL) {
        add_command(&text, &arena, command);
    } else {
        add_overview(&text, &arena);
    }
    (void)fputs(buf_text(&text), stream);
    buf_free(&text);
    arena_free(&arena);
}

void help_add_commands_page(struct buf *page)
{
    struct arena arena = {0};

    buf_add_text(page, "<!-- Written by \"make docs\" from the tables in command/. -->\n"
                       "# Commands\n\n| Command | Does |\n|---|---|\n");
    for (const struct command *const *command = all_commands; *command != NULL; command++) {
        buf_printf(page, "| [`%s`](#%s) | %s |\n", (*command)->name, (*command)->name,
                   (*command)->summary);
    }
    buf_add_text(page, "\n| Exit status | Meaning |\n|---|---|\n");
    for (size_t i = 0; i < COUNT_OF(exit_meanings); i++) {
        buf_printf(page, "| %zu | %s |\n", i, exit_meanings[i]);
    }
    for (const struct command *const *command = all_commands; *command != NULL; command++) {
        buf_printf(page, "\n## %s\n\n```\n", (*command)->name);
        add_command(page, &arena, *command);
        buf_add_text(page, "```\n");
    }
    arena_free(&arena);
}

static enum exit_status run_help(const struct invocation *call)
{
    const char *topic = call->operands[0];
    bool settings = topic != NULL && strcmp(topic, "settings") == 0;
    bool messages = topic != NULL && strcmp(topic, "messages") == 0;
    const struct command *command = NULL;
    struct buf text = {0};
    struct error err;

    if (topic != NULL && !settings && !messages) {
        command = command_find(topic, &err);
        if (command == NULL) {
            return command_fail(&err);
        }
    }
    if (messages) {
        notice_add_page(&text);
    } else if (invocation_flag(call, "markdown")) {
        (settings ? reference_add_page : help_add_commands_page)(&text);
    } else if (settings) {
        reference_add_text(&text);
    } else {
        help_print(stdout, command);
    }
    (void)fputs(buf_text(&text), stdout);
    buf_free(&text);
    return EXIT_DONE;
}

const struct command command_help = {
    .name = "help",
    .operands = "[COMMAND | settings | messages]",
    .optional_operands = 1,
    .summary = "Describes the commands or the settings",
    .description =
        "Lists the commands, describes one of them, or lists every setting or message identifier.",
    .options =
        (const struct command_option[]){
            {.name = "markdown", .help = "Print the reference page of the commands or settings"},
            {0},
        },
    .needs_no_directory = true,
    .reads_only = true,
    .run = run_help,
};

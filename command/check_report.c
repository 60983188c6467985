/* Prints audits. As text, problems go to standard error; as JSON, all goes to standard output. */
#include "command/check_report.h"

#include <stdlib.h>
#include <yajl/yajl_gen.h>

#include "common/text.h"

struct check_report {
    yajl_gen json; /* NULL for text */
};

static void add_text(yajl_gen json, const char *text)
{
    struct buf valid = {0};

    text_add_utf8(&valid, slice_of(text));
    yajl_gen_string(json, (const unsigned char *)buf_text(&valid), valid.length);
    buf_free(&valid);
}

static void add_member(yajl_gen json, const char *key, const char *text)
{
    add_text(json, key);
    add_text(json, text);
}

static void open_array(yajl_gen json, const char *key)
{
    add_text(json, key);
    yajl_gen_array_open(json);
}

static void add_problems(yajl_gen json, const char *key, const struct problems *problems)
{
    open_array(json, key);
    for (size_t i = 0; i < problems->count; i++) {
        yajl_gen_map_open(json);
        add_member(json, "message", problems->items[i].message);
        add_member(json, "detail", problems->items[i].detail);
        add_member(json, "hint", problems->items[i].hint);
        yajl_gen_map_close(json);
    }
    yajl_gen_array_close(json);
}

static void add_load(yajl_gen json, const struct plan *plan, const struct plan_load *load)
{
    yajl_gen_map_open(json);
    add_member(json, "target", load->target->display);
    add_text(json, "folded");
    yajl_gen_bool(json, load->foldable);
    open_array(json, "key");
    for (size_t i = 0; i < load->key_count; i++) {
        add_text(json, load->columns[load->key[i]].name);
    }
    yajl_gen_array_close(json);
    open_array(json, "lanes");
    for (size_t i = 0; i < load->lane_count; i++) {
        add_text(json, plan->lanes[load->lanes[i]].name);
    }
    yajl_gen_array_close(json);
    yajl_gen_map_close(json);
}

static void add_plan(yajl_gen json, const struct plan *plan)
{
    yajl_gen_map_open(json);
    add_member(json, "method", import_method_name(plan->method));
    open_array(json, "tables");
    for (size_t i = 0; i < plan->definitions.count; i++) {
        const struct plan_table *table = plan_table(plan, plan->definitions.tables[i]->id);

        yajl_gen_map_open(json);
        add_member(json, "name", table->display);
        open_array(json, "loads");
        for (size_t j = 0; j < table->load_count; j++) {
            add_load(json, plan, table->loads[j]);
        }
        yajl_gen_array_close(json);
        yajl_gen_map_close(json);
    }
    yajl_gen_array_close(json);
    yajl_gen_map_close(json);
}

static void add_source(yajl_gen json, const struct audit *audit)
{
    yajl_gen_map_open(json);
    add_member(json, "name", audit->ends.config->name);
    add_problems(json, "problems", &audit->problems);
    add_problems(json, "warnings", &audit->warnings);
    add_text(json, "plan");
    if (audit->plan != NULL) {
        add_plan(json, audit->plan);
    } else {
        yajl_gen_null(json);
    }
    yajl_gen_map_close(json);
}

static void print_source(const struct audit *audit)
{
    (void)printf("source \"%s\"\n", audit->ends.config->name);
    if (audit->plan != NULL) {
        plan_describe(audit->plan, stdout);
    }
    if (audit->tables_to_create > 0) {
        (void)printf("The clone will create the tables that the target lacks (%zu).\n",
                     audit->tables_to_create);
    }
    (void)fflush(stdout);
    problems_print(stderr, "warning", &audit->warnings);
    problems_print(stderr, "error", &audit->problems);
}

static void write_out(void *stream, const char *text, size_t length)
{
    (void)fwrite(text, 1, length, stream);
}

struct check_report *check_report_open(bool json)
{
    struct check_report *report = NEW(struct check_report, 1);

    if (json) {
        report->json = yajl_gen_alloc(NULL);
        yajl_gen_config(report->json, yajl_gen_beautify, 1);
        yajl_gen_config(report->json, yajl_gen_print_callback, write_out, stdout);
        yajl_gen_map_open(report->json);
        open_array(report->json, "sources");
    }
    return report;
}

void check_report_source(struct check_report *report, const struct audit *audit)
{
    if (report->json != NULL) {
        add_source(report->json, audit);
    } else {
        print_source(audit);
    }
}

void check_report_close(struct check_report *report, size_t problems)
{
    if (report->json != NULL) {
        yajl_gen_array_close(report->json);
        add_text(report->json, "ok");
        yajl_gen_bool(report->json, problems == 0);
        yajl_gen_map_close(report->json);
        yajl_gen_free(report->json);
    } else if (problems == 0) {
        (void)puts("No problems found.");
    } else {
        (void)printf("Found %zu problem%s.\n", problems, problems == 1 ? "" : "s");
    }
    free(report);
}

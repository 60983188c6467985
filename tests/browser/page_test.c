/* The console as its real clients see it: the page in Chromium, and the metrics in promtool. */
#include <unistd.h>

#include "tests/support/test.h"
#include "tests/support/web.h"

#define MARKUP "<img src=x onerror=alert(1)>"

/* The document once its scripts have run for a while. Whatever they log counts as a fault. */
static const char *render(const char *url)
{
    struct program *chromium = program_start(
        "chromium --headless --disable-gpu --disable-quic --no-first-run "
        "--disable-background-networking --disable-component-update --disable-sync %s "
        "--user-data-dir=%s --enable-logging=stderr --virtual-time-budget=2500 --dump-dom %s",
        geteuid() == 0 ? "--no-sandbox" : "", scratch_directory(), url);
    const char *document = program_succeed(chromium);
    const char *complaint = strstr(chromium->errors, ":CONSOLE");

    ASSERT_TEXT(complaint != NULL ? complaint : "", "");
    return document;
}

static void check_page(const struct web *web)
{
    const char *page = render(web->url);

    ASSERT_CONTAINS(page, ">Import has failed</h2>");
    ASSERT_CONTAINS(page, "&lt;script&gt;\"</span><span class=\"dot good\">tracking");
    ASSERT_CONTAINS(page, "&lt;img src=x onerror=alert(1)&gt;");
    ASSERT_CONTAINS(page, "<polyline class=\"lag\"");
    ASSERT_CONTAINS(page, "<button data-order=\"resume\">");
    CU_ASSERT_PTR_NULL(strstr(page, "<script>"));
    CU_ASSERT_PTR_NULL(strstr(page, MARKUP));

    page = render(fixture_printf("http://localhost:%d/", web->port));
    ASSERT_CONTAINS(page, "<button data-order=\"resume\" disabled");
    ASSERT_CONTAINS(page, "they need the token");
    CU_ASSERT_PTR_NULL(strstr(page, "onerror"));
}

static void names_and_values_stay_text(void)
{
    struct web *web = web_create();
    struct replica *replica = web->replica;

    db_run(replica->source, "CREATE TABLE \"<script>\" (id int PRIMARY KEY, v text)");
    web_start(web, "");

    const char *metrics = scratch_file("metrics", web_ask(web, "GET /metrics", "").body);

    ASSERT_CONTAINS(scratch_read(metrics), "penstock_lane_changes_total{");
    program_run("sh -c 'promtool check metrics < %s'", metrics);

    db_run(replica->target, "INSERT INTO \"<script>\" VALUES (1)");
    db_run(replica->source, "INSERT INTO \"<script>\" VALUES (1, '" MARKUP "')");
    replica_await_status(replica, "sources/0/import/state", "failed");
    check_page(web);
}

TEST_SUITE(TEST(names_and_values_stay_text))

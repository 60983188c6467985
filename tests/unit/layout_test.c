/* Lanes, routes, and layouts that are stored and followed again. */
#include "tests/support/planning.h"
#include "tests/support/test.h"

static const struct layout_choice by_table = {METHOD_TABLE, NULL};

static const char three_tables[] = "CREATE TABLE t1 (id int PRIMARY KEY);"
                                   "CREATE TABLE t2 (id numeric PRIMARY KEY);"
                                   "CREATE TABLE t3 (id int PRIMARY KEY)";

static const char *lanes_of(const struct planning *p)
{
    const char *text = "";

    REQUIRE(p->plan != NULL);
    for (size_t i = 0; i < p->plan->lane_count; i++) {
        const struct plan_lane *lane = &p->plan->lanes[i];

        text = fixture_printf("%s%s:%zu%zu ", text, lane->name, lane->endpoint, lane->database);
    }
    return text;
}

static const char *routes_of(const struct planning *p, const char *table)
{
    const char *text = "";

    for (int id = 1; id <= 8; id++) {
        text = fixture_printf("%s%s ", text,
                              planning_route(p, table, NULL, fixture_printf("%d|%d", id, id)));
    }
    return text;
}

static void the_manuals_example_has_seven_lanes(void)
{
    struct planning *p = planning_create(three_tables, "", "");

    planning_build(p, "group G1 by T1 group G2 by T2 group G3 by T3 hash divide into 5");
    ASSERT_TEXT(lanes_of(p), "g1:00 g2:00 g3.1:00 g3.2:00 g3.3:00 g3.4:00 g3.5:00 ");
    ASSERT_CONTAINS(planning_description(p), "7 lanes, on 7 connections");

    /* These are XXH64 of the digit, modulo 5. Stored layouts rely on them. */
    ASSERT_TEXT(routes_of(p, "t3"), "g3.1 g3.2 g3.2 g3.5 g3.3 g3.4 g3.1 g3.3 ");
    planning_build(p, "group g by t1");
    ASSERT_TEXT(lanes_of(p), "g:00 othergrp:00 ");
    ASSERT_CONTAINS(planning_try(p, "group g by t1 hash divide into 256", by_table),
                    "more than 256 lanes");
    ASSERT_CONTAINS(planning_try(p, "load * from t1 to t3 group g by t1", by_table),
                    "nothing is imported into table public.t1");
}

static void ranges_go_by_value(void)
{
    struct planning *p = planning_create(three_tables, "", "");

    planning_build(p, "group g by t2 having id < 10 having id >= 10, id < 20 other");
    ASSERT_TEXT(planning_route(p, "t2", NULL, "9.99"), "g.1");
    ASSERT_TEXT(planning_route(p, "t2", "10", "10.0"), "g.2");
    ASSERT_TEXT(planning_route(p, "t2", "100", NULL), "g.3");
    ASSERT_TEXT(planning_route(p, "t2", "", "100"), "g.3");
    ASSERT_TEXT(planning_route(p, "t2", "1", "100"), "g.1 > g.3");

    planning_build(
        p, "load * from t2 to t2 where id < 30 group g by t2 having id < 10 having id < 20");
    ASSERT_CONTAINS(planning_route(p, "t2", NULL, "25"), "in none of its group's ranges");
    ASSERT_TEXT(planning_route(p, "t2", "15", "35"), "g.2");
    ASSERT_TEXT(planning_route(p, "t2", "35", "15"), "g.2");
}

static const char hard_tables[] =
    "CREATE EXTENSION citext; CREATE EXTENSION btree_gist;"
    "CREATE TABLE plain (id int PRIMARY KEY, v int); CREATE TABLE loose (id numeric PRIMARY KEY);"
    "CREATE TABLE fixed (id numeric(9) PRIMARY KEY); CREATE TABLE folded (id citext PRIMARY KEY);"
    "CREATE TABLE twice (id int PRIMARY KEY, mail text UNIQUE);"
    "CREATE TABLE tenant (t int, id int, r int4range, PRIMARY KEY (t, id),"
    " EXCLUDE USING gist (t WITH =, r WITH &&));"
    "CREATE TABLE keyless (id int); ALTER TABLE keyless REPLICA IDENTITY FULL;"
    "CREATE TABLE parent (id int PRIMARY KEY);"
    "CREATE TABLE child (id int PRIMARY KEY REFERENCES parent)";

static const char enforce_foreign_key[] =
    "DO $$ DECLARE t name; BEGIN FOR t IN SELECT tgname FROM pg_trigger"
    " WHERE tgrelid = 'child'::regclass LOOP"
    " EXECUTE format('ALTER TABLE child ENABLE ALWAYS TRIGGER %I', t); END LOOP; END $$";

static void the_catalog_decides_without_groups(void)
{
    static const char *const split[] = {"plain", "fixed", "tenant"};
    static const char *const whole[] = {"loose", "folded", "twice", "keyless", "parent", "child"};
    struct planning *p = planning_create(hard_tables, "", enforce_foreign_key);
    unsigned lanes_used = 0;

    planning_build(p, "");
    ASSERT_TEXT(lanes_of(p), "othergrp.1:00 othergrp.2:00 othergrp.3:00 ");
    for (size_t i = 0; i < COUNT_OF(split); i++) {
        ASSERT_INT(planning_load(p, split[i])->lane_count, 3);
    }
    for (size_t i = 0; i < COUNT_OF(whole); i++) {
        ASSERT_INT(planning_load(p, whole[i])->lane_count, 1);
        lanes_used |= 1U << planning_load(p, whole[i])->lanes[0];
    }
    ASSERT_INT(lanes_used, 7);
    ASSERT_INT(planning_load(p, "parent")->lanes[0], planning_load(p, "child")->lanes[0]);
    ASSERT_CONTAINS(planning_description(p), "by a hash of t\n");
    ASSERT_CONTAINS(planning_description(p), "not split, because index \"twice_mail_key\"");
}

static void a_whole_table_gets_a_lane_of_its_own_if_the_count_is_automatic(void)
{
    struct planning *p = planning_create(three_tables, "", "");

    p->config.import.lanes_are_automatic = true;
    planning_build(p, "");
    ASSERT_TEXT(lanes_of(p), "othergrp.1:00 othergrp.2:00 othergrp.3:00 othergrp.4:00 ");
    ASSERT_INT(planning_load(p, "t1")->lane_count, 3);
    ASSERT_TEXT(planning_route(p, "t2", NULL, "1"), "othergrp.4");
}

static void neighbouring_keys_share_a_lane_without_groups(void)
{
    struct planning *p = planning_create(three_tables, "", "");
    const char *lanes = "";

    planning_build(p, "");
    for (int first = 1000; first <= 8000; first += 1000) {
        const char *lane = planning_route(p, "t1", NULL, fixture_printf("%d", first));

        ASSERT_TEXT(planning_route(p, "t1", NULL, fixture_printf("%d", first + 999)), lane);
        lanes = fixture_printf("%s%s ", lanes, lane);
    }
    ASSERT_TEXT(lanes, routes_of(p, "t1"));
    for (int lane = 1; lane <= 3; lane++) {
        ASSERT_CONTAINS(lanes, fixture_printf("othergrp.%d", lane));
    }
}

static void unsafe_splits_are_refused(void)
{
    static const char *const cases[][2] = {
        {"group g by plain, loose hash divide into 2",
         "main.def:1: table public.loose cannot be split over lanes: equal values of \"id\" can be "
         "spelt in different ways\ngroup g by plain, loose hash divide into 2\n                  "
         "^"},
        {"group g by folded having id = 'a' other", "cannot compare values of type public.citext"},
        {"group g by twice hash divide into 2", "index \"twice_mail_key\" does not contain \"id\""},
        {"group g by tenant having id < 5 other", "index \"tenant_t_r_excl\" does not contain"},
        {"group g by plain having v < 5 other", "index \"plain_pkey\" does not contain \"v\""},
        {"group g by plain having w < 5 other", "it has no column \"w\""},
        {"group g by plain having id < 'x' other", "not a value of type int4"},
        {"group g by keyless hash divide into 2", "it has no key"},
        {"group g by parent, child hash divide into 2", "\"child_id_fkey\" acts during import"},
        {"group g by parent", "are in different groups"},
        {"load id from plain to timestamp keyless group g by keyless having id < 1 other",
         "it is time-ordered"},
        {"load * from loose to loose load id from plain to loose group g by loose hash divide into "
         "2",
         "different ways"},
    };
    struct planning *p = planning_create(hard_tables, "", enforce_foreign_key);

    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        ASSERT_CONTAINS(planning_try(p, cases[i][0], by_table), cases[i][1]);
    }
    planning_build(p, "group g by parent, child group h by keyless having id < 5 other");
}

static void endpoints_lead_to_databases(void)
{
    static const char groups[] = "group a by t1 in door group b by t3 hash in east, door, east";
    struct planning *p = planning_create(three_tables, "", "");
    struct db *east = planning_add_endpoints(p);

    planning_build(p, groups);
    ASSERT_TEXT(lanes_of(p), "a:10 b.1:22 b.2:10 b.3:22 othergrp:00 ");
    ASSERT_CONTAINS(planning_problem(p, "t3"), "does not exist on the endpoint east");
    db_run(east, "CREATE TABLE t3 (id bigint PRIMARY KEY)");
    planning_build(p, groups);
    ASSERT_CONTAINS(planning_problem(p, "t3"),
                    "differs between the endpoint east and the endpoint");
    db_run(east, "ALTER TABLE t3 ALTER id TYPE int");
    planning_build(p, groups);

    const char *parts = routes_of(p, "t3");

    ASSERT_TEXT(planning_try(p, groups, (struct layout_choice){METHOD_TRANSACTION, NULL}), "");
    ASSERT_TEXT(lanes_of(p), "trngroup:00 trngroup.east:22 ");
    ASSERT_INT(planning_load(p, "t3")->lane_count, 2);
    for (int id = 1; id <= 8; id++, parts += strlen("b.1 ")) {
        ASSERT_TEXT(planning_route(p, "t3", NULL, fixture_printf("%d", id)),
                    parts[2] == '2' ? "trngroup" : "trngroup.east");
    }
    struct layout_choice stored = {.stored = fixture_printf("%s", p->plan->layout)};

    p->config.endpoint_count = 1;
    ASSERT_CONTAINS(planning_try(p, "", stored), "endpoint \"east\", which is gone");
}

static void a_stored_layout_outlasts_changes(void)
{
    struct planning *p = planning_create(
        fixture_printf("%s; CREATE TABLE \"é %%\" (k text PRIMARY KEY)", three_tables), "", "");

    planning_build(p, "group g by t1 hash divide into 3 group h by t2 having id < 4 other\n"
                      "group \"i j\" by \"é %\" having k <> '', k < '5 %' other");

    struct layout_choice stored = {METHOD_TRANSACTION, fixture_printf("%s", p->plan->layout)};
    const char *routes = fixture_printf("%s%s%s%s", routes_of(p, "t1"), routes_of(p, "t2"),
                                        routes_of(p, "t3"), routes_of(p, "é %"));
    struct problems problems = {0};

    ASSERT_CONTAINS(stored.stored, "\npart 5 k <> % k < 5%20%25\n");
    db_run(p->target, "ALTER TABLE t1 ADD u int UNIQUE; CREATE TABLE fresh (id int PRIMARY KEY);"
                      "CREATE TABLE moved (id int PRIMARY KEY)");
    db_run(p->source, "CREATE TABLE fresh (id int PRIMARY KEY)");
    ASSERT_TEXT(planning_try(p, "group x by t2, t3 hash divide into 9", stored), "");
    ASSERT_INT(p->plan->method, METHOD_TABLE);
    ASSERT_TEXT(p->plan->layout, stored.stored);
    ASSERT_TEXT(fixture_printf("%s%s%s%s", routes_of(p, "t1"), routes_of(p, "t2"),
                               routes_of(p, "t3"), routes_of(p, "é %")),
                routes);
    ASSERT_TEXT(planning_route(p, "fresh", NULL, "1"), "g.1");

    /* What no longer fits stops import only if a change needs it before the lanes are level. */
    db_run(p->source, "ALTER TABLE t1 ALTER id TYPE numeric");
    ASSERT_TEXT(planning_try(p, "load * from t3 to moved", stored), "");
    ASSERT_CONTAINS(planning_problem(p, "t1"), "do not fit the way that public.t1 is split");
    ASSERT_CONTAINS(planning_problem(p, "t3"), "no place for table public.moved");
    CU_ASSERT(plan_table(p->plan, 1)->problem == NULL);
    plan_problems(p->plan, 0, &problems);
    ASSERT_INT(problems.count, 0);
    problems_free(&problems);
}

static void a_damaged_layout_is_refused(void)
{
    static const char *const layouts[] = {
        "",
        "layout 2\nlane a target",
        "layout 1",
        "layout 1\nlane a",
        "layout 1\nlane a target\npart 0",
        "layout 1\nlane a target\nroute md5",
        "layout 1\nlane a target\nroute ranges\npart 1",
        "layout 1\nlane a target\nroute ranges\npart 0 id ~ 1",
        "layout 1\nlane a target\nroute ranges\ntable public t1 0",
    };
    struct planning *p = planning_create(three_tables, "", "");

    for (size_t i = 0; i < COUNT_OF(layouts); i++) {
        ASSERT_CONTAINS(planning_try(p, "", (struct layout_choice){.stored = layouts[i]}),
                        "is unreadable");
    }
}

TEST_SUITE(TEST(the_manuals_example_has_seven_lanes), TEST(ranges_go_by_value),
           TEST(the_catalog_decides_without_groups),
           TEST(a_whole_table_gets_a_lane_of_its_own_if_the_count_is_automatic),
           TEST(neighbouring_keys_share_a_lane_without_groups), TEST(unsafe_splits_are_refused),
           TEST(endpoints_lead_to_databases), TEST(a_stored_layout_outlasts_changes),
           TEST(a_damaged_layout_is_refused))

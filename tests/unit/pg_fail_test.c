/* No row value gets from a server's message into an error. */
#include "tests/support/db_pg.h"
#include "tests/support/test.h"

static const char *failure_of(struct pg *pg, const char *sql)
{
    struct error err;

    REQUIRE(!pg_run(pg, sql, PG_NO_PARAMS, &err));
    if (strstr(err.message, "secret") != NULL || strstr(err.detail, "secret") != NULL) {
        fixture_fail("%s", err.message);
    }
    return fixture_printf("%s", err.message);
}

static void routines_do_not_speak_for_themselves(void)
{
    struct pg *pg = db_pg(db_create(cluster_target()), "target");

    ASSERT_CONTAINS(failure_of(pg, "DO 'BEGIN RAISE ''no secret''; END'"), "line 1 at RAISE");
    (void)failure_of(pg, "DO 'BEGIN RAISE check_violation USING MESSAGE = ''secret''; END'");
    (void)failure_of(pg, "DO 'BEGIN RAISE internal_error USING MESSAGE ="
                         " ''cache lookup failed secret''; END'");
    (void)failure_of(pg, "DO 'BEGIN ASSERT false, ''secret''; END'");
    (void)failure_of(pg, "DO 'BEGIN EXECUTE ''SELECT secret''; END'");
    (void)failure_of(pg, "SELECT t::tsquery FROM concat('secret &') t");
    ASSERT_CONTAINS(failure_of(pg, "TABLE missing"), "\"missing\"");
}

/* A server without translations answers in English, which must pass too. */
static void values_are_left_out_in_every_language(void)
{
    static const char *const languages[] = {"de", "fr"};

    for (size_t i = 0; i < COUNT_OF(languages); i++) {
        (void)setenv("LANGUAGE", languages[i], 1);

        struct db *db = db_create(cluster_create(NULL, "lc_messages = 'C.UTF-8'"));
        struct pg *pg = db_pg(db, "target");

        (void)unsetenv("LANGUAGE");
        ASSERT_CONTAINS(failure_of(pg, "SELECT 'secret'::int"), "integer");
        (void)failure_of(pg, "SELECT 'a\"secret»secret'::date");
    }
}

TEST_SUITE(TEST(routines_do_not_speak_for_themselves), TEST(values_are_left_out_in_every_language))

/* The end-to-end suites prove nothing unless their helpers notice what they should. */
#include <signal.h>

#include "tests/support/relay.h"
#include "tests/support/test.h"

static void comparison_finds_each_kind_of_difference(void)
{
    struct db *a = db_create(cluster_source());
    struct db *b = db_create(cluster_source());

    db_run(a, "CREATE TABLE t (n int, s text); INSERT INTO t VALUES (1, ''), (1, ''), (2, NULL)");
    ASSERT_CONTAINS(db_difference(a, b), "does not exist");
    db_run(b, "CREATE TABLE t (s text, n int); INSERT INTO t VALUES (NULL, 2), ('', 1)");
    ASSERT_CONTAINS(db_difference(a, b), "public.t differs");
    db_run(b, "INSERT INTO t VALUES ('', 1)");
    CU_ASSERT_PTR_NULL(db_difference(a, b));
    db_run(b, "INSERT INTO t VALUES ('', 3)");
    ASSERT_CONTAINS(db_difference(a, b), "source: no more rows");
    db_run(b, "DELETE FROM t WHERE n = 3; UPDATE t SET s = ''");
    ASSERT_CONTAINS(db_difference(a, b), "public.t differs");
}

static void cluster_survives_a_crash(void)
{
    struct db *db = db_create(cluster_source());

    db_script(db, "CREATE TABLE t AS SELECT 7 AS n, NULL;");
    cluster_crash(db->cluster);
    cluster_start(db->cluster);
    ASSERT_TEXT(db_text(db, "TABLE t"), "7|NULL");
}

static void relay_injects_faults(void)
{
    struct db *db = db_create(cluster_source());
    struct relay *relay = relay_start(db->cluster);
    const char *conninfo = fixture_printf("%s connect_timeout=2", relay_conninfo(relay, db));
    PGconn *connection = PQconnectdb(conninfo);

    relay_delay(relay, 1);
    relay_swallow_commit(relay);
    PQclear(PQexec(connection, "BEGIN; CREATE TABLE t AS SELECT 1; COMMIT"));
    ASSERT_INT(PQstatus(connection), CONNECTION_BAD);
    ASSERT_TEXT(db_text(db, "TABLE t"), "1");

    PQreset(connection);
    relay_cut_after(relay, 1000000);
    PQclear(PQexec(connection, "SELECT repeat('x', 900000)"));
    ASSERT_INT(PQstatus(connection), CONNECTION_OK);
    PQclear(PQexec(connection, "SELECT repeat('x', 900000)"));
    ASSERT_INT(PQstatus(connection), CONNECTION_BAD);
    ASSERT_INT(relay_faults(relay), 2);
    PQfinish(connection);

    relay_silence(relay);
    ASSERT_INT(PQping(conninfo), PQPING_NO_RESPONSE);
    relay_restore(relay);
    ASSERT_INT(PQping(conninfo), PQPING_OK);
}

static void programs_report_how_they_ended(void)
{
    ASSERT_TEXT(program_run("printf  '%%s,' a 'b c' ''"), "a,b c,,");
    ASSERT_INT(program_wait(program_start("false")), 1);
    ASSERT_INT(program_stop(program_start("sleep 60"), SIGKILL), 128 + SIGKILL);
}

TEST_SUITE(TEST(comparison_finds_each_kind_of_difference), TEST(cluster_survives_a_crash),
           TEST(relay_injects_faults), TEST(programs_report_how_they_ended))

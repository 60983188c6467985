/* Times "penstock load" on a file of each format, up to the end of its last sync. */
#include <endian.h>
#include <iconv.h>
#include <inttypes.h>
#include <stdio.h>
#include <string.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

#include "common/clock.h"
#include "tests/support/loading.h"
#include "tests/support/scratch.h"

#define ORDERS                                                                                     \
    "CREATE TABLE orders (id bigint PRIMARY KEY, customer int, status text, total numeric(12, 2)," \
    " placed_at timestamp, note text)"
#define NOTE "\"Leave it with the neighbours at number %" PRIu64 ", and ring twice\""

enum {
    CHANGES_PER_TRANSACTION = 10,
    SMALL_MB = 100, /* up to here, the best of several runs counts */
    SMALL_RUNS = 3,
};

/* Two inserts, then an update of the second. */
static bool is_update(uint64_t n)
{
    return n % 3 == 2;
}

static uint64_t id_of(uint64_t n)
{
    return n - is_update(n);
}

static void write_envelope(FILE *out, uint64_t n, const char *total, const char *time)
{
    (void)fprintf(
        out,
        "{\"before\":null,\"after\":{\"id\":%" PRIu64 ",\"customer\":%" PRIu64
        ",\"status\":\"open\",\"total\":%s,\"placed_at\":%s,\"note\":" NOTE "},\"source\":{"
        "\"version\":\"2.7.3.Final\",\"connector\":\"postgresql\",\"name\":\"shop\",\"ts_ms\":"
        "1767225600000,\"snapshot\":\"false\",\"db\":\"shop\",\"schema\":\"public\",\"table\":"
        "\"orders\",\"txId\":%" PRIu64 ",\"lsn\":%" PRIu64 ",\"xmin\":null},\"op\":\"%s\","
        "\"ts_ms\":1767225600123,\"transaction\":null}",
        id_of(n), n % 9973, total, time, n, n / CHANGES_PER_TRANSACTION, 200 * n,
        is_update(n) ? "u" : "c");
}

static void write_debezium_bare(FILE *out, uint64_t n)
{
    write_envelope(out, n, "\"1234.56\"", "\"2026-01-01T00:00:00.123456Z\"");
    (void)fputc('\n', out);
}

#define FIELD(type, name) "{\"type\":\"" type "\",\"optional\":true,\"field\":\"" name "\"}"

/* clang-format off */
#define ROW_SCHEMA(name)                                                                        \
    "{\"type\":\"struct\",\"fields\":[" FIELD("int64", "id") "," FIELD("int32", "customer") "," \
    FIELD("string", "status") ",{\"type\":\"bytes\",\"optional\":true,\"name\":\"org.apache."   \
    "kafka.connect.data.Decimal\",\"version\":1,\"parameters\":{\"scale\":\"2\"},\"field\":"    \
    "\"total\"},{\"type\":\"int64\",\"optional\":true,\"name\":\"io.debezium.time."             \
    "MicroTimestamp\",\"version\":1,\"field\":\"placed_at\"}," FIELD("string", "note")          \
    "],\"optional\":true,\"name\":\"shop.public.orders.Value\",\"field\":\"" name "\"}"
/* clang-format on */

static void write_debezium(FILE *out, uint64_t n)
{
    (void)fputs("{\"schema\":{\"type\":\"struct\",\"fields\":[" ROW_SCHEMA("before") "," ROW_SCHEMA(
                    "after") "," FIELD("string", "op") "],\"optional\":false},\"payload\":",
                out);
    write_envelope(out, n, "\"AeJA\"", "1767225600123456");
    (void)fputs("}\n", out);
}

static void write_wal2json_1(FILE *out, uint64_t n)
{
    (void)fprintf(
        out,
        "%s{\"kind\":\"%s\",\"schema\":\"public\",\"table\":\"orders\",\"columnnames\":[\"id\","
        "\"customer\",\"status\",\"total\",\"placed_at\",\"note\"],\"columntypes\":[\"bigint\","
        "\"integer\",\"text\",\"numeric(12,2)\",\"timestamp without time zone\",\"text\"],"
        "\"columnvalues\":[%" PRIu64 ",%" PRIu64
        ",\"open\",1234.56,\"2026-01-01 00:00:00.123456\"," NOTE "]",
        n % CHANGES_PER_TRANSACTION == 0 ? "{\"change\":[" : ",",
        is_update(n) ? "update" : "insert", id_of(n), n % 9973, n);
    if (is_update(n)) {
        (void)fprintf(out,
                      ",\"oldkeys\":{\"keynames\":[\"id\"],\"keytypes\":[\"bigint\"],"
                      "\"keyvalues\":[%" PRIu64 "]}",
                      id_of(n));
    }
    (void)fputs((n + 1) % CHANGES_PER_TRANSACTION == 0 ? "}]}\n" : "}", out);
}

#define COLUMN(name, type, value) \
    "{\"name\":\"" name "\",\"type\":\"" type "\",\"value\":" value "}"

/* clang-format off */
#define COLUMNS                                                                              \
    COLUMN("id", "bigint", "%" PRIu64) "," COLUMN("customer", "integer", "%" PRIu64) ","     \
    COLUMN("status", "text", "\"open\"") "," COLUMN("total", "numeric(12,2)", "1234.56") "," \
    COLUMN("placed_at", "timestamp without time zone", "\"2026-01-01 00:00:00.123456\"") "," \
    COLUMN("note", "text", NOTE)
/* clang-format on */

static void write_wal2json_2(FILE *out, uint64_t n)
{
    (void)fprintf(
        out,
        "%s{\"action\":\"%s\",\"schema\":\"public\",\"table\":\"orders\",\"columns\":[" COLUMNS "]",
        n % CHANGES_PER_TRANSACTION == 0 ? "{\"action\":\"B\"}\n" : "", is_update(n) ? "U" : "I",
        id_of(n), n % 9973, n);
    if (is_update(n)) {
        (void)fprintf(out, ",\"identity\":[" COLUMN("id", "bigint", "%" PRIu64) "]", id_of(n));
    }
    (void)fputs((n + 1) % CHANGES_PER_TRANSACTION == 0 ? "}\n{\"action\":\"C\"}\n" : "}\n", out);
}

#define COPYBOOK                                                                   \
    "01 ORDERS. 05 ID PIC 9(10). 05 CUSTOMER PIC S9(9) COMP. 05 STATUS PIC X(8). " \
    "05 TOTAL PIC S9(9)V99 COMP-3. 05 PLACED-AT PIC X(26). 05 NOTE PIC X(66)."
#define SAM_DEFINITION                                                          \
    "[file]\nlayout = %s\n[table orders]\nkey = ID\n[field PLACED-AT]\ndate = " \
    "YYYY-MM-DD-HH.MI.SS.FFFFFF\n"

static void write_ebcdic(FILE *out, char *text)
{
    static iconv_t encoder;
    char converted[128];
    char *to = converted;
    size_t left = strlen(text);
    size_t room = sizeof(converted);

    encoder = encoder != NULL ? encoder : iconv_open("IBM037", "ASCII");
    (void)iconv(encoder, &text, &left, &to, &room);
    (void)fwrite(converted, 1, sizeof(converted) - room, out);
}

/* An extract: inserts in the order of their key, which the target takes fastest. */
static void write_sam(FILE *out, uint64_t n)
{
    uint32_t customer = htobe32((uint32_t)(n % 9973));
    char text[128];

    (void)snprintf(text, sizeof(text), "%010" PRIu64, n);
    write_ebcdic(out, text);
    (void)fwrite(&customer, sizeof(customer), 1, out);
    write_ebcdic(out, (char[]){"open    "});
    (void)fwrite("\x00\x00\x01\x23\x45\x6C", 6, 1, out);
    (void)snprintf(text, sizeof(text), "2026-01-01-00.00.00.123456%-50s%-16" PRIu64,
                   "Ring twice, and leave it with the people at number", n);
    write_ebcdic(out, text);
}

static const struct format {
    const char *name;
    const char *options;                  /* of "load" */
    void (*write)(FILE *out, uint64_t n); /* the nth change */
    bool is_json;
} formats[] = {
    {"debezium with schemas", "--format debezium", write_debezium, true},
    {"debezium without", "--format debezium", write_debezium_bare, true},
    {"wal2json 1", "--format wal2json", write_wal2json_1, true},
    {"wal2json 2", "--format wal2json", write_wal2json_2, true},
    {"sam", "--format sam", write_sam, false},
};

/* Returns the number of changes. */
static uint64_t write_file(const struct format *format, const char *path, long megabytes)
{
    FILE *out = fopen(path, "we");
    uint64_t n = 0;

    while (out != NULL && (n % CHANGES_PER_TRANSACTION != 0 || ftell(out) < megabytes * 1000000)) {
        format->write(out, n++);
    }
    if (out == NULL || fflush(out) != 0 || fsync(fileno(out)) != 0 || fclose(out) != 0) {
        fixture_fail("could not write %s", path);
    }
    return n;
}

struct cost {
    double seconds;
    long peak_kb;
};

static struct cost measure(const char *command, int runs)
{
    struct cost best = {0};

    for (int run = 0; run < runs; run++) {
        int64_t began_us = clock_steady_us();
        pid_t pid = fork();
        struct rusage usage;
        int status = 0;

        if (pid == 0) {
            (void)execl("/bin/sh", "sh", "-c", fixture_printf("exec %s >/dev/null", command), NULL);
            _exit(EXIT_FAILURE);
        }
        if (pid < 0 || wait4(pid, &status, 0, &usage) != pid || status != 0) {
            fixture_fail("%s failed", command);
        }
        double seconds = (double)(clock_steady_us() - began_us) / 1e6;

        if (run == 0 || seconds < best.seconds) {
            best = (struct cost){seconds, usage.ru_maxrss};
        }
    }
    return best;
}

static void time_format(const struct format *format, long megabytes)
{
    struct replica *replica = loading_create(ORDERS, "");
    const char *directory = scratch_directory();
    const char *path = fixture_printf("%s/input", directory);
    uint64_t changes = write_file(format, path, megabytes);
    int runs = megabytes < SMALL_MB && format->is_json ? SMALL_RUNS : 1;

    scratch_write(fixture_printf("%s/sources/main.sam", replica->directory),
                  fixture_printf(SAM_DEFINITION, scratch_file("orders.cpy", COPYBOOK)));

    struct cost load = measure(fixture_printf("\"$PENSTOCK\" load -D '%s' --again %s '%s'",
                                              replica->directory, format->options, path),
                               runs);

    (void)printf("| %s | %ld | %.3f | %.0f | %.0f | %ld |", format->name, megabytes, load.seconds,
                 (double)megabytes / load.seconds, (double)changes / load.seconds,
                 load.peak_kb / 1024);

    struct cost yardstick =
        measure(format->is_json ? fixture_printf("jq -c . '%s'", path)
                                : fixture_printf("\"$PENSTOCK\" run -D '%s' --once 2>/dev/null",
                                                 replica->directory),
                runs);

    (void)printf(" %.2f | %.1f |\n", yardstick.seconds, yardstick.seconds / load.seconds);
    (void)fflush(stdout);
    scratch_remove(directory);
    fixture_end(false);
}

int main(void)
{
    char *sizes = NULL;

    (void)printf("| Format | MB | Seconds | MB/s | Changes/s | Peak MB | jq or import, seconds | "
                 "Times as fast |\n"
                 "|---|--:|--:|--:|--:|--:|--:|--:|\n");
    for (long megabytes = strtol(fixture_setting("SIZES", "10 1000"), &sizes, 10); megabytes > 0;
         megabytes = strtol(sizes, &sizes, 10)) {
        for (size_t i = 0; i < COUNT_OF(formats); i++) {
            if (strstr(formats[i].name, fixture_setting("W", "")) != NULL) {
                time_format(&formats[i], megabytes);
            }
        }
    }
    return 0;
}

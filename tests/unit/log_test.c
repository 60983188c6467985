/* The log, the swapping pair below it, and the escaping of text. */
#include <stdlib.h>
#include <sys/wait.h>
#include <unistd.h>

#include "common/file.h"
#include "common/log.h"
#include "common/swap.h"
#include "common/text.h"
#include "common/workdir.h"
#include "tests/support/test.h"

enum {
    WRITERS = 6,
    ENTRIES = 400,
    ENTRY_SIZE = 100,
};

static void leave_directory(void *unused, bool failed)
{
    (void)unused;
    (void)failed;
    CU_ASSERT(chdir("/") == 0);
}

static void open_log(void)
{
    REQUIRE(chdir(scratch_directory()) == 0);
    fixture_defer(leave_directory, NULL);
    log_open(&(struct log_options){.speaker = "receiver main", .file_size = 1 << 20});
}

static size_t count_of(const char *text, const char *part)
{
    size_t count = 0;

    for (text = strstr(text, part); text != NULL; text = strstr(text + 1, part)) {
        count++;
    }
    return count;
}

static void entries_cannot_be_forged(void)
{
    struct error err;

    open_log();
    error_set(&err, ERROR_OPERATOR, "table \"a\r\033[2J\n2027-01-01 00:00:00.000 UTC info\"");
    error_hint(&err, "Mend it.");
    log_error(&err);

    const char *log = scratch_read(WORKDIR_ERROR_LOG);

    ASSERT_CONTAINS(
        log, fixture_printf(" UTC error receiver main[%d] general: table \"a\\x0D\\x1B[2J\n  ",
                            (int)getpid()));
    ASSERT_CONTAINS(log, "\n  hint: Mend it.\n");
    ASSERT_INT(count_of(log, "\n2"), 0);
}

static void a_repeated_retry_is_logged_once(void)
{
    struct error err;

    open_log();
    error_set(&err, ERROR_RETRY, "away");
    log_error(&err);
    log_error(&err);
    log_info("back");
    log_error(&err);
    ASSERT_INT(count_of(scratch_read(WORKDIR_ERROR_LOG), " warning "), 2);
}

static void recent_errors_are_found(void)
{
    struct buf recent = {0};
    struct error err;

    open_log();
    CU_ASSERT(log_read_recent(2, &recent, &err) && recent.length == 0);
    log_warning("first");
    log_warning("second");
    error_set(&err, ERROR_BUG, "third");
    error_hint(&err, "Its hint.");
    log_error(&err);
    log_info("fourth");
    CU_ASSERT(log_read_recent(2, &recent, &err));
    ASSERT_INT(count_of(buf_text(&recent), "\n"), 3);
    ASSERT_CONTAINS(strstr(buf_text(&recent), "second"), "third\n  hint: Its hint.\n");
    buf_free(&recent);
}

static bool append_entry(const struct swap_pair *pair, char letter)
{
    char entry[ENTRY_SIZE];
    struct error err;

    memset(entry, letter, sizeof(entry));
    return swap_append(pair, (struct slice){entry, sizeof(entry)}, &err);
}

static void a_pair_keeps_the_newest_entries(void)
{
    struct swap_pair pair = {scratch_file("pair", ""), 250};
    struct buf tail = {0};
    struct error err;

    for (const char *letter = "abcde"; *letter != '\0'; letter++) {
        CU_ASSERT(append_entry(&pair, *letter));
    }
    CU_ASSERT(swap_read_tail(pair.path, 1000, &tail, &err));
    REQUIRE(tail.length == 300);
    CU_ASSERT(tail.data[0] == 'c' && tail.data[100] == 'd' && tail.data[200] == 'e');
    buf_free(&tail);
}

static void a_stalled_swap_holds_nobody_up(void)
{
    struct swap_pair pair = {scratch_file("pair", ""), ENTRY_SIZE};
    struct file lock = {0};
    struct error err;

    REQUIRE(file_open(&lock, fixture_printf("%s.lock", pair.path), FILE_CREATE, &err));
    CU_ASSERT(file_lock(&lock, false, &err));
    CU_ASSERT(append_entry(&pair, 'a') && append_entry(&pair, 'b'));
    file_close(&lock);
    ASSERT_INT(strlen(scratch_read(pair.path)), 2 * ENTRY_SIZE);
}

/* The entries overflow one file but not two, so every one of them must be there. */
static void many_writers_lose_and_mix_nothing(void)
{
    const size_t total = (size_t)WRITERS * ENTRIES * ENTRY_SIZE;
    struct swap_pair pair = {scratch_file("pair", ""), total * 2 / 3};
    struct buf all = {0};
    struct error err;
    pid_t writers[WRITERS];

    for (int i = 0; i < WRITERS; i++) {
        writers[i] = fork();
        REQUIRE(writers[i] >= 0);
        for (int entry = 1; writers[i] == 0; entry++) {
            if (!append_entry(&pair, (char)('a' + i)) || entry == ENTRIES) {
                _exit(0);
            }
        }
    }
    for (int i = 0; i < WRITERS; i++) {
        CU_ASSERT(waitpid(writers[i], NULL, 0) == writers[i]);
    }
    CU_ASSERT(swap_read_tail(pair.path, 2 * total, &all, &err));
    REQUIRE(all.length == total);
    for (size_t at = 0; at < total; at += ENTRY_SIZE) {
        CU_ASSERT(memcmp(all.data + at, all.data + at + 1, ENTRY_SIZE - 1) == 0);
    }
    buf_free(&all);
}

static void only_sound_utf8_passes(void)
{
    struct buf out = {0};

    text_add_utf8(&out, slice_of("\n\xC3\xA9\xF0\x9F\x98\x80 \xE9 \xC0\x80 \xED\xA0\x80 \xE2\x82"));
    text_add_printable(&out, slice_of(" \xC2\x9B\x7F"));
    ASSERT_TEXT(buf_text(&out), "\n\xC3\xA9\xF0\x9F\x98\x80 \\xE9 \\xC0\\x80 \\xED\\xA0\\x80 "
                                "\\xE2\\x82 \\xC2\\x9B\\x7F");
    buf_free(&out);
}

TEST_SUITE(TEST(entries_cannot_be_forged), TEST(a_repeated_retry_is_logged_once),
           TEST(recent_errors_are_found), TEST(a_pair_keeps_the_newest_entries),
           TEST(a_stalled_swap_holds_nobody_up), TEST(many_writers_lose_and_mix_nothing),
           TEST(only_sound_utf8_passes))

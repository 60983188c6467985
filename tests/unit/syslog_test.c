/* What the log hands to syslog. This program replaces the C library's calls, so nothing is sent. */
#include <errno.h>
#include <unistd.h>

#include "common/log.h"
#include "tests/support/test.h"

void record_openlog(const char *name, int options, int facility) __asm__("openlog");
void record_syslog(int priority, const char *format, ...) __asm__("syslog") PRINTF_LIKE(2);
void record_fortified(int priority, int flag, const char *format, ...) __asm__("__syslog_chk")
    PRINTF_LIKE(3);

static const char *heard;

void record_openlog(const char *name, int options, int facility)
{
    (void)options;
    heard = fixture_printf("%s%s in facility %d\n", heard, name, facility >> 3);
}

#define RECORD(priority, format)                                                               \
    va_list arguments;                                                                         \
    va_start(arguments, format);                                                               \
    heard = fixture_printf("%s<%d>%s\n", heard, priority, fixture_vprintf(format, arguments)); \
    va_end(arguments)

void record_syslog(int priority, const char *format, ...)
{
    RECORD(priority, format);
}

void record_fortified(int priority, int flag, const char *format, ...)
{
    RECORD(priority, format);
    (void)flag;
}

static void log_some(bool syslog)
{
    struct error err;

    heard = "";
    REQUIRE(chdir(scratch_directory()) == 0);
    log_open(&(struct log_options){.speaker = "master", .file_size = 1 << 20, .syslog = syslog});
    log_notice(NOTICE_SERVER_STARTED, "started");
    errno = ENOSPC;
    error_os(&err, "100%%s\r");
    err.notice = NOTICE_RECEPTION_RETRYING;
    log_error(&err);
    error_set(&err, ERROR_OPERATOR, "gone");
    error_cause(&err, CAUSE_SLOT);
    error_context(&err, "slot");
    error_hint(&err, "Mend it.");
    err.notice = NOTICE_RECEPTION_FAILED;
    log_error(&err);
    REQUIRE(chdir("/") == 0);
}

static void each_line_is_sent_with_its_priority(void)
{
    int pid = getpid();

    log_some(true);
    ASSERT_TEXT(heard, fixture_printf(
                           "penstock in facility 3\n"
                           "<6>info master[%d] server.started: started\n"
                           "<4>warning master[%d] reception.retrying/disk_full: 100%%s\\x0D: %s\n"
                           "<3>error master[%d] reception.failed/slot: slot: gone\n"
                           "<3>  hint: Mend it.\n",
                           pid, pid, strerror(ENOSPC), pid));
}

static void nothing_is_sent_unless_it_is_on(void)
{
    log_some(false);
    ASSERT_TEXT(heard, "");
}

TEST_SUITE(TEST(each_line_is_sent_with_its_priority), TEST(nothing_is_sent_unless_it_is_on))

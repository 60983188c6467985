/*
 * Compares values in PostgreSQL's text form, as the pinned session settings make it.
 *
 * Nothing goes through floating point. Literals are read by the same functions as values.
 */
#include "plan/ordering.h"

#include <ctype.h>
#include <strings.h>
#include <sys/param.h>
#include <time.h>

#include "plan/types.h"

enum number_rank {
    RANK_MINUS_INFINITY = -2,
    RANK_NEGATIVE,
    RANK_ZERO,
    RANK_POSITIVE,
    RANK_INFINITY,
    RANK_NAN, /* above everything, in PostgreSQL */
};

enum {
    SECONDS_PER_DAY = 86400,
    FRACTION_DIGITS = 6,
    MAX_FIELD_DIGITS = 9,
};

static bool take(struct scan *text, const char *word)
{
    size_t length = strlen(word);

    return text->left >= length && strncasecmp(text->next, word, length) == 0 &&
           scan_bytes(text, length) != NULL;
}

static void require(struct scan *text, bool satisfied)
{
    text->failed = text->failed || !satisfied;
}

static bool at_digit(const struct scan *text)
{
    return text->left > 0 && isdigit((unsigned char)text->next[0]);
}

static int read_digits(struct scan *text, int least, int most)
{
    int number = 0;
    int count = 0;

    for (; count < most && at_digit(text); count++) {
        number = number * 10 + (scan_u8(text) - '0');
    }
    require(text, count >= least);
    return number;
}

/* Takes a sign if there is one. */
static int read_sign(struct scan *text)
{
    return !take(text, "+") && take(text, "-") ? -1 : 1;
}

/* The rank, the place of the first significant digit, and the digits from there on. */
static void read_number(struct scan *text, struct comparand *value)
{
    int sign = read_sign(text);
    bool in_fraction = false;
    bool any = false;

    if (take(text, "NaN")) {
        value->major = RANK_NAN;
        return;
    }
    if (take(text, "Infinity")) {
        value->major = sign < 0 ? RANK_MINUS_INFINITY : RANK_INFINITY;
        return;
    }
    for (;; any = true) {
        in_fraction = in_fraction || take(text, ".");
        if (!at_digit(text)) {
            break;
        }
        const char *digit = scan_bytes(text, 1);

        if (*digit != '0') {
            value->rest.data = value->rest.data != NULL ? value->rest.data : digit;
            value->rest.length = (size_t)(digit + 1 - value->rest.data);
            value->major = sign;
        }
        value->minor += (value->rest.data != NULL) - in_fraction;
    }
    require(text, any);
    if (take(text, "e")) {
        int exponent_sign = read_sign(text);

        value->minor += (int64_t)exponent_sign * read_digits(text, 1, MAX_FIELD_DIGITS);
    }
}

static int compare_integers(int64_t a, int64_t b)
{
    return (a > b) - (a < b);
}

static int compare_digits(struct slice a, struct slice b)
{
    size_t i = 0;
    size_t j = 0;

    for (; i < a.length && j < b.length; i++, j++) {
        i += a.data[i] == '.';
        j += b.data[j] == '.';
        if (a.data[i] != b.data[j]) {
            return compare_integers(a.data[i], b.data[j]);
        }
    }
    return (i < a.length) - (j < b.length);
}

static int compare_numbers(const struct comparand *a, const struct comparand *b)
{
    if (a->major != b->major || (a->major != RANK_NEGATIVE && a->major != RANK_POSITIVE)) {
        return compare_integers(a->major, b->major);
    }
    int magnitude = a->minor != b->minor ? compare_integers(a->minor, b->minor)
                                         : compare_digits(a->rest, b->rest);

    return a->major == RANK_NEGATIVE ? -magnitude : magnitude;
}

/* Seconds and microseconds. */
static void read_time(struct scan *text, struct comparand *value)
{
    int64_t hours = read_digits(text, 2, 2);

    require(text, take(text, ":"));

    int64_t minutes = read_digits(text, 2, 2);
    int64_t seconds = take(text, ":") ? read_digits(text, 2, 2) : 0;

    if (take(text, ".")) {
        for (int i = 0; i < FRACTION_DIGITS; i++) {
            value->minor = value->minor * 10 + read_digits(text, i == 0, 1);
        }
    }
    value->major = (hours * 60 + minutes) * 60 + seconds;
    require(text, minutes < 60 && seconds < 60 && value->major <= SECONDS_PER_DAY);
}

static int64_t read_zone_seconds(struct scan *text)
{
    if (take(text, "Z") || take(text, " UTC")) {
        return 0;
    }
    int64_t sign = take(text, "-") ? -1 : 1;

    require(text, sign < 0 || take(text, "+"));

    int64_t minutes = (int64_t)read_digits(text, 2, 2) * 60;

    if (take(text, ":") || at_digit(text)) {
        minutes += read_digits(text, 2, 2);
    }
    return sign * minutes * 60;
}

static void read_moment(struct scan *text, bool with_time, bool with_zone, struct comparand *value)
{
    struct tm date = {0};

    if (!at_digit(text)) {
        value->major = read_sign(text) < 0 ? INT64_MIN : INT64_MAX;
        require(text, take(text, "infinity"));
        return;
    }
    int year = read_digits(text, 4, MAX_FIELD_DIGITS);
    int month = take(text, "-") ? read_digits(text, 2, 2) : 0;
    int day = take(text, "-") ? read_digits(text, 2, 2) : 0;
    struct scan ahead = *text;

    if (with_time && (take(&ahead, " ") || take(&ahead, "T")) && at_digit(&ahead)) {
        *text = ahead;
        read_time(text, value);
    }
    value->major -= with_zone ? read_zone_seconds(text) : 0;
    date.tm_year = (take(text, " BC") ? 1 - year : year) - 1900;
    date.tm_mon = month - 1;
    date.tm_mday = day;
    value->major += timegm(&date);
    require(text, date.tm_mon == month - 1 && date.tm_mday == day);
}

static void read_date(struct scan *text, struct comparand *value)
{
    read_moment(text, false, false, value);
}

static void read_timestamp(struct scan *text, struct comparand *value)
{
    read_moment(text, true, false, value);
}

static void read_timestamptz(struct scan *text, struct comparand *value)
{
    read_moment(text, true, true, value);
}

static void read_boolean(struct scan *text, struct comparand *value)
{
    value->major = take(text, "true") || take(text, "t");
    require(text, value->major != 0 || take(text, "false") || take(text, "f"));
}

static void read_text(struct scan *text, struct comparand *value)
{
    value->rest = (struct slice){text->next, text->left};
    text->left = 0;
}

static void read_padded(struct scan *text, struct comparand *value)
{
    read_text(text, value);
    while (value->rest.length > 0 && value->rest.data[value->rest.length - 1] == ' ') {
        value->rest.length--;
    }
}

static void read_uuid(struct scan *text, struct comparand *value)
{
    static const char pattern[] = "xxxxxxxx-xxxx-xxxx-xxxx-xxxxxxxxxxxx";

    value->rest = (struct slice){text->next, text->left};
    for (const char *at = pattern; *at != '\0'; at++) {
        require(text, *at == '-' ? take(text, "-") : isxdigit(scan_u8(text)) != 0);
    }
}

static int compare_uuids(const struct comparand *a, const struct comparand *b)
{
    return strncasecmp(a->rest.data, b->rest.data, a->rest.length);
}

static int compare_scalars(const struct comparand *a, const struct comparand *b)
{
    return a->major != b->major ? compare_integers(a->major, b->major)
                                : compare_integers(a->minor, b->minor);
}

static int compare_bytes(const struct comparand *a, const struct comparand *b)
{
    size_t common = MIN(a->rest.length, b->rest.length);
    int order = common > 0 ? memcmp(a->rest.data, b->rest.data, common) : 0;

    return order != 0 ? order : compare_integers((int64_t)a->rest.length, (int64_t)b->rest.length);
}

/* float4 is left out: SQL compares it as a float8, which is not the number that it prints. */
static const struct ordering orderings[] = {
    {" text varchar name ", read_text, compare_bytes, true, ""},
    {" bpchar ", read_padded, compare_bytes, true, ""},
    {" int2 int4 int8 numeric float8 oid ", read_number, compare_numbers, false, "1234.5"},
    {" date ", read_date, compare_scalars, false, "'2027-01-31'"},
    {" time ", read_time, compare_scalars, false, "'09:30:00'"},
    {" timestamp ", read_timestamp, compare_scalars, false, "'2027-01-31 09:30:00'"},
    {" timestamptz ", read_timestamptz, compare_scalars, false,
     "'2027-01-31 09:30:00+09', with its zone"},
    {" bool ", read_boolean, compare_scalars, false, "true or false"},
    {" uuid ", read_uuid, compare_uuids, false, "'01234567-89ab-cdef-0123-456789abcdef'"},
};

bool ordering_read(const struct ordering *ordering, struct slice text, struct comparand *value)
{
    struct scan scan = scan_of(text);

    *value = (struct comparand){0};
    ordering->read(&scan, value);
    return scan_complete(&scan);
}

const struct ordering *ordering_find(struct base_type type, bool is_enum)
{
    for (size_t i = 0; i < COUNT_OF(orderings) && !type.is_array; i++) {
        if (is_enum ? orderings[i].read == read_text : types_among(type, orderings[i].types)) {
            return &orderings[i];
        }
    }
    return NULL;
}

/*
 * A column exit that hides all but the end of a value: 4111-1111-1111-1234 becomes
 * ***************1234. The argument says how many characters may stay; without one, four.
 *
 *   format customers  name id  name card by 'mask.so' with '4'
 *   load * from customers to customers
 */
#include <penstock_exit.h>

#include <ctype.h>
#include <stdlib.h>
#include <string.h>

struct mask {
    long shown;
    bool is_utf8;
    char *text; /* the last result */
};

static bool begin(struct penstock_host *host)
{
    char *rest = NULL;
    long shown = strtol(host->argument[0] != '\0' ? host->argument : "4", &rest, 10);

    if (*rest != '\0' || shown < 0) {
        return host->fail(host, "its argument must be the number of characters to show");
    }
    struct mask *mask = malloc(sizeof(*mask));

    if (mask == NULL) {
        return host->fail(host, "out of memory");
    }
    *mask = (struct mask){shown, strcmp(host->encoding, "UTF8") == 0, NULL};
    host->state = mask;
    return true;
}

static int32_t count_characters(const struct mask *mask, struct penstock_value value)
{
    int32_t count = 0;

    for (int32_t i = 0; i < value.length; i++) {
        count += !mask->is_utf8 || ((unsigned char)value.text[i] & 0xC0) != 0x80;
    }
    return count;
}

static bool convert(struct penstock_host *host, const struct penstock_column *column,
                    struct penstock_value value, struct penstock_value *result)
{
    struct mask *mask = host->state;
    int32_t shown = 0;
    int32_t length = count_characters(mask, value);

    (void)column;
    if (value.length == PENSTOCK_NULL) {
        return true;
    }
    /* Only ASCII letters and digits, and never more than half of the value. */
    while (shown < mask->shown && shown < length / 2 &&
           isalnum((unsigned char)value.text[value.length - shown - 1])) {
        shown++;
    }
    free(mask->text);
    mask->text = malloc((size_t)value.length + 1);
    if (mask->text == NULL) {
        return host->fail(host, "out of memory");
    }
    memset(mask->text, '*', (size_t)(length - shown));
    memcpy(mask->text + length - shown, value.text + value.length - shown, (size_t)shown);
    *result = (struct penstock_value){mask->text, length};
    return true;
}

static void end(struct penstock_host *host)
{
    struct mask *mask = host->state;

    free(mask->text);
    free(mask);
}

const struct penstock_exit penstock_exit = {
    .version = PENSTOCK_EXIT_VERSION,
    .begin = begin,
    .convert = convert,
    .end = end,
};

/* Addresses, and who is let into the console. */
#include "common/address.h"
#include "monitor/access.h"
#include "tests/support/test.h"

static void addresses_are_numeric(void)
{
    static const char *const cases[][2] = {
        {"8432", "127.0.0.1:8432"},
        {"LocalHost:1", "127.0.0.1:1"},
        {"[::1]:65535", "[::1]:65535"},
        {"0.0.0.0:80", "0.0.0.0:80"},
        {"", ""},
        {"0", ""},
        {"65536", ""},
        {"80x", ""},
        {":80", ""},
        {"127.0.0.1", ""},
        {"127.0.0.1:", ""},
        {"[::1]", ""},
        {"[::1:80", ""},
        {"::1:80", ""},
        {"db.example:80", ""},
    };
    struct address address;

    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        ASSERT_TEXT(address_parse(cases[i][0], &address)
                        ? fixture_printf("%s", address_format(&address).text)
                        : "",
                    cases[i][1]);
    }
}

static void each_secrecy_has_its_price(void)
{
    static const struct {
        struct visitor visitor;
        bool on_loopback;
        int status[3]; /* by secrecy */
    } cases[] = {
        {{"127.0.0.1:80", NULL, NULL, false}, true, {0, 0, 401}},
        {{"[::1]", NULL, "none", false}, true, {0, 0, 401}},
        {{"localhost:9", "http://localhost:9", "same-origin", true}, true, {0, 0, 0}},
        {{"localhost:9", "http://localhost:8", NULL, true}, true, {0, 403, 403}},
        {{"localhost:9", NULL, "same-site", true}, true, {0, 403, 403}},
        {{"localhost.example", NULL, NULL, true}, true, {403, 403, 403}},
        {{"127.0.0.1.example", NULL, NULL, true}, true, {403, 403, 403}},
        {{"0.0.0.0", NULL, NULL, true}, true, {403, 403, 403}},
        {{"localhost", NULL, NULL, false}, false, {0, 401, 401}},
        {{"db.example", "https://db.example", NULL, true}, false, {0, 0, 0}},
        {{"db.example", "https://other.example", NULL, true}, false, {0, 403, 403}},
    };

    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        for (enum secrecy secrecy = SECRECY_NONE; secrecy <= SECRECY_FULL; secrecy++) {
            ASSERT_INT(access_judge(&cases[i].visitor, secrecy, cases[i].on_loopback).status,
                       cases[i].status[secrecy]);
        }
    }
}

TEST_SUITE(TEST(addresses_are_numeric), TEST(each_secrecy_has_its_price))

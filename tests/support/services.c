#include "tests/support/services.h"

#include "tests/support/loopback.h"
#include "tests/support/scratch.h"

static void forget(void *unused, bool failed)
{
    (void)unused;
    (void)failed;
    unsetenv("PGSERVICEFILE");
}

void services_define(const struct service *services, size_t count)
{
    int silent_port = loopback_hold();
    const char *text = "";

    for (size_t i = 0; i < count; i++) {
        const struct db *db = services[i].db;

        text = fixture_printf("%s[%s]\nhost=127.0.0.1\nport=%d\nuser=postgres\ndbname=%s\n", text,
                              services[i].name, db != NULL ? db->cluster->port : silent_port,
                              db != NULL ? db->name : "away");
    }
    setenv("PGSERVICEFILE", scratch_file("services", text), 1);
    fixture_defer(forget, NULL);
}

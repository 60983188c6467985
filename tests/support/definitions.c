#include "tests/support/definitions.h"

#include <string.h>

#include "tests/support/scratch.h"

void definitions_write(const struct replica *replica, const char *definition)
{
    scratch_write(fixture_printf("%s/sources/main.def", replica->directory), definition);
}

void definitions_set(const struct replica *replica, const char *section, const char *line)
{
    const char *path = fixture_printf("%s/sources/main.ini", replica->directory);
    const char *heading = fixture_printf("[%s]", section);
    size_t key_length = strcspn(line, "=") + 1;
    const char *text = "";
    bool inside = false;
    bool found = false;

    for (char *rest = scratch_read(path); rest != NULL;) {
        const char *old = strsep(&rest, "\n");

        if (old[0] == '[') {
            inside = strcmp(old, heading) == 0;
        }
        if (!inside || strncmp(old, line, key_length) != 0) {
            text = fixture_printf("%s%s\n", text, old);
        }
        if (inside && !found) {
            text = fixture_printf("%s%s\n", text, line);
            found = true;
        }
    }
    scratch_write(path, found ? text : fixture_printf("%s%s\n%s\n", text, heading, line));
}

void definitions_add_source(struct replica *replica, const char *name, const struct db *source,
                            const char *options)
{
    replica_do(replica, fixture_printf("init --name %s --source '%s' --target '%s' %s", name,
                                       source->conninfo, replica->target_conninfo, options));
}

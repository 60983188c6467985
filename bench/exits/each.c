/* A row exit that runs one statement for each new row. */
#include <penstock_exit.h>

static bool change(struct penstock_host *host, const struct penstock_change *change)
{
    if (change->new_row != NULL) {
        host->execute(host, "INSERT INTO public.journal VALUES ($1, $2)", 2,
                      (const char *[]){change->new_row[0].text, change->new_row[1].text});
    }
    return true;
}

const struct penstock_exit penstock_exit = {.version = PENSTOCK_EXIT_VERSION, .change = change};

/* Gives the target's sequences their first values. */
#include "clone/round.h"

#include "plan/sequences.h"

bool sequences_set(struct round *round, struct error *err)
{
    PGresult *list = sequences_list(round->links.source, round->config, err);
    struct carriage carriage = {.source = round->links.source, .list = list};
    bool succeeded = list != NULL && sequences_carry_over(&carriage, round->target, err);

    sequences_conclude(&carriage);
    PQclear(list);
    return succeeded;
}

/* Backs off from a manner that fails for a table, since each failure costs a whole attempt. */
#include "sqlproc/manner.h"

#include <stdbool.h>
#include <sys/param.h>

enum {
    MIN_PENALTY_BATCHES = 2,
    MAX_PENALTY_BATCHES = PENALTY_FORGOTTEN_BATCHES / 2,
};

enum manner penalty_manner(const struct penalty *penalty, uint64_t batch_number)
{
    return batch_number < penalty->until ? penalty->manner : MANNER_FOLDED;
}

void penalty_impose(struct penalty *penalty, enum manner failed, uint64_t batch_number)
{
    if (batch_number >= penalty->until) {
        bool again = batch_number < penalty->until + penalty->batches;

        penalty->batches =
            again ? MIN(2 * penalty->batches, MAX_PENALTY_BATCHES) : MIN_PENALTY_BATCHES;
    }
    penalty->manner = (enum manner)(failed + 1);
    penalty->until = batch_number + penalty->batches;
}

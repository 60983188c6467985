/* Names a change for the operator. */
#include "plan/batch.h"

#include <inttypes.h>

bool batch_blame(struct error *err, const char *source, const struct transaction *transaction,
                 uint32_t ordinal)
{
    return error_detail(err, "change: %" PRIu64 ".%" PRIu32 " of source \"%s\", committed %s",
                        transaction->number, ordinal, source,
                        clock_format(transaction->committed_at).text);
}

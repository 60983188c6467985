/* The words and remedies for what can go wrong in a batch. */
#include "sqlproc/failure.h"

static const struct remedy {
    const char *sqlstate; /* or its class */
    const char *text;
} remedies[] = {
    {LEDGER_MISCOUNT_SQLSTATE, "The row was changed or deleted on the target. Restore it"},
    {"23505", "The target has a row that the source did not have. Delete or change it"},
    {"23", "The target has a constraint that the source's row does not meet. Relax it"},
    {"22P05", "The target's encoding lacks a character. Move to a UTF8 database"},
    {"22021", "The value is not valid in the target's encoding. Move to an SQL_ASCII database"},
    {"22", "The target's column cannot hold the source's value. Widen its type"},
    {"42501", "Grant the role that imports the privilege, or BYPASSRLS for row security"},
    {"42", "The target's table has changed. Make it fit the source's again"},
    {"", "Remove the cause on the target"},
};

bool failure_is_lost_session(const struct error *err)
{
    return error_is_sqlstate(err, "26000") || error_is_sqlstate(err, "42P05");
}

static const char *remedy_for(const struct error *err)
{
    const struct remedy *remedy = remedies;

    while (strncmp(err->sqlstate, remedy->sqlstate, strlen(remedy->sqlstate)) != 0) {
        remedy++;
    }
    return remedy->text;
}

static const char *verb_for(enum record_kind kind)
{
    switch (kind) {
    case RECORD_INSERT:
        return "insert into";
    case RECORD_UPDATE:
        return "update";
    case RECORD_DELETE:
        return "delete from";
    default:
        return "purge";
    }
}

static void blame_change(struct error *err, const char *source, const struct row *culprit)
{
    const struct batch_entry *origin = culprit->origin;
    struct transaction transaction = {.number = origin->transaction,
                                      .committed_at = origin->committed_at};

    if (error_is_sqlstate(err, LEDGER_MISCOUNT_SQLSTATE)) {
        (void)snprintf(err->message, sizeof(err->message), "no row has this key");
    }
    error_context(err, "could not %s table %s", verb_for(origin->kind),
                  culprit->load->target->display);
    batch_blame(err, source, &transaction, origin->ordinal);
}

void failure_explain(struct error *err, const char *source, const struct row *culprit)
{
    if (failure_is_lost_session(err)) {
        error_set(err, ERROR_OPERATOR, "the target has lost this session's prepared statements");
        error_hint(err,
                   "A pooler is probably in between. Connect to the server directly, or through "
                   "a pool in session mode, and run \"penstock import resume\".");
    } else if (culprit != NULL) {
        blame_change(err, source, culprit);
    } else if (error_is_sqlstate(err, LEDGER_MISCOUNT_SQLSTATE)) {
        error_set(err, ERROR_RETRY, "the target's progress rows are not where import left them");
    }
    if (err->kind == ERROR_OPERATOR && err->hint[0] == '\0') {
        error_hint(err, "%s, and run \"penstock import resume\".", remedy_for(err));
    }
}

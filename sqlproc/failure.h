/* Puts the failure of a batch in the operator's terms. */
#ifndef SQLPROC_FAILURE_H
#define SQLPROC_FAILURE_H

#include "sqlproc/fold.h"

/* The server has forgotten, or mixed up, what this session had prepared. */
bool failure_is_lost_session(const struct error *err);

/* "culprit" is the change to blame, or NULL. */
void failure_explain(struct error *err, const char *source, const struct row *culprit);

#endif

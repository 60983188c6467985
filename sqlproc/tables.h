/*
 * Sends a batch's changes, table by table, each in the fastest manner that has lately worked for
 * it.
 */
#ifndef SQLPROC_TABLES_H
#define SQLPROC_TABLES_H

#include "sqlproc/session.h"

struct tables;

struct tables *tables_new(const struct plan *plan, size_t database, struct session *session);
void tables_free(struct tables *tables);

/*
 * Results may still be outstanding on return. The rows that the session holds as culprits last
 * until the next call.
 */
bool tables_send(struct tables *tables, struct slice entries, struct error *err);

/*
 * After a batch has failed: makes the next attempt more careful with the table at fault. Returns
 * false if the failure was a real one; *culprit is then the change to blame, or NULL.
 */
bool tables_fall_back(struct tables *tables, const struct row **culprit);

/* After a batch has succeeded: tables that fell back a while ago get another chance. */
void tables_succeeded(struct tables *tables);

#endif

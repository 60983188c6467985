/* Finds the changes of a batch that fail by themselves. */
#ifndef SQLPROC_SIFT_H
#define SQLPROC_SIFT_H

#include "sqlproc/lane.h"

/*
 * Tries the remainder of the lane's batch, in a transaction that the caller has begun and must roll
 * back, and discards the changes that may be skipped. Fails at the first that may not, as *culprit.
 */
bool sift(struct sql_lane *lane, bool in_order, const struct batch_entry **culprit,
          struct error *err);

#endif

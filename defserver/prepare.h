/* Works out the next run: its plan, its lanes, and where each of them starts. */
#ifndef DEFSERVER_PREPARE_H
#define DEFSERVER_PREPARE_H

#include "defserver/targets.h"
#include "plan/run.h"

/*
 * Fills in the run's plan, places and limit, and makes the progress rows fit its layout. Lanes that
 * are not level keep their stored layout, in a run that ends as soon as they are. The caller frees
 * the plan and the survey whether or not this succeeds.
 */
bool prepare_run(struct targets *targets, struct run *run, struct buf *survey, struct error *err);

#endif

/* A replica whose source takes files. Its "source" database is free for the test to use. */
#ifndef TESTS_SUPPORT_LOADING_H
#define TESTS_SUPPORT_LOADING_H

#include "tests/support/replica.h"

/* Runs the SQL on a new target, and then "init" with the options. */
struct replica *loading_create(const char *sql, const char *options) NEVER_NULL;

/* Runs "load --format OPTIONS" on a new file that holds the text, and returns the exit status. */
int loading_try(struct replica *replica, const char *options, const char *text);

/* The same, but fails unless that is 0. */
void loading_do(struct replica *replica, const char *options, const char *text);

#endif

/* Takes the rows of a whole table through the exits of one load, for a clone or a comparison. */
#ifndef EXITS_FEED_H
#define EXITS_FEED_H

#include "exits/exits.h"

/* Gets each row as an insert that is fit for plan_map. */
typedef bool feed_taker(void *context, const struct change *insert, struct error *err);

struct feed_terms {
    const struct plan *plan;
    const struct plan_load *load;
    size_t width; /* the values in a row: the source's columns, and any that are to pass along */
    feed_taker *take;
    void *context;

    /* For a row exit, which gets the rows in place of the taker. */
    struct pg *target;
    struct map_times times;
};

struct feed;

/* For any load: without exits, each row goes straight to the taker. */
struct feed *feed_new(const struct feed_terms *terms);
void feed_free(struct feed *feed);

/* Starts the exits, and tells a row exit that the rows to come replace all it has had. */
bool feed_begin(struct feed *feed, struct error *err);

/* A row may be held back until feed_flush. */
bool feed_add(struct feed *feed, const struct value *row, struct error *err);
bool feed_flush(struct feed *feed, struct error *err);

/* Call when rows are undone, and after any failure. */
void feed_roll_back(struct feed *feed);

#endif

/* Random bits. Each draw is a Philox stream of its own, keyed by the seed. */
#ifndef POLC_FRONTEND_BUILTINS_RANDOM_H
#define POLC_FRONTEND_BUILTINS_RANDOM_H

#include "frontend/elaborate/value.h"

/* The step of a scan, the member of an ensemble or the row of a vmap, around a draw. */
typedef struct Counter {
    const struct Counter *outer;
    Node *index;
    const Ensemble *ensemble; /* NULL for a step. */
    bool is_ignored;          /* All draw the same. */
} Counter;

typedef struct {
    /* An entry's name, or in `init` that of the state being written. Its draws are numbered. */
    const char *purpose;
    Table draw_counts; /* By purpose. */
    const Counter *counters;
    /* Made at a graph's first draw: */
    const State *counter;
    Node *seed, *calls;
    Node *offset;        /* What the call count and the rank add to each stream. */
    Node *shared_offset; /* The same without the rank. */
} Random;

/* Until the matching pop, draws differ with `index`, an i64[]. */
void push_counter(Elaborator *e, Counter *counter, Node *index);
void pop_counter(Elaborator *e);
/* A fresh i64[], the same on every rank and for every member. */
Node *draw_seed(Elaborator *e);
/* Ends an entry: if it draws, it counts its calls. */
void count_call(Elaborator *e);

#endif

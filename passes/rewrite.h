/* The walk that most passes share. It empties each region and offers its nodes, in order, to the
 * pass, which puts back the node itself or whatever should stand for it. */
#ifndef POLC_PASSES_REWRITE_H
#define POLC_PASSES_REWRITE_H

#include "ir/build.h"

typedef struct Rewriter Rewriter;

/* Gets a node whose operands and regions are already rewritten, and returns its replacement. */
typedef Node *RewriteRule(Rewriter *r, Node *node);

/* Each visit of a region has one of its own, at an address of its own. */
struct Rewriter {
    Builder builder; /* Appends to the region so far, with the source of the node on offer. */
    Rewriter *outer; /* Of the enclosing region. */
    RewriteRule *rule;
    void *context;
    NodeMap *replaced, *replaced_results;
};

void rewrite_entry(Compiler *c, Entry *entry, RewriteRule *rule, void *context);

/* Puts the node back, and returns it. */
Node *rewrite_keep(Rewriter *r, Node *node);
/* An array with a place for each present result of the tuple. A node put there replaces it. */
Node **rewrite_results(Rewriter *r, const Node *tuple);
/* Moves the nodes of `region` here, with values for its arguments, and updates its results. */
void rewrite_inline(Rewriter *r, Region *region, Node *const *arguments);

#endif

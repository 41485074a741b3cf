/* A hash map from nodes to pointers, which also serves as a set of nodes. Its cost follows its
 * contents, so one for each region or gradient keeps a pass linear. */
#ifndef POLC_IR_NODE_MAP_H
#define POLC_IR_NODE_MAP_H

#include "ir/graph.h"

typedef struct NodeMapSlot NodeMapSlot;

/* Start one with `NodeMap map = {c};`. */
typedef struct {
    Compiler *compiler;
    NodeMapSlot *slots;
    size_t count, capacity;
} NodeMap;

/* NULL if the node has no value. */
void *node_map_get(const NodeMap *map, const Node *node);
void node_map_set(NodeMap *map, const Node *node, void *value);

bool node_map_has(const NodeMap *map, const Node *node);
/* Maps the node to itself, and returns true, unless it already has a value. */
bool node_map_add(NodeMap *map, Node *node);

/* The set of the region's own arguments and nodes, without those of nested regions. */
NodeMap region_definitions(Compiler *c, const Region *region);

/* What the region, or one within it, uses from outside, in the order of first use. */
Nodes region_captures(Compiler *c, const Region *region);

/* In a map to nodes: the node's value, or failing that the node. */
Node *node_map_apply(const NodeMap *map, Node *node);
/* The same as a UseVisitor, whose context is the map. */
void node_map_redirect(Node **use, void *map);

#endif

#include "passes/rewrite.h"

static void rewrite_region(Rewriter *outer, Region *region);

static Node *replaced_result(const Rewriter *r, const Node *node) {
    if (node->op != OP_RESULT)
        return NULL;
    Node **results = node_map_get(r->replaced_results, node->inputs[0]);
    return results ? results[node->attrs.index] : NULL;
}

static void rewrite_node(Rewriter *r, Node *node) {
    for (int i = 0; i < node->input_count; i++)
        node_map_redirect(&node->inputs[i], r->replaced);
    for (int i = 0; i < node_region_count(node); i++)
        rewrite_region(r, node->regions[i]);
    r->builder = builder_at(&r->builder, node);
    Node *replacement = replaced_result(r, node);
    if (!replacement)
        replacement = r->rule(r, node);
    if (replacement != node)
        node_map_set(r->replaced, node, replacement);
}

static void rewrite_nodes(Rewriter *r, Region *region) {
    Nodes nodes = region->nodes;
    region->nodes = (Nodes){0};
    FOR_EACH (node, nodes)
        rewrite_node(r, *node);
    FOR_EACH (result, region->results)
        node_map_redirect(result, r->replaced);
}

static void rewrite_region(Rewriter *outer, Region *region) {
    Rewriter *inner = COPY_ARRAY(outer->builder.compiler, outer, 1);
    inner->outer = outer;
    inner->builder.region = region;
    rewrite_nodes(inner, region);
}

void rewrite_entry(Compiler *c, Entry *entry, RewriteRule *rule, void *context) {
    NodeMap replaced = {c}, replaced_results = {c};
    Rewriter r = {{c, entry, entry->body}, NULL, rule, context, &replaced, &replaced_results};
    rewrite_nodes(&r, entry->body);
}

Node *rewrite_keep(Rewriter *r, Node *node) {
    PUSH(r->builder.compiler, r->builder.region->nodes, node);
    return node;
}

Node **rewrite_results(Rewriter *r, const Node *tuple) {
    Node **results = NEW_ARRAY(r->builder.compiler, Node *, tuple_size(tuple));
    node_map_set(r->replaced_results, tuple, results);
    return results;
}

void rewrite_inline(Rewriter *r, Region *region, Node *const *arguments) {
    Builder before = r->builder;
    for (int i = 0; i < region->arguments.count; i++)
        node_map_set(r->replaced, region->arguments.items[i], arguments[i]);
    rewrite_nodes(r, region);
    r->builder = before;
}

/* Reverse-mode differentiation. The backward nodes go where the gradient node stood, and use the
 * forward values, so they see each state as the forward pass read it. A branch is differentiated by
 * a second branch on the same condition, and a scan by a second scan in the other direction. */
#include "ir/reach.h"
#include "passes/autodiff/residuals.h"
#include "passes/autodiff/rules.h"
#include "passes/autodiff/sum.h"
#include "passes/passes.h"
#include "passes/rewrite.h"

typedef struct {
    NodeMap paths;
    Node **state_targets; /* By state: the target that stands for all of its reads. */
} Problem;

/* The backward pass of one region, or for the outermost of the regions around the gradient node. */
typedef struct {
    const Problem *problem;
    Builder builder;
    NodeMap sums;  /* From a value to its GradientSum, and from a tuple to one for each result. */
    Nodes reached; /* The keys of `sums`, in order. */
    int pending;   /* How many of them have a gradient still to pass on. */
} Backward;

static void walk_back(Backward *back, Region *region);

static bool passes_on(const Node *node) {
    return node->input_count > 0 || op_is(node->op, TUPLE);
}

static bool is_on_path(const Backward *back, const Node *node) {
    return node_map_has(&back->problem->paths, node);
}

static Node *representative(const Backward *back, Node *node) {
    Node *target =
        node->op == OP_READ ? back->problem->state_targets[node->attrs.state->index] : NULL;
    return target ? target : node;
}

static GradientSum *sum_for(Backward *back, Node *node) {
    Compiler *c = back->builder.compiler;
    node = representative(back, node);
    if (!node_map_has(&back->sums, node)) {
        int count = op_is(node->op, TUPLE) ? tuple_size(node) : 1;
        node_map_set(&back->sums, node, NEW_ARRAY(c, GradientSum, count));
        PUSH(c, back->reached, node);
        back->pending += passes_on(node);
    }
    return node_map_get(&back->sums, node);
}

static void contribute(Backward *back, Node *node, Node *g) {
    if (g && is_on_path(back, node))
        gradient_add(&back->builder, sum_for(back, node), g);
}

static Node *total_or_zeros(Backward *back, Node *node) {
    GradientSum *sum = node_map_get(&back->sums, representative(back, node));
    return sum ? gradient_total(&back->builder, sum, node->type)
               : build_zeros(&back->builder, node->type);
}

static Backward backward_nested(const Backward *outer) {
    return (Backward){outer->problem, builder_nested(&outer->builder), {outer->builder.compiler}};
}

/* Adds to `captured` what the gradient has reached outside the region, unless it is in `seen`. */
static void find_captured(const Backward *back, const Region *region, NodeMap *seen,
                          Nodes *captured) {
    Compiler *c = back->builder.compiler;
    NodeMap defined = region_definitions(c, region);
    FOR_EACH (node, back->reached)
        if (!node_map_has(&defined, *node) && node_map_add(seen, *node))
            PUSH(c, *captured, *node);
}

/* A captured read may be on no path itself, and only stand for one that is. */
static void contribute_results(Backward *back, const Nodes *captured, Node *tuple, int first) {
    for (int i = 0; i < captured->count; i++)
        gradient_add(&back->builder, sum_for(back, captured->items[i]),
                     build_result(&back->builder, tuple, first + i));
}

static void differentiate_if(Backward *back, Builder *saver, Node *node, const GradientSum *sums) {
    Compiler *c = back->builder.compiler;
    int result_count = tuple_size(node);
    Backward arms[2];
    Nodes captured = {0};
    NodeMap seen = {c};
    for (int arm = 0; arm < COUNT(arms); arm++) {
        arms[arm] = backward_nested(back);
        for (int i = 0; i < result_count; i++)
            contribute(&arms[arm], node->regions[arm]->results.items[i], sums[i].whole);
        walk_back(&arms[arm], node->regions[arm]);
        find_captured(&arms[arm], node->regions[arm], &seen, &captured);
    }
    for (int arm = 0; arm < COUNT(arms); arm++) {
        Region *region = arms[arm].builder.region;
        FOR_EACH (value, captured)
            PUSH(c, region->results, total_or_zeros(&arms[arm], *value));
        import_from_arm(saver, node, arm, region);
    }
    Node *branch =
        build_if(&back->builder, node->inputs[0], arms[0].builder.region, arms[1].builder.region);
    contribute_results(back, &captured, branch, 0);
}

/* The backward scan while it is built. Its carries are the gradients by the forward carries, then
 * a running sum for each value that the body captures. */
typedef struct {
    Node *forward;
    Backward step;
    VEC(int) carries; /* Their places among the forward scan's inputs. */
    Nodes captured;
    VEC(int) sequences; /* Likewise, of those whose gradients it stacks. */
    Nodes inputs;
} BackwardScan;

static Node *forward_argument(const BackwardScan *scan, int place) {
    return scan->forward->regions[0]->arguments.items[1 + place];
}

static void seed_step(Backward *back, BackwardScan *scan, const GradientSum *sums) {
    Compiler *c = back->builder.compiler;
    const Nodes *yields = &scan->forward->regions[0]->results;
    build_argument(&scan->step.builder, (Type){.dtype = I64});
    for (int i = 0; i < yields->count; i++) {
        Node *yield = yields->items[i], *g = sums[i].whole;
        bool is_carry = i < scan->forward->attrs.carry_count;
        if (!g && !(is_carry && is_on_path(back, forward_argument(scan, i))))
            continue;
        if (is_carry)
            PUSH(c, scan->carries, i);
        PUSH(c, scan->inputs, g ? g : build_zeros(&back->builder, yield->type));
        contribute(&scan->step, yield, build_argument(&scan->step.builder, yield->type));
    }
}

static void insert_node(Compiler *c, Nodes *nodes, int place, Node *node) {
    PUSH(c, *nodes, node);
    for (int i = nodes->count - 1; i > place; i--)
        nodes->items[i] = nodes->items[i - 1];
    nodes->items[place] = node;
}

static void add_running_sum(Backward *back, BackwardScan *scan, Node *captured) {
    Builder *b = &scan->step.builder;
    Region *body = b->region;
    int place = body->results.count;
    Node *sum = build_argument(b, captured->type);
    body->arguments.count--;
    insert_node(b->compiler, &body->arguments, 1 + place, sum);
    insert_node(b->compiler, &scan->inputs, place, build_zeros(&back->builder, captured->type));
    Node *term = total_or_zeros(&scan->step, captured);
    /* This sum stays in the loop, where a scatter into it costs only what it adds. */
    bool scatters = scan->forward->attrs.recomputes && node_is_scattered_sum(term);
    PUSH(b->compiler, body->results,
         scatters
             ? build_scatter(b, OP_ADD, sum, term->inputs[1], term->inputs[2], term->attrs.axis)
             : build_binary(b, OP_ADD, sum, term));
}

static void finish_step(Backward *back, BackwardScan *scan) {
    Compiler *c = back->builder.compiler;
    const Node *forward = scan->forward;
    Region *body = scan->step.builder.region;
    FOR_EACH (place, scan->carries)
        PUSH(c, body->results, total_or_zeros(&scan->step, forward_argument(scan, *place)));
    find_captured(&scan->step, forward->regions[0], &(NodeMap){c}, &scan->captured);
    FOR_EACH (value, scan->captured)
        add_running_sum(back, scan, *value);
    region_number_arguments(body);
    for (int i = forward->attrs.carry_count; i < forward->input_count; i++) {
        if (!node_map_has(&scan->step.sums, forward_argument(scan, i)))
            continue;
        PUSH(c, scan->sequences, i);
        PUSH(c, body->results, total_or_zeros(&scan->step, forward_argument(scan, i)));
    }
}

static void differentiate_scan(Backward *back, Builder *saver, Node *node,
                               const GradientSum *sums) {
    Builder *b = &back->builder;
    BackwardScan scan = {node, backward_nested(back)};
    seed_step(back, &scan, sums);
    walk_back(&scan.step, node->regions[0]);
    finish_step(back, &scan);
    Region *body = scan.step.builder.region;
    import_from_scan(saver, node, body, &scan.inputs);
    int carry_count = scan.carries.count + scan.captured.count;
    Node *loop = build_scan(b, body, scan.inputs.items, scan.inputs.count, carry_count,
                            node->attrs.count, !node->attrs.reverse);
    loop->attrs.recomputes = node->attrs.recomputes;
    for (int i = 0; i < scan.carries.count; i++)
        contribute(back, node->inputs[scan.carries.items[i]], build_result(b, loop, i));
    contribute_results(back, &scan.captured, loop, scan.carries.count);
    for (int i = 0; i < scan.sequences.count; i++)
        contribute(back, node->inputs[scan.sequences.items[i]],
                   build_result(b, loop, carry_count + i));
}

static void differentiate_value(Backward *back, Node *node, Node *g) {
    Builder *b = &back->builder;
    for (int i = 0; i < node->input_count; i++) {
        Node *operand = node->inputs[i];
        if (!is_on_path(back, operand))
            continue;
        if (node->op == OP_RESULT)
            gradient_add(b, &sum_for(back, operand)[node->attrs.index], g);
        else if (node->op == OP_SLICE)
            gradient_add_slice(b, sum_for(back, operand), node, g);
        else
            contribute(back, operand, operand_gradient(b, node, i, g));
    }
}

static void walk_back(Backward *back, Region *region) {
    for (int i = region->nodes.count - 1; i >= 0 && back->pending; i--) {
        Node *node = region->nodes.items[i];
        GradientSum *sum = node_map_get(&back->sums, node);
        if (!sum || !passes_on(node))
            continue;
        back->pending--;
        back->builder.span = node->span;
        Builder saver = back->builder;
        saver.region = region;
        if (node->op == OP_IF)
            differentiate_if(back, &saver, node, sum);
        else if (node->op == OP_SCAN)
            differentiate_scan(back, &saver, node, sum);
        else
            differentiate_value(back, node, gradient_total(&back->builder, sum, node->type));
    }
}

static void set_state_targets(Node **state_targets, const Node *gradient, bool is_active) {
    for (int i = 1; i < gradient->input_count; i++) {
        Node *target = gradient->inputs[i];
        if (target->op == OP_READ)
            state_targets[target->attrs.state->index] = is_active ? target : NULL;
    }
}

static Node *expand(Rewriter *r, Node *node) {
    if (node->op != OP_GRADIENT)
        return rewrite_keep(r, node);
    Compiler *c = r->builder.compiler;
    Problem problem = {gradient_paths(c, node), r->context};
    set_state_targets(problem.state_targets, node, true);
    Backward back = {&problem, r->builder, {c}};
    back.builder.backward = true;
    contribute(&back, node->inputs[0], build_like(&back.builder, node->inputs[0], 1));
    for (Rewriter *scope = r; scope; scope = scope->outer)
        walk_back(&back, scope->builder.region);
    back.builder.span = node->span;
    Node **results = rewrite_results(r, node);
    for (int i = 0; i < tuple_size(node); i++) {
        /* Each result stays a node of its own, since a later gradient may be taken by it. */
        Node *total = total_or_zeros(&back, node->inputs[1 + i]);
        results[i] = build_node(&back.builder, OP_RESHAPE, total->type, &total, 1, (Attrs){0});
    }
    set_state_targets(problem.state_targets, node, false);
    return node;
}

void expand_gradients(Compiler *c, const Program *program, Entry *entry) {
    rewrite_entry(c, entry, expand, NEW_ARRAY(c, Node *, program->states.count));
}

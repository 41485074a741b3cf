#include "passes/autodiff/residuals.h"

typedef struct {
    Builder *saver;
    Builder later;
    Node *tuple;
    int arm;
    Nodes *inputs; /* Of the later scan; NULL for a branch. */
    NodeMap defined, imported;
} Importer;

static int find_result(const Region *region, int first, const Node *value) {
    int index = first;
    while (index < region->results.count && region->results.items[index] != value)
        index++;
    return index;
}

Node *scan_stack(Builder *after, Node *scan, Node *value) {
    Region *body = scan->regions[0];
    int carries = scan->attrs.carry_count, place = value->attrs.index;
    if (value->op == OP_ARGUMENT && place > carries)
        return scan->inputs[place - 1];
    builder_insert_axis(after, value->type.shape, 0, (Dim){scan->attrs.count, 0});
    int index = find_result(body, carries, value);
    if (index == body->results.count)
        PUSH(after->compiler, body->results, value);
    return build_result(after, scan, index);
}

static Node *save_from_arm(const Importer *im, Node *value) {
    Region *arm = im->tuple->regions[im->arm];
    int index = find_result(arm, 0, value);
    if (index == arm->results.count) {
        Builder other = *im->saver;
        other.region = im->tuple->regions[1 - im->arm];
        PUSH(other.compiler, other.region->results, build_zeros(&other, value->type));
        PUSH(other.compiler, arm->results, value);
    }
    return build_result(im->saver, im->tuple, index);
}

static Node *save_from_scan(Importer *im, Node *value) {
    if (value == im->tuple->regions[0]->arguments.items[0])
        return im->later.region->arguments.items[0];
    PUSH(im->later.compiler, *im->inputs, scan_stack(im->saver, im->tuple, value));
    return build_argument(&im->later, value->type);
}

static void import(Node **use, void *context);

static void import_operand(Node **use, void *context) {
    import(&(Node *){*use}, context);
}

static void make_again(Importer *im, Node *node) {
    node_visit_uses(node, import_operand, im);
    build_copy(&im->later, node, &im->imported);
}

static void import(Node **use, void *context) {
    Importer *im = context;
    Node *value = *use;
    if (!node_map_has(&im->defined, value))
        return;
    if (!node_map_has(&im->imported, value)) {
        if (value->op == OP_CONST || op_is(value->op, VIEW))
            make_again(im, value);
        else
            node_map_set(&im->imported, value,
                         im->inputs ? save_from_scan(im, value) : save_from_arm(im, value));
    }
    *use = node_map_get(&im->imported, value);
}

static bool can_repeat(const Node *node) {
    const Node *source = node->op == OP_RESULT ? node->inputs[0] : node;
    return !node_has_effects(source) && !node_reads_faults(source) && node->op != OP_REQUIRE;
}

/* All of it, since what the gradient does not need is dead code. */
static void repeat_step(Importer *im) {
    const Region *body = im->tuple->regions[0];
    FOR_EACH (node, body->nodes) {
        if (find_result(body, im->tuple->attrs.carry_count, *node) < body->results.count)
            node_map_set(&im->imported, *node, save_from_scan(im, *node));
        else if (can_repeat(*node))
            make_again(im, *node);
    }
}

static void import_all(Builder *saver, Node *tuple, int arm, Region *later, Nodes *inputs) {
    Compiler *c = saver->compiler;
    Builder at = builder_at(saver, tuple);
    Importer im = {&at, at, tuple, arm, inputs, region_definitions(c, tuple->regions[arm]), {c}};
    im.later.region = later;
    Nodes nodes = later->nodes;
    later->nodes = (Nodes){0};
    if (inputs && tuple->attrs.recomputes)
        repeat_step(&im);
    FOR_EACH (node, nodes) {
        node_visit_uses(*node, import, &im);
        PUSH(c, later->nodes, *node);
    }
    FOR_EACH (result, later->results)
        import(result, &im);
}

void import_from_arm(Builder *saver, Node *branch, int arm, Region *later) {
    import_all(saver, branch, arm, later, NULL);
}

void import_from_scan(Builder *saver, Node *scan, Region *later, Nodes *inputs) {
    import_all(saver, scan, 0, later, inputs);
}

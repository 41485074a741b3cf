/* `if`. A condition known at compile time picks one arm. Otherwise each arm is elaborated into a
 * region, and what differs between the two becomes a result of the `if` node. */
#include "frontend/elaborate/tensor.h"

typedef struct {
    Builder b;
    Table bound; /* From each Variable that the arm binds to its last Value there. */
    Journal journal;
    Value returned;
} Arm;

typedef struct {
    Elaborator *e;
    Node *condition, *node;
    Builder outer;
    Arm arms[2];
    int next_result;
} Branch;

static bool is_known(Value condition) {
    return is_number(condition) || !is_numeric(condition);
}

static Branch begin_branch(Elaborator *e, Value condition) {
    Node *node = to_node(e, condition);
    if (shape_elements(&node->type.shape) != 1)
        FAIL(e,
             "a condition must be one value, found %s; choose element by element with "
             "where(condition, a, b), or reduce it with any or all",
             describe(e, condition));
    node = build_cast(&e->b, build_reshape(&e->b, node, (Shape){0}), BOOL);
    return (Branch){e, node, .outer = e->b, {{builder_nested(&e->b)}, {builder_nested(&e->b)}}};
}

/* Whether two numeric values can be one result, and its type. A number takes the other's shape. */
static bool merged_type(Value a, Value b, Type *out_type) {
    Type first = numeric_type(a), second = numeric_type(b);
    *out_type = (Type){common_dtype((Value[]){a, b}, 2), is_number(a) ? second.shape : first.shape};
    return is_number(a) || is_number(b) || shape_equal(&first.shape, &second.shape);
}

static bool can_merge(Elaborator *e, Value a, Value b) {
    spend(e, 1);
    Type type;
    if (is_numeric(a) && is_numeric(b))
        return merged_type(a, b, &type);
    if (!same_layout(a, b))
        return values_identical(a, b);
    for (int i = 0; i < a.list->count; i++)
        if (!can_merge(e, a.list->items[i], b.list->items[i]))
            return false;
    return true;
}

static void yield_differences(Branch *branch, Value a, Value b) {
    Elaborator *e = branch->e;
    if (has_items(a)) {
        for (int i = 0; i < a.list->count; i++)
            yield_differences(branch, a.list->items[i], b.list->items[i]);
    } else if (!values_identical(a, b)) {
        Type type;
        merged_type(a, b, &type);
        for (int arm = 0; arm < 2; arm++) {
            e->b = branch->arms[arm].b;
            PUSH(e->c, e->b.region->results, to_node_as(e, arm ? b : a, type));
        }
    }
}

static void end_branch(Branch *branch) {
    Builder *b = &branch->e->b;
    *b = branch->outer;
    branch->node =
        build_if(b, branch->condition, branch->arms[0].b.region, branch->arms[1].b.region);
}

/* Takes up the results of yield_differences, in the same order. */
static Value merge(Branch *branch, Value a, Value b) {
    Elaborator *e = branch->e;
    if (!has_items(a)) {
        if (values_identical(a, b))
            return a;
        return tensor_value(e, build_result(&e->b, branch->node, branch->next_result++));
    }
    Value *items = NEW_ARRAY(e->c, Value, a.list->count);
    for (int i = 0; i < a.list->count; i++)
        items[i] = merge(branch, a.list->items[i], b.list->items[i]);
    return record_value(e, a.list->fields, items, a.list->count);
}

static Value merge_results(Branch *branch, Value a, Value b) {
    Elaborator *e = branch->e;
    e->b = branch->outer;
    b = in_order_of(e, a, b);
    if (!can_merge(e, a, b))
        FAIL(e, "the branches do not give the same kind of value: one gives %s, the other %s",
             describe_fully(e, a), describe_fully(e, b));
    yield_differences(branch, a, b);
    end_branch(branch);
    return merge(branch, a, b);
}

Value evaluate_conditional(Elaborator *e, Scope *scope, const Expr *expr) {
    Value condition = evaluate(e, scope, expr->first);
    if (is_known(condition))
        return evaluate(e, scope, expect_truth(e, condition, "") ? expr->second : expr->third);
    Branch branch = begin_branch(e, condition);
    e->b = branch.arms[0].b;
    Value then = evaluate(e, scope, expr->second);
    e->b = branch.arms[1].b;
    Value otherwise = evaluate(e, scope, expr->third);
    return merge_results(&branch, then, otherwise);
}

/* Runs an arm, and then undoes its bindings. An arm that does not return goes on with `rest`. */
static void run_arm(Elaborator *e, Scope *scope, Arm *arm, const Statements *block,
                    const Continuation *rest) {
    Journal *outer = scope->journal;
    scope->journal = &arm->journal;
    e->b = arm->b;
    arm->returned = run_block(e, scope, block, rest);
    if (arm->returned.kind == VALUE_UNBOUND)
        arm->returned = run_continuation(e, scope, rest);
    for (int i = arm->journal.count - 1; i >= 0; i--) {
        Variable *variable = arm->journal.items[i].variable;
        if (!table_get(&arm->bound, variable))
            table_set(e->c, &arm->bound, variable, COPY_ARRAY(e->c, &variable->value, 1));
        variable->value = arm->journal.items[i].value;
    }
    scope->journal = outer;
}

typedef struct {
    const char *name;
    Value values[2];
} Outcome;

static Value invalid_value(Elaborator *e, Value a, Value b) {
    if (a.kind == VALUE_INVALID || b.kind == VALUE_INVALID)
        return a.kind == VALUE_INVALID ? a : b;
    const char *reason = "is bound in only one branch";
    if (a.kind != VALUE_UNBOUND && b.kind != VALUE_UNBOUND)
        reason = string_format(e->c, "is %s in one branch and %s in the other",
                               describe_fully(e, a), describe_fully(e, b));
    const char *text = string_format(e->c, "%s of the `if` on line %d, so it does not survive it",
                                     reason, e->b.span->line);
    return (Value){VALUE_INVALID, .text = text};
}

static Outcome outcome_of(const Branch *branch, const Scope *scope, const Variable *variable) {
    Outcome outcome = {variable->name};
    const Variable *before = scope_find(scope, variable->name);
    for (int arm = 0; arm < 2; arm++) {
        const Value *bound = table_get(&branch->arms[arm].bound, variable);
        if (bound)
            outcome.values[arm] = *bound;
        else if (before && before != scope_own(branch->e->library, variable->name))
            outcome.values[arm] = before->value;
    }
    Elaborator *e = branch->e;
    e->b = branch->outer;
    outcome.values[1] = in_order_of(e, outcome.values[0], outcome.values[1]);
    if (!can_merge(e, outcome.values[0], outcome.values[1]))
        outcome.values[0] = outcome.values[1] =
            invalid_value(e, outcome.values[0], outcome.values[1]);
    return outcome;
}

static void merge_variables(Branch *branch, Scope *scope) {
    Elaborator *e = branch->e;
    VEC(Outcome) outcomes = {0};
    Table seen = {0};
    for (int arm = 0; arm < 2; arm++) {
        FOR_EACH (change, branch->arms[arm].journal) {
            if (!table_get(&seen, change->variable))
                PUSH(e->c, outcomes, outcome_of(branch, scope, change->variable));
            table_set(e->c, &seen, change->variable, change);
        }
    }
    FOR_EACH (outcome, outcomes)
        yield_differences(branch, outcome->values[0], outcome->values[1]);
    end_branch(branch);
    FOR_EACH (outcome, outcomes)
        scope_bind(e, scope, outcome->name, merge(branch, outcome->values[0], outcome->values[1]));
}

/* What the function gives if the arm reaches the end of `rest`. */
static Value result_of(Elaborator *e, Scope *scope, const Arm *arm, const Continuation *rest) {
    if (arm->returned.kind != VALUE_UNBOUND)
        return arm->returned;
    while (rest->outer)
        rest = rest->outer;
    if (!e->frame || rest->statements != &e->frame->closure->function->body)
        FAIL(e, "a `return` under a condition that is decided at run time cannot leave a loop; "
                "bind the result to a name, and return that after the loop");
    return scope->is_entry ? evaluate_outputs(e, scope, NULL) : NONE;
}

Value run_if(Elaborator *e, Scope *scope, const Statement *statement, const Continuation *after) {
    Value condition = evaluate(e, scope, statement->value);
    if (is_known(condition)) {
        bool holds = expect_truth(e, condition, "");
        return run_block(e, scope, holds ? &statement->body : &statement->otherwise, after);
    }
    Branch branch = begin_branch(e, condition);
    const Continuation *rest = statement->may_return ? after : NULL;
    run_arm(e, scope, &branch.arms[0], &statement->body, rest);
    run_arm(e, scope, &branch.arms[1], &statement->otherwise, rest);
    if (!rest) {
        merge_variables(&branch, scope);
        return (Value){0};
    }
    e->b = branch.outer;
    Value then = result_of(e, scope, &branch.arms[0], rest);
    Value otherwise = result_of(e, scope, &branch.arms[1], rest);
    if (scope->is_entry && !same_layout(then, otherwise))
        FAIL(e, "every `return` of an entry must name the same outputs");
    return merge_results(&branch, then, otherwise);
}

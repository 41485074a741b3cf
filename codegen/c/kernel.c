/* A kernel's part of one row of its task, as a nest of loops. */
#include "codegen/c/printer.h"

#include "base/numbers.h"
#include "ir/scalar.h"

#include <inttypes.h>
#include <math.h>
#include <stdlib.h>

enum { LONGEST_OPERAND = 48 }; /* A longer expression gets a name, which keeps lines short. */

typedef struct {
    Printer *printer;
    const Kernel *kernel;
    const char *indices[MAX_AXES]; /* The variable of each open loop. Another axis is at 0. */
    Expression *values;            /* By instruction. */
} Nest;

static void add_term(Text *sum, int64_t factor, const char *variable) {
    if (!factor || !variable)
        return;
    text_printf(sum, "%s", factor < 0 ? (sum->size ? " - " : "-") : sum->size ? " + " : "");
    if (llabs(factor) != 1 || !variable[0])
        text_printf(sum, "%lld%s", llabs(factor), variable[0] ? " * " : "");
    text_printf(sum, "%s", variable);
}

/* How many indices of the row axis go to each row of the task. */
static int64_t share_of_row(const Nest *n) {
    return n->kernel->axes[n->kernel->row_axis].extent.size / n->printer->task->rows;
}

static bool is_cut_into_rows(const Nest *n) {
    return n->kernel && n->printer->task->rows > 1;
}

/* The number of the element, with `at` as its indirect index if that is not NULL. */
static const char *position_text(const Nest *n, const Access *access, const char *at) {
    Printer *p = n->printer;
    Text sum = {p->compiler};
    if (is_cut_into_rows(n) && !(access->buffer && access->buffer->space == SPACE_LOCAL))
        add_term(&sum, access->strides[n->kernel->row_axis] * share_of_row(n),
                 local_name(p, "row"));
    for (int depth = 0; depth < MAX_LOOP_DEPTH; depth++)
        if (access->loop_strides[depth])
            add_term(&sum, access->loop_strides[depth], local_name(p, "step%d", depth));
    for (int axis = 0; axis < MAX_AXES; axis++)
        add_term(&sum, access->strides[axis], n->indices[axis]);
    add_term(&sum, access->indirect_stride, at ? string_format(p->compiler, "(int)%s", at) : NULL);
    add_term(&sum, access->offset, "");
    return sum.size ? text_string(&sum) : "0";
}

static Expression element(const Nest *n, const Access *access, const char *at) {
    Printer *p = n->printer;
    const Buffer *buffer = access->buffer;
    if (buffer->space == SPACE_CALL)
        return (Expression){
            string_format(p->compiler, "(int64_t)%s", p->bounds[buffer->index - CALL_BOUNDS]),
            UNARY};
    return primary(
        string_format(p->compiler, "%s[%s]", p->buffers[buffer->id], position_text(n, access, at)));
}

const char *condition_text(Printer *p, const Control *control) {
    return element(&(Nest){p}, &control->condition, NULL).text;
}

static Expression declare(Nest *n, const char *qualifier, Dtype dtype, Expression value) {
    Printer *p = n->printer;
    const char *name = local_name(p, "v%" PRId64, p->variables++);
    print_line(p, "%s%s %s = %s;", qualifier, dtype_c_name(dtype), name, value.text);
    return primary(name);
}

/* Whether the value has one use, with no write before that. It can then be computed there. */
static bool can_wait(const Kernel *kernel, int position) {
    int uses = 0;
    bool has_written = false;
    for (int later = position + 1; later < kernel->body.count; later++) {
        const Instr *instr = &kernel->body.items[later];
        for (int i = 0; i < COUNT(instr->args); i++)
            uses += instr->args[i] == position ? 1 + has_written : 0;
        uses += instr->at == position ? 2 : 0;
        has_written |= instr_writes(instr);
    }
    return uses == 1;
}

/* An expression that is the condition, and that notes the instruction's fault if it is false. */
static const char *checked(const Nest *n, const Instr *instr, const char *condition) {
    Printer *p = n->printer;
    Compiler *c = p->compiler;
    const Node *node = p->frozen->program->fault_sites.items[instr->site].node;
    const char *reason = instr->kind != INSTR_REQUIRE ? "an index is out of range"
                         : node->attrs.message        ? node->attrs.message
                                                      : "a value is not finite";
    const char *message = string_format(c, "%s: %s", place_text(c, node->span), reason);
    p->can_fault = true;
    p->operations += 2;
    return string_format(c, "%s(%s, &%s, %s)", use_helper(p, "holds"), condition,
                         local_name(p, "fault"), string_literal(c, message));
}

static const char *index_is_good(const Nest *n, const Instr *instr) {
    Printer *p = n->printer;
    Dim extent = n->kernel->accesses.items[instr->access].indirect_extent;
    return checked(n, instr,
                   string_format(p->compiler, "%s(%s, %s)", use_helper(p, "is_index"),
                                 n->values[instr->at].text, size_text(p, extent)));
}

static const char *index_text(const Nest *n, const Instr *instr) {
    return instr->at == NO_VALUE ? NULL : n->values[instr->at].text;
}

static const char *place_of(const Nest *n, const Instr *instr) {
    return element(n, &n->kernel->accesses.items[instr->access], index_text(n, instr)).text;
}

static void print_update(const Nest *n, const char *place, Op op, Dtype dtype, Expression value) {
    Printer *p = n->printer;
    if (op == OP_ADD && is_float(dtype))
        print_line(p, "%s += %s;", place, value.text);
    else
        print_line(p, "%s = %s;", place,
                   compute(p, op, dtype, dtype, (Expression[]){primary(place), value}).text);
}

static void print_write(const Nest *n, const Instr *instr) {
    Printer *p = n->printer;
    int depth = p->depth;
    Expression value = n->values[instr->args[0]];
    if (instr_can_fault(instr))
        open_block(p, "if (%s)", index_is_good(n, instr));
    if (instr->kind == INSTR_STORE)
        print_line(p, "%s = %s;", place_of(n, instr), value.text);
    else
        print_update(n, place_of(n, instr), instr->op, instr->dtype, value);
    close_blocks(p, depth);
}

static Expression indirect_load(Nest *n, const Instr *instr) {
    Printer *p = n->printer;
    Expression value =
        declare(n, "", instr->dtype, constant_expression(p->compiler, instr->dtype, (Scalar){0}));
    open_block(p, "if (%s)", index_is_good(n, instr));
    print_line(p, "%s = %s;", value.text, place_of(n, instr));
    close_blocks(p, p->depth - 1);
    return value;
}

static Expression computed(const Nest *n, const Instr *instr) {
    Expression operands[COUNT(instr->args)];
    int count = op_input_count(instr->op);
    for (int i = 0; i < count; i++)
        operands[i] = n->values[instr->args[i]];
    Dtype from = n->kernel->body.items[instr->args[count - 1]].dtype;
    return compute(n->printer, instr->op, from, instr->dtype, operands);
}

static void print_instr(Nest *n, int position) {
    Printer *p = n->printer;
    Compiler *c = p->compiler;
    const Instr *instr = &n->kernel->body.items[position];
    const Access *accesses = n->kernel->accesses.items;
    Expression *value = &n->values[position];
    p->operations++;
    if (instr->at != NO_VALUE && accesses[instr->access].indirect_stride == 0)
        print_line(p, "(void)%s;", index_text(n, instr)); /* It indexes an axis of size 1. */
    switch (instr->kind) {
    case INSTR_CONST: *value = constant_expression(c, instr->dtype, instr->value); return;
    case INSTR_INDEX:
        *value =
            convert(p, I64, (Expression){position_text(n, &accesses[instr->access], NULL), SUM});
        break;
    case INSTR_LOAD:
        if (instr_can_fault(instr)) {
            *value = indirect_load(n, instr);
            return;
        }
        *value = element(n, &accesses[instr->access], index_text(n, instr));
        break;
    case INSTR_PRODUCT: {
        const char *column = n->indices[n_axis(n->kernel)];
        *value =
            primary(string_format(c, "%s[%s]", local_name(p, "product"), column ? column : "0"));
        break;
    }
    case INSTR_COMPUTE: *value = computed(n, instr); break;
    case INSTR_STORE:
    case INSTR_ACCUMULATE: print_write(n, instr); return;
    case INSTR_REDUCE:
    case INSTR_RUNNING:
        if (instr_multiplies_in_double(instr)) {
            const char *factor = declare(n, "const ", F32, n->values[instr->args[0]]).text;
            print_line(p, "%s *= (double)%s;", value->text, factor);
            *value = declare(n, "const ", F32, primary(string_format(c, "(float)%s", value->text)));
        } else {
            print_update(n, value->text, instr->op, instr->dtype, n->values[instr->args[0]]);
        }
        return;
    case INSTR_REQUIRE:
        print_line(p, "%s;", checked(n, instr, n->values[instr->args[0]].text));
        return;
    }
    if (strlen(value->text) > LONGEST_OPERAND || !can_wait(n->kernel, position))
        *value = declare(n, "const ", instr->dtype, *value);
}

static void print_body(Nest *n) {
    for (int position = 0; position < n->kernel->body.count; position++)
        print_instr(n, position);
}

static void open_axis(Nest *n, int axis) {
    Printer *p = n->printer;
    Dim extent = n->kernel->axes[axis].extent;
    bool is_shared_out = is_cut_into_rows(n) && axis == n->kernel->row_axis;
    int64_t count = is_shared_out ? share_of_row(n) : extent.size;
    if (count > 1) {
        n->indices[axis] = local_name(p, "%c", 'i' + axis);
        open_loop(p, n->indices[axis],
                  is_shared_out ? number_text(p->compiler, count) : size_text(p, extent));
    }
    if (n->kernel->reverse && n->kernel->axes[axis].role == AXIS_ORDERED)
        n->indices[axis] =
            string_format(p->compiler, "(%s - 1 - %s)", size_text(p, extent), n->indices[axis]);
    if (is_shared_out && extent.bound && !p->rows_are_bounded) {
        Access along = {0};
        along.strides[axis] = 1;
        open_block(p, "if (%s < %s)", position_text(n, &along, NULL), size_text(p, extent));
    }
}

/* Opens those that values are combined along, or the others. */
static void open_axes(Nest *n, int count, bool combined) {
    AxisRole combining = kernel_running(n->kernel) ? AXIS_ORDERED : AXIS_REDUCED;
    for (int axis = 0; axis < count; axis++)
        if ((n->kernel->axes[axis].role == combining) == combined)
            open_axis(n, axis);
}

static Expression declare_total(Nest *n, const Instr *instr) {
    Printer *p = n->printer;
    Scalar identity = scalar_identity(instr->op, instr->dtype);
    if (!instr_multiplies_in_double(instr))
        return declare(n, "", instr->dtype,
                       constant_expression(p->compiler, instr->dtype, identity));
    const char *name = local_name(p, "v%" PRId64, p->variables++);
    print_line(p, "double %s = 1;", name);
    return primary(name);
}

static void print_map(Nest *n) {
    Printer *p = n->printer;
    const Kernel *kernel = n->kernel;
    open_axes(n, kernel->axis_count, false);
    for (int i = 0; i < kernel->body.count; i++) {
        const Instr *instr = &kernel->body.items[i];
        if (instr->kind == INSTR_REDUCE || instr->kind == INSTR_RUNNING)
            n->values[i] = declare_total(n, instr);
    }
    Nest outer = *n;
    int depth = p->depth;
    open_axes(n, kernel->axis_count, true);
    print_body(n);
    close_blocks(p, depth);
    for (int i = 0; i < kernel->body.count; i++)
        if (kernel->body.items[i].kind == INSTR_REDUCE)
            print_line(p, "%s = %s;", place_of(&outer, &kernel->body.items[i]), n->values[i].text);
}

static bool is_finite_state(const Printer *p, const Buffer *buffer) {
    for (int64_t i = 0; buffer->space == SPACE_STATE && i < buffer->elements; i++)
        if (!isfinite(p->frozen->values.items[buffer->index][i].f))
            return false;
    return buffer->space == SPACE_STATE;
}

/* A helper makes one row of the product, and the body then goes along it. */
static void print_matmul(Nest *n) {
    Printer *p = n->printer;
    const Kernel *kernel = n->kernel;
    const Access *left = &kernel->accesses.items[0], *right = &kernel->accesses.items[1];
    int columns = n_axis(kernel), terms = k_axis(kernel);
    open_axes(n, columns, false);
    bool is_layer = right->strides[columns] == 1 && is_finite_state(p, right->buffer);
    const char *column_stride =
        is_layer ? "" : string_format(p->compiler, " %" PRId64 ",", right->strides[columns]);
    print_line(p, "%s(%s, &%s, %" PRId64 ", &%s, %" PRId64 ",%s %s, %s);",
               use_helper(p, is_layer ? "row_times_weights" : "row_times_matrix"),
               local_name(p, "product"), element(n, left, NULL).text, left->strides[terms],
               element(n, right, NULL).text, right->strides[terms], column_stride,
               size_text(p, kernel->axes[terms].extent),
               size_text(p, kernel->axes[columns].extent));
    p->row_length = max_i64(p->row_length, n_size(kernel));
    p->products++;
    open_axis(n, columns);
    print_body(n);
}

/* Quotes the line of the model that the kernel starts with, unless the last one did too. */
static void print_origin(Printer *p, const Kernel *kernel) {
    enum { LONGEST_QUOTE = 64 };
    Compiler *c = p->compiler;
    const Span *span = kernel->spans.count ? span_in_user_source(kernel->spans.items[0]) : NULL;
    if (!span || (p->quoted && p->quoted->source == span->source && p->quoted->line == span->line))
        return;
    p->quoted = span;
    const char *line = span_line(span);
    line += strspn(line, " \t");
    int length = (int)strcspn(line, "\r\n");
    const char *quote =
        string_format(c, "%s: %.*s%s", place_text(c, span), (int)min_i64(length, LONGEST_QUOTE),
                      line, length > LONGEST_QUOTE ? " ..." : "");
    print_line(p, "/* %s */", comment_text(c, quote));
}

void print_kernel(Printer *p, const Kernel *kernel) {
    Nest nest = {p, kernel, .values = NEW_ARRAY(p->compiler, Expression, kernel->body.count)};
    int depth = p->depth;
    print_origin(p, kernel);
    switch (kernel->kind) {
    case KERNEL_MAP: print_map(&nest); break;
    case KERNEL_MATMUL: print_matmul(&nest); break;
    case KERNEL_PACK:
    case KERNEL_SORT: fail_internal(p->compiler, "portable C asks for no panels and no sorts");
    }
    close_blocks(p, depth);
}

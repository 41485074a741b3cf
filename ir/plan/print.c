#include "ir/plan/print.h"

#include <inttypes.h>

static void indent(Text *out, int depth) {
    text_printf(out, "%*s", 2 * depth, "");
}

static void print_dim(Text *out, Dim dim) {
    text_printf(out, "%s%" PRId64, dim.bound ? "<=" : "", dim.size);
}

static void print_term(Text *out, bool *is_first, int64_t factor, char letter, int index) {
    if (!factor)
        return;
    text_printf(out, "%s", *is_first ? "" : " + ");
    if (factor != 1)
        text_printf(out, "%" PRId64 "*", factor);
    text_printf(out, "%c%d", letter, index);
    *is_first = false;
}

const char *plan_buffer_name(Compiler *c, const Buffer *buffer) {
    static const char *const spaces[] = {
        [SPACE_INPUT] = "input",       [SPACE_OUTPUT] = "output", [SPACE_STATE] = "state",
        [SPACE_CONSTANT] = "constant", [SPACE_CALL] = "call",     [SPACE_SCRATCH] = "scratch",
        [SPACE_CACHE] = "cache",       [SPACE_LOCAL] = "local",   [SPACE_PROLOGUE] = "prologue"};
    bool is_numbered = buffer->space <= SPACE_STATE || buffer->space == SPACE_CALL;
    return string_format(c, "%s%d", spaces[buffer->space],
                         is_numbered ? buffer->index : buffer->id);
}

/* Axis a is written ia, the step of the loop at depth d is td, and the tile's member is m0. */
static void print_access(Text *out, const Access *access, int at) {
    if (access->buffer)
        text_printf(out, "%s", plan_buffer_name(out->compiler, access->buffer));
    text_printf(out, "[");
    bool is_first = true;
    print_term(out, &is_first, access->member_stride, 'm', 0);
    for (int depth = 0; depth < MAX_LOOP_DEPTH; depth++)
        print_term(out, &is_first, access->loop_strides[depth], 't', depth);
    for (int axis = 0; axis < MAX_AXES; axis++)
        print_term(out, &is_first, access->strides[axis], 'i', axis);
    if (at != NO_VALUE)
        print_term(out, &is_first, access->indirect_stride, 'v', at);
    if (access->offset || is_first)
        text_printf(out, "%s%" PRId64, is_first ? "" : " + ", access->offset);
    text_printf(out, "]");
}

static void print_instr(Text *out, const Kernel *kernel, const Instr *instr) {
    if (!instr_writes(instr) && instr->kind != INSTR_REQUIRE)
        text_printf(out, "v%d: %s = ", (int)(instr - kernel->body.items), dtype_name(instr->dtype));
    if (instr->access != NO_VALUE)
        print_access(out, &kernel->accesses.items[instr->access], instr->at);
    switch (instr->kind) {
    case INSTR_CONST:
        if (is_float(instr->dtype))
            text_printf(out, "%.9g", instr->value.f);
        else
            text_printf(out, "%" PRId64, instr->value.i);
        break;
    case INSTR_INDEX:
    case INSTR_LOAD: break;
    case INSTR_PRODUCT: text_printf(out, "product"); break;
    case INSTR_COMPUTE: text_printf(out, "%s", op_name(instr->op)); break;
    case INSTR_STORE: text_printf(out, " ="); break;
    case INSTR_ACCUMULATE:
        text_printf(out, " %s=", instr->op == OP_ADD ? "+" : op_name(instr->op));
        break;
    case INSTR_REDUCE: text_printf(out, " = reduce %s", op_name(instr->op)); break;
    case INSTR_RUNNING: text_printf(out, "running %s", op_name(instr->op)); break;
    case INSTR_REQUIRE: text_printf(out, "require"); break;
    }
    for (int i = 0; i < COUNT(instr->args) && instr->args[i] != NO_VALUE; i++)
        text_printf(out, " v%d", instr->args[i]);
    text_printf(out, "\n");
}

static void print_kernel(Text *out, const Kernel *kernel, int depth) {
    static const char *const roles[] = {"", " reduced", " ordered"};
    static const char *const placements[] = {"", " alone", " by library"};
    text_printf(out, "%s [", kernel_kind_word(kernel->kind));
    for (int axis = 0; axis < kernel->axis_count; axis++) {
        text_printf(out, "%s", axis ? ", " : "");
        print_dim(out, kernel->axes[axis].extent);
        text_printf(out, "%s", axis == kernel->row_axis ? " rows" : roles[kernel->axes[axis].role]);
    }
    text_printf(out, "]%s%s", placements[kernel->placement], kernel->reverse ? " reversed" : "");
    if (kernel->kind == KERNEL_SORT && kernel->op != OP_ARGSORT)
        text_printf(out, " %s", op_name(kernel->op));
    if (kernel->is_rectified)
        text_printf(out, " rectified");
    if (kernel->panel)
        text_printf(out, " panel %d", kernel->panel);
    for (int i = 0; i < kernel_operand_count(kernel); i++) {
        text_printf(out, i ? ", " : " ");
        print_access(out, &kernel->accesses.items[i], NO_VALUE);
    }
    FOR_EACH (span, kernel->spans)
        text_printf(out, "%s%d", span == kernel->spans.items ? "  # line " : ", ", (*span)->line);
    text_printf(out, "\n");
    FOR_EACH (instr, kernel->body) {
        indent(out, depth + 1);
        print_instr(out, kernel, instr);
    }
}

static void print_control(Text *out, const Control *control, bool is_loop) {
    if (is_loop) {
        text_printf(out, "for t%d in %" PRId64 "%s", control->depth, control->count,
                    control->reverse ? " reversed" : "");
        if (control->pause_every)
            text_printf(out, ", pausing after %" PRId64, control->pause_every);
        text_printf(out, "\n");
        return;
    }
    text_printf(out, "if ");
    print_access(out, &control->condition, NO_VALUE);
    text_printf(out, "\n");
}

static void print_rank_sum(Text *out, const Buffer *summed) {
    text_printf(out, "sum over ranks of %s\n", plan_buffer_name(out->compiler, summed));
}

static void print_steps(Text *out, const Steps *steps, int depth) {
    FOR_EACH (item, *steps) {
        const Step *step = *item;
        indent(out, depth);
        if (step->kind == STEP_KERNEL)
            print_kernel(out, step->kernel, depth);
        else if (step->kind == STEP_RANK_SUM)
            print_rank_sum(out, step->summed);
        else
            print_control(out, &step->control, step->kind == STEP_LOOP);
        print_steps(out, &step->bodies[0], depth + 1);
        if (step->bodies[1].count)
            text_printf(out, "%*selse\n", 2 * depth, "");
        print_steps(out, &step->bodies[1], depth + 1);
    }
}

static void print_stages(Text *out, const Stages *stages, const char *title, int depth) {
    FOR_EACH (item, *stages) {
        const Stage *stage = *item;
        indent(out, depth);
        if (stage->kind == STAGE_TASKS) {
            text_printf(out, "%s\n", title);
        } else if (stage->kind == STAGE_RANK_SUM) {
            print_rank_sum(out, stage->summed);
        } else {
            print_control(out, &stage->control, stage->kind == STAGE_LOOP);
        }
        if (stage->prologue) {
            indent(out, depth + 1);
            text_printf(out, "prologue: %" PRId64 " bytes\n", stage->prologue->local_bytes);
            print_steps(out, &stage->prologue->steps, depth + 2);
        }
        FOR_EACH (task, stage->tasks) {
            indent(out, depth + 1);
            text_printf(out, "task: ");
            if ((*task)->members > 1)
                text_printf(out, "%" PRId64 " members of ", (*task)->members);
            text_printf(out, "%" PRId64 " rows, tiles of %" PRId64 ", %" PRId64 " local bytes\n",
                        (*task)->rows, (*task)->tile_rows, (*task)->local_bytes);
            print_steps(out, &(*task)->steps, depth + 2);
        }
        print_stages(out, &stage->bodies[0], title, depth + 1);
        if (stage->bodies[1].count)
            text_printf(out, "%*selse\n", 2 * depth, "");
        print_stages(out, &stage->bodies[1], title, depth + 1);
    }
}

static void entry_plan_print(Text *out, const EntryPlan *plan) {
    text_printf(out, "entry %s: %" PRId64 " scratch bytes, %" PRId64 " cache bytes\n",
                plan->entry->name, plan->scratch_bytes, plan->cache_bytes);
    print_stages(out, &plan->prepare, "prepare", 1);
    print_stages(out, &plan->stages, "stage", 1);
}

void plan_print(Text *out, const Plan *plan) {
    const Program *program = plan->program;
    FOR_EACH (state, program->states)
        text_printf(out, "state%d: %s\n", (*state)->index, (*state)->name);
    entry_plan_print(out, &plan->init);
    for (int i = 0; i < program->entries.count; i++)
        entry_plan_print(out, &plan->entries[i]);
}

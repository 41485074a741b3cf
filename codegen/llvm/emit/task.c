#include "codegen/llvm/emit/task.h"

#include "base/numbers.h"
#include "codegen/llvm/emit/kernel.h"
#include "codegen/llvm/emit/memory.h"
#include "codegen/llvm/schedule/sequel.h"
#include "codegen/llvm/schedule/tiles.h"
#include "runtime/cpu_code.h"

#include <string.h>

_Static_assert((int)CPU_LOOP_DEPTH == (int)MAX_LOOP_DEPTH, "a frame has a step for each loop");

enum { FRAME, LOCAL, FIRST_TILE, END_TILE, PARAMETER_COUNT };

/* LLVM's register allocator is quadratic in a function's length. So steps with more accesses than
 * any example has in a task are cut into parts, each a function. */
enum { LONG_TASK_ACCESSES = 600, PART_ACCESSES = 100 };

typedef struct {
    Emitter *emitter;
    const Entry *entry;
    const Task *task;
    const char *symbol;
    int *part_count;
    Value parameters[PARAMETER_COUNT];
    int64_t share;               /* The rows in each of the tiles that the runtime knows of. */
    Value member;                /* NULL if there is only one. */
    Value tile;                  /* Among those of the member. */
    Value tiles_at_once;         /* NULL if it is always 1. */
    const Step *loop;            /* The innermost one that is open within the task, or NULL. */
    Value steps[MAX_LOOP_DEPTH]; /* Of the loops open within the task; the frame has the others. */
} TaskCode;

/* Nothing in a frame changes while a task runs, so LLVM may load it once or many times. */
static Value load_fixed(Emitter *e, LLVMTypeRef type, Value address, size_t byte_offset) {
    Value field = advance(e, e->i8, address, integer(e, (int64_t)byte_offset));
    Value value = LLVMBuildLoad2(e->builder, type, field, "");
    const char *kind = "invariant.load";
    LLVMSetMetadata(value, LLVMGetMDKindIDInContext(e->context, kind, (unsigned)strlen(kind)),
                    LLVMMetadataAsValue(e->context, LLVMMDNodeInContext2(e->context, NULL, 0)));
    return value;
}

static Value space_address(const TaskCode *t, Space space, int index) {
    static const size_t fields[] = {[SPACE_INPUT] = offsetof(CpuFrame, inputs),
                                    [SPACE_OUTPUT] = offsetof(CpuFrame, outputs),
                                    [SPACE_STATE] = offsetof(CpuFrame, state),
                                    [SPACE_CONSTANT] = offsetof(CpuFrame, constants),
                                    [SPACE_CALL] = offsetof(CpuFrame, call_words),
                                    [SPACE_SCRATCH] = offsetof(CpuFrame, scratch),
                                    [SPACE_CACHE] = offsetof(CpuFrame, cache)};
    if (space == SPACE_LOCAL)
        return t->parameters[LOCAL];
    Emitter *e = t->emitter;
    Value address = load_fixed(e, e->pointer, t->parameters[FRAME], fields[space]);
    if (space == SPACE_INPUT || space == SPACE_OUTPUT)
        address = load_fixed(e, e->pointer, address, (size_t)index * sizeof(void *));
    return address;
}

static Value loop_step(const TaskCode *t, int depth) {
    size_t field = offsetof(CpuFrame, loop_steps) + (size_t)depth * sizeof(int64_t);
    return t->steps[depth] ? t->steps[depth]
                           : load_fixed(t->emitter, t->emitter->i64, t->parameters[FRAME], field);
}

/* `starts` has the tile's first index along each axis that is cut, and NULL for the others. */
static Value access_base(const TaskCode *t, const Access *access, const Value *starts) {
    Emitter *e = t->emitter;
    const Buffer *buffer = access->buffer;
    Value offset = integer(e, access->offset);
    for (int axis = 0; axis < MAX_AXES && !(buffer && buffer->space == SPACE_LOCAL); axis++)
        if (starts[axis] && access->strides[axis])
            offset = add(e, offset, scaled(e, starts[axis], access->strides[axis]));
    for (int depth = 0; depth < MAX_LOOP_DEPTH; depth++)
        if (access->loop_strides[depth])
            offset = add(e, offset, scaled(e, loop_step(t, depth), access->loop_strides[depth]));
    if (access->member_stride)
        offset = add(e, offset, scaled(e, t->member, access->member_stride));
    if (!buffer)
        return offset;
    Value space = space_address(t, buffer->space, buffer->index);
    Value start = advance(e, e->i8, space, integer(e, buffer->offset));
    return advance(e, memory_type(e, buffer->dtype), start, offset);
}

/* Returns the start. */
static Value cut_in_shares(const TaskCode *t, Range *range, Dim dim) {
    Emitter *e = t->emitter;
    int64_t share = range->size / t->task->tile_rows * t->share;
    Value start = scaled(e, t->tile, share), extent = scaled(e, t->tiles_at_once, share);
    range->last = dim.bound ? 0 : share;
    range->extent = dim.bound ? at_most(e, subtract(e, range->extent, start), extent) : extent;
    return start;
}

/* Tiles are numbered down the first axis first, so that neighbours share a right operand. */
static void cut_ranges(const TaskCode *t, Nest *nest, Value *out_starts) {
    Emitter *e = t->emitter;
    int64_t sizes[MAX_AXES], tiles_before = 1;
    tile_sizes(e->machine->isa, t->task, nest->kernel, sizes);
    for (int axis = 0; axis < nest->range_count; axis++) {
        Dim dim = nest->kernel->axes[axis].extent;
        int64_t pieces = ceil_div(dim.size, sizes[axis]);
        Range *range = &nest->ranges[axis];
        *range = (Range){nest->kernel->axes[axis].role, sizes[axis],
                         dim.bound ? 0 : dim.size - (pieces - 1) * sizes[axis]};
        range->extent = used_size(e, t->entry, nest->call_words, dim);
        if (t->tiles_at_once && axis == nest->kernel->row_axis) {
            out_starts[axis] = cut_in_shares(t, range, dim);
            continue;
        }
        if (pieces == 1)
            continue;
        Value piece = t->tile;
        if (nest->kernel->placement == PLACE_ALONE) {
            piece = LLVMBuildUDiv(e->builder, piece, integer(e, tiles_before), "");
            piece = LLVMBuildURem(e->builder, piece, integer(e, pieces), "");
            tiles_before *= pieces;
        }
        out_starts[axis] = scaled(e, piece, range->size);
        Value full = integer(e, range->size);
        range->extent = range->last == range->size
                            ? full
                            : at_most(e, subtract(e, range->extent, out_starts[axis]), full);
    }
}

static int64_t to_next_step(const TaskCode *t, const Access *access) {
    const Control *control = &t->loop->control;
    return access->loop_strides[control->depth] * (control->reverse ? -1 : 1);
}

static bool has_matmul(const Steps *steps) {
    FOR_EACH (step, *steps)
        if ((*step)->kernel && (*step)->kernel->kind == KERNEL_MATMUL)
            return true;
    return false;
}

static Errands errands_after(const TaskCode *t, const Steps *steps, int position) {
    Emitter *e = t->emitter;
    Errands errands = {0};
    bool is_body = t->loop && steps == &t->loop->bodies[0];
    Sequence sequence = {e->machine->isa, t->task, steps, is_body ? &t->loop->control : NULL};
    Needs needs = needs_after(e->compiler, &sequence, position);
    FOR_EACH (need, needs) {
        Nest nest = {t->entry, need->kernel, .range_count = need->kernel->axis_count,
                     .call_words = space_address(t, SPACE_CALL, 0)};
        Value starts[MAX_AXES] = {0};
        cut_ranges(t, &nest, starts);
        Access access = *need->access;
        access.offset += need->is_in_next_step ? to_next_step(t, &access) : 0;
        PUSH(e->compiler, errands, (Errand){access_base(t, &access, starts), need->area});
    }
    return errands;
}

static void emit_kernel_step(const TaskCode *t, const Steps *steps, int position) {
    Emitter *e = t->emitter;
    const Kernel *kernel = steps->items[position]->kernel;
    Nest nest = {t->entry, kernel, .range_count = kernel->axis_count,
                 .streams = NEW_ARRAY(e->compiler, Stream, kernel->accesses.count + 1),
                 .call_words = space_address(t, SPACE_CALL, 0)};
    if (kernel->kind == KERNEL_MATMUL || kernel->kind == KERNEL_SORT)
        nest.workspace =
            advance(e, e->i8, t->parameters[LOCAL], integer(e, t->task->workspace_offset));
    if (kernel->kind == KERNEL_MATMUL && m_size(kernel) >= SHORT_TILE_ROWS)
        nest.errands = errands_after(t, steps, position);
    Value starts[MAX_AXES] = {0};
    cut_ranges(t, &nest, starts);
    bool fetches_ahead = t->loop && !has_matmul(steps);
    Branch guards[MAX_AXES];
    int guard_count = 0;
    for (int axis = 0; axis < kernel->axis_count; axis++)
        if (starts[axis] && kernel->axes[axis].extent.bound)
            guards[guard_count++] = if_begin(e, less(e, integer(e, 0), nest.ranges[axis].extent));
    for (int i = 0; i < kernel->accesses.count; i++) {
        const Access *access = &kernel->accesses.items[i];
        nest.streams[i].base = access_base(t, access, starts);
        memcpy(nest.streams[i].strides, access->strides, sizeof access->strides);
        if (fetches_ahead && (is_distant(access->buffer) || kernel_writes(kernel, i)))
            nest.streams[i].to_next_step = to_next_step(t, access);
    }
    emit_kernel_call(e, &nest);
    while (guard_count)
        if_end(e, &guards[--guard_count]);
}

static void emit_steps(TaskCode *t, const Steps *steps);

static void emit_loop_step(TaskCode *t, const Step *step) {
    Emitter *e = t->emitter;
    const Control *control = &step->control;
    Loop loop = repeat_begin(e, integer(e, 0), integer(e, control->count), 1);
    t->steps[control->depth] =
        control->reverse ? subtract(e, integer(e, control->count - 1), loop.index) : loop.index;
    const Step *outer = t->loop;
    t->loop = step;
    emit_steps(t, &step->bodies[0]);
    t->loop = outer;
    t->steps[control->depth] = NULL;
    loop_end(e, &loop);
}

static void emit_if_step(TaskCode *t, const Step *step) {
    Emitter *e = t->emitter;
    Value address = access_base(t, &step->control.condition, (Value[MAX_AXES]){0});
    Branch branch = if_begin(e, load_scalar(e, BOOL, address));
    emit_steps(t, &step->bodies[0]);
    if_else(e, &branch);
    emit_steps(t, &step->bodies[1]);
    if_end(e, &branch);
}

static void emit_inline(TaskCode *t, const Steps *steps) {
    FOR_EACH (step, *steps)
        switch ((*step)->kind) {
        case STEP_KERNEL: emit_kernel_step(t, steps, (int)(step - steps->items)); break;
        case STEP_LOOP: emit_loop_step(t, *step); break;
        case STEP_IF: emit_if_step(t, *step); break;
        case STEP_RANK_SUM: fail_internal(t->emitter->compiler, "a collective is within a task");
        }
}

static void emit_part(const TaskCode *t, const Steps *steps) {
    Emitter *e = t->emitter;
    TaskCode inside = *t;
    Value *places[MAX_LOOP_DEPTH + 5] = {&inside.parameters[FRAME], &inside.parameters[LOCAL],
                                         &inside.member, &inside.tile, &inside.tiles_at_once};
    for (int depth = 0; depth < MAX_LOOP_DEPTH; depth++)
        places[COUNT(places) - MAX_LOOP_DEPTH + depth] = &inside.steps[depth];
    Value arguments[COUNT(places)];
    LLVMTypeRef types[COUNT(places)];
    int count = 0;
    for (int i = 0; i < COUNT(places); i++)
        if (*places[i]) {
            places[count] = places[i];
            arguments[count] = *places[i];
            types[count++] = LLVMTypeOf(*places[i]);
        }
    const char *name = string_format(e->compiler, "%s_part%d", t->symbol, (*t->part_count)++);
    Function function = function_begin(e, name, e->nothing, types, count);
    for (int i = 0; i < count; i++)
        *places[i] = LLVMGetParam(function.value, (unsigned)i);
    emit_inline(&inside, steps);
    function_end(e, &function, NULL);
    call(e, function.value, arguments, count);
}

static void count_accesses(Kernel *kernel, int64_t repeats, void *total) {
    (void)repeats;
    *(int64_t *)total += kernel->accesses.count;
}

static void emit_steps(TaskCode *t, const Steps *steps) {
    int64_t accesses = 0;
    steps_visit(steps, count_accesses, &accesses);
    if (accesses <= LONG_TASK_ACCESSES) {
        emit_inline(t, steps);
        return;
    }
    for (int first = 0, end = 0; first < steps->count; first = end) {
        for (accesses = 0; end < steps->count && accesses < PART_ACCESSES; end++)
            steps_visit(&(Steps){&steps->items[end], 1}, count_accesses, &accesses);
        emit_part(t, &(Steps){&steps->items[first], end - first});
    }
}

static const Kernel *alone_kernel(const Task *task) {
    const Kernel *first = task->steps.items[0]->kernel;
    return first && first->placement == PLACE_ALONE ? first : NULL;
}

static int64_t count_tiles(const TaskCode *t) {
    const Kernel *kernel = alone_kernel(t->task);
    if (!kernel)
        return t->task->members * ceil_div(t->task->rows, t->share);
    int64_t sizes[MAX_AXES], tiles = 1;
    tile_sizes(t->emitter->machine->isa, t->task, kernel, sizes);
    for (int axis = 0; axis < kernel->axis_count; axis++)
        tiles *= ceil_div(kernel->axes[axis].extent.size, sizes[axis]);
    return tiles;
}

CpuTaskCode emit_task(Emitter *e, const Entry *entry, const Task *task, const char *symbol) {
    TaskCode t = {e,         entry,
                  task,      symbol,
                  &(int){0}, .share = alone_kernel(task) ? task->tile_rows : share_rows(task)};
    CpuTaskCode code = {task, symbol, count_tiles(&t), task->members * steps_cost(&task->steps)};
    LLVMTypeRef types[] = {e->pointer, e->pointer, e->i64, e->i64};
    Function function = function_begin(e, symbol, e->nothing, types, PARAMETER_COUNT);
    LLVMGetParams(function.value, t.parameters);
    Loop tiles = code.tiles == 1
                     ? repeat_begin(e, integer(e, 0), integer(e, 1), 1)
                     : loop_begin(e, t.parameters[FIRST_TILE], t.parameters[END_TILE], 1);
    t.tile = tiles.index;
    if (task->members > 1) {
        Value each = integer(e, tiles_per_member(task));
        t.member = LLVMBuildUDiv(e->builder, tiles.index, each, "");
        t.tile = LLVMBuildURem(e->builder, tiles.index, each, "");
    }
    if (t.share < task->tile_rows) {
        Value remaining = subtract(e, tiles.end, t.tile);
        t.tiles_at_once = integer(e, 1);
        for (int64_t shares = 2; shares * t.share <= task->tile_rows; shares *= 2)
            t.tiles_at_once = choose(e, less(e, remaining, integer(e, shares)), t.tiles_at_once,
                                     integer(e, shares));
        tiles.step = t.tiles_at_once;
    }
    emit_steps(&t, &task->steps);
    loop_end(e, &tiles);
    function_end(e, &function, NULL);
    return code;
}

/* Emits a body inside its loops. Each instruction goes into the outermost loop that it can, and
 * stays a scalar if it is the same in every lane. */
#include "codegen/llvm/emit/nest.h"

#include "base/numbers.h"
#include "codegen/llvm/emit/compute.h"
#include "codegen/llvm/emit/lookahead.h"
#include "codegen/llvm/emit/memory.h"
#include "codegen/llvm/emit/scatter.h"
#include "codegen/llvm/emit/vmath.h"
#include "codegen/llvm/schedule/widths.h"
#include "ir/faults.h"
#include "ir/scalar.h"

enum { SHORT_BODY = 8 }; /* Worth emitting twice, to spare the whole vectors their mask. */

/* Worth compiling a long op again, so that what is the same at each point leaves the loop. */
enum { MANY_POINTS = 64 << 10 };

typedef struct {
    int depth; /* The loops around it. */
    bool varies;
    Value value;
    Value wide;  /* The value in every lane. */
    Value total; /* The variable of an INSTR_REDUCE or an INSTR_RUNNING. */
} Slot;

typedef struct {
    Emitter *emitter;
    Nest nest;
    Vectors vectors;
    const Instr *body;
    int count;
    Slot *slots;
    const int *widths;
    int result_depth; /* The loops around the reduced ones. */
    Value indices[MAX_AXES];
    Value mask;
    int mask_count; /* The lanes that are on, or 0 if that is not always the same. */
} Map;

static void depend_on(Slot *slot, const Slot *other) {
    slot->depth = other->depth > slot->depth ? other->depth : slot->depth;
    slot->varies |= other->varies;
}

static void place_instructions(Map *m) {
    for (int i = 0; i < m->count; i++) {
        const Instr *instr = &m->body[i];
        const Stream *stream = nest_stream(&m->nest, instr);
        Slot *slot = &m->slots[i];
        for (int range = 0; range < m->nest.range_count; range++)
            if (instr_writes(instr) || instr->kind == INSTR_RUNNING ||
                (stream && stream->strides[range]))
                depend_on(slot, &(Slot){range + 1, range == m->vectors.range});
        for (int j = 0; j < COUNT(instr->args); j++)
            if (instr->args[j] != NO_VALUE)
                depend_on(slot, &m->slots[instr->args[j]]);
        if (instr->at != NO_VALUE)
            depend_on(slot, &m->slots[instr->at]);
    }
}

/* An i64 comes in the width that `user` works in. */
static Value operand(const Map *m, const Instr *user, int position, bool as_vector) {
    const Slot *slot = &m->slots[position];
    Value value = slot->value;
    if (m->body[position].dtype == I64)
        value = resized(m->emitter, value, m->widths[user - m->body]);
    if (!as_vector || slot->varies)
        return value;
    return value == slot->value ? slot->wide : splat(m->emitter, value, m->vectors.lanes);
}

static Value offset_of(Map *m, const Stream *stream) {
    Value offset = NULL;
    for (int range = 0; range < m->nest.range_count; range++) {
        if (!stream->strides[range])
            continue;
        Value term = scaled(m->emitter, m->indices[range], stream->strides[range]);
        offset = offset ? add(m->emitter, offset, term) : term;
    }
    return offset ? offset : integer(m->emitter, 0);
}

static Lanes lanes_at(Map *m, const Instr *instr, bool varies) {
    Emitter *e = m->emitter;
    const Stream *stream = nest_stream(&m->nest, instr);
    Value address = advance(e, memory_type(e, instr->dtype), stream->base, offset_of(m, stream));
    if (!varies)
        return (Lanes){instr->dtype, address, .lanes = 1};
    return (Lanes){instr->dtype,     address,
                   m->vectors.lanes, stream->strides[m->vectors.range],
                   .mask = m->mask,  .count = m->mask_count};
}

static Value both(Emitter *e, Value mask, Value flags) {
    return mask ? LLVMBuildAnd(e->builder, mask, flags, "") : flags;
}

/* Of the lanes that fail, as far as a fault's mark can hold it. */
static Value largest_index(Emitter *e, Value index, Value fails) {
    Value least = integer_like(e, index, -FAULT_LARGEST_INDEX);
    if (lane_count(index) > 1)
        index =
            intrinsic(e, "llvm.vector.reduce.smax", (Value[]){choose(e, fails, index, least)}, 1);
    return at_least(e, at_most(e, index, integer(e, FAULT_LARGEST_INDEX)),
                    integer(e, -FAULT_LARGEST_INDEX));
}

static void raise_unless(Map *m, const Instr *instr, Value holds, int64_t fault) {
    Emitter *e = m->emitter;
    Value fails =
        both(e, lane_count(holds) > 1 ? m->mask : NULL, LLVMBuildNot(e->builder, holds, ""));
    Branch branch = if_rarely(e, any_lane(e, fails));
    Value word = advance(e, e->i64, m->nest.call_words, integer(e, CALL_FAULTS + fault));
    Value mark = m->nest.fault_marks[instr - m->body];
    if (instr->at != NO_VALUE)
        mark = add(e, mark, largest_index(e, operand(m, instr, instr->at, false), fails));
    LLVMBuildAtomicRMW(e->builder, LLVMAtomicRMWBinOpMax, word, mark, LLVMAtomicOrderingMonotonic,
                       false);
    if_end(e, &branch);
}

/* Adds the instruction's index to the lanes, as 0 where it is bad. Returns where it is good, or
 * NULL if that is known. */
static Value apply_index(Map *m, const Instr *instr, Lanes *lanes) {
    Emitter *e = m->emitter;
    const Access *access = &m->nest.kernel->accesses.items[instr->access];
    Value index = operand(m, instr, instr->at, false);
    Value is_good = NULL;
    if (!instr->is_in_range) {
        Value size = used_size(e, m->nest.entry, m->nest.call_words, access->indirect_extent);
        is_good =
            LLVMBuildICmp(e->builder, LLVMIntULT, index, splat(e, size, lane_count(index)), "");
        raise_unless(m, instr, is_good, FAULT_INDEX);
        index = choose(e, is_good, index, integer_like(e, index, 0));
    }
    Value offset = scaled(e, index, access->indirect_stride);
    if (lane_count(index) > 1)
        lanes->offsets = offset;
    else
        lanes->address = advance(e, memory_type(e, instr->dtype), lanes->address, offset);
    return is_good;
}

static Value emit_load(Map *m, const Instr *instr, bool varies) {
    Lanes lanes = lanes_at(m, instr, varies);
    if (instr->at == NO_VALUE) {
        prefetch_for(m->emitter, &m->nest, m->vectors, instr, &lanes);
        return load_lanes(m->emitter, &lanes);
    }
    Value is_good = apply_index(m, instr, &lanes);
    Value value = load_lanes(m->emitter, &lanes);
    return is_good ? choose(m->emitter, is_good, value, LLVMConstNull(LLVMTypeOf(value))) : value;
}

static Lanes source_of(Map *m, int position) {
    const Kernel *kernel = m->nest.kernel;
    const Instr *load = &m->body[position];
    if (load->kind != INSTR_LOAD || load->at != NO_VALUE || !m->slots[position].varies ||
        kernel_writes_buffer(kernel, kernel->accesses.items[load->access].buffer))
        return (Lanes){0};
    return lanes_at(m, load, true);
}

static void emit_store(Map *m, const Instr *instr, bool varies) {
    Emitter *e = m->emitter;
    Lanes lanes = lanes_at(m, instr, varies);
    Value is_good = instr->at == NO_VALUE ? NULL : apply_index(m, instr, &lanes);
    Branch branch = {0};
    if (is_good && lanes.offsets)
        lanes.mask = both(e, lanes.mask, is_good);
    else if (is_good)
        branch = if_begin(e, is_good);
    prefetch_for(e, &m->nest, m->vectors, instr, &lanes);
    Value value = operand(m, instr, instr->args[0], varies);
    Sources sources = {0};
    if (lanes.offsets)
        sources = (Sources){source_of(m, instr->at), source_of(m, instr->args[0]),
                            m->nest.kernel->accesses.items[instr->access].indirect_stride};
    update_lanes(e, &lanes, instr->kind == INSTR_ACCUMULATE ? instr->op : REPLACE, value, &sources);
    if (branch.next)
        if_end(e, &branch);
}

static Value emit_index(Map *m, const Instr *instr, bool varies) {
    Emitter *e = m->emitter;
    const Stream *stream = nest_stream(&m->nest, instr);
    Value first =
        resized(e, add(e, stream->base, offset_of(m, stream)), m->widths[instr - m->body]);
    if (!varies)
        return first;
    int lanes = m->vectors.lanes;
    return add(e, splat(e, first, lanes),
               ramp(LLVMTypeOf(first), lanes, 0, stream->strides[m->vectors.range]));
}

static bool sums_across_lanes(const Map *m) {
    return m->vectors.range >= m->result_depth;
}

/* The planner splits most long sums, but not those over a bounded dimension. A running sum in
 * float32 could fall at a term of zero, since each lane adds in an order of its own. */
static bool sums_in_double(const Map *m, const Instr *instr) {
    int64_t chain = 1;
    for (int range = m->result_depth; range < m->nest.range_count; range++)
        chain *=
            ceil_div(m->nest.ranges[range].size, range == m->vectors.range ? m->vectors.lanes : 1);
    return instr_multiplies_in_double(instr) ||
           (instr->op == OP_ADD && is_float(instr->dtype) &&
            (chain > LONG_CHAIN || instr->kind == INSTR_RUNNING));
}

static Value with_precision(Emitter *e, Value value, LLVMTypeRef element) {
    return LLVMBuildFPCast(e->builder, value, lanes_of(element, lane_count(value)), "");
}

static void emit_combine(Map *m, const Instr *instr, Value variable) {
    Emitter *e = m->emitter;
    const Instr *term = &m->body[instr->args[0]];
    Value total = variable_get(e, variable), next;
    if (sums_in_double(m, instr))
        next = add(e, total, with_precision(e, operand(m, instr, instr->args[0], true), e->f64));
    else if (instr->op == OP_ADD && is_float(instr->dtype) && term->kind == INSTR_COMPUTE &&
             term->op == OP_MUL)
        next = multiply_add(e, m->slots[term->args[0]].wide, m->slots[term->args[1]].wide, total);
    else
        next = emit_compute(e, instr->op, instr->dtype,
                            (Value[]){total, operand(m, instr, instr->args[0], true)});
    variable_set(e, variable,
                 m->mask && sums_across_lanes(m) ? choose(e, m->mask, next, total) : next);
}

static Value identity_of(Map *m, const Instr *instr) {
    Emitter *e = m->emitter;
    Value one = emit_constant(e, instr->dtype, scalar_identity(instr->op, instr->dtype));
    return splat(e, sums_in_double(m, instr) ? with_precision(e, one, e->f64) : one,
                 m->vectors.lanes);
}

static Value emit_running(Map *m, const Instr *instr, Value variable) {
    Emitter *e = m->emitter;
    Value term = operand(m, instr, instr->args[0], true), total = variable_get(e, variable);
    if (sums_in_double(m, instr))
        term = with_precision(e, term, e->f64);
    Value passed = term;
    if (sums_across_lanes(m)) {
        int lanes = m->vectors.lanes;
        term = prefix_lanes(e, instr->op, instr->dtype, term, identity_of(m, instr));
        passed =
            splat(e, LLVMBuildExtractElement(e->builder, term, integer(e, lanes - 1), ""), lanes);
    }
    variable_set(e, variable, emit_compute(e, instr->op, instr->dtype, (Value[]){total, passed}));
    Value running = emit_compute(e, instr->op, instr->dtype, (Value[]){total, term});
    return sums_in_double(m, instr) ? with_precision(e, running, e->f32) : running;
}

static Value emit_operation(Map *m, const Instr *instr, bool varies) {
    Value operands[COUNT(instr->args)] = {0};
    for (int i = 0; i < op_input_count(instr->op); i++)
        operands[i] = operand(m, instr, instr->args[i], varies);
    if (is_called(instr->op) && varies && kernel_points(m->nest.kernel) >= MANY_POINTS)
        return emit_costly_inline(m->emitter, instr->op, operands);
    Value value = emit_compute(m->emitter, instr->op, instr->dtype, operands);
    return instr->dtype == I64 ? resized(m->emitter, value, m->widths[instr - m->body]) : value;
}

/* Returns its value, if it has one. */
static Value emit_instruction(Map *m, const Instr *instr, const Slot *slot) {
    switch (instr->kind) {
    case INSTR_CONST: return emit_constant(m->emitter, instr->dtype, instr->value);
    case INSTR_INDEX: return emit_index(m, instr, slot->varies);
    case INSTR_LOAD:
    case INSTR_PRODUCT: return emit_load(m, instr, slot->varies);
    case INSTR_COMPUTE: return emit_operation(m, instr, slot->varies);
    case INSTR_STORE:
    case INSTR_ACCUMULATE: emit_store(m, instr, slot->varies); break;
    case INSTR_REDUCE: emit_combine(m, instr, slot->total); break;
    case INSTR_RUNNING: return emit_running(m, instr, slot->total);
    case INSTR_REQUIRE:
        raise_unless(m, instr, m->slots[instr->args[0]].value, instr->value.i);
        break;
    }
    return NULL;
}

static Value total_so_far(Map *m, const Instr *instr, Value identity) {
    Emitter *e = m->emitter;
    bool varies = m->vectors.range != NO_VALUE && !sums_across_lanes(m);
    Lanes lanes = lanes_at(m, instr, varies);
    Value stored = load_lanes(e, &lanes);
    return sums_across_lanes(m)
               ? LLVMBuildInsertElement(e->builder, identity, stored, integer(e, 0), "")
               : stored;
}

static void start_totals(Map *m) {
    Emitter *e = m->emitter;
    for (int i = 0; i < m->count; i++) {
        const Instr *instr = &m->body[i];
        if (instr->kind != INSTR_REDUCE && instr->kind != INSTR_RUNNING)
            continue;
        Value start = identity_of(m, instr);
        if (m->nest.resumes)
            start = choose(e, m->nest.resumes, total_so_far(m, instr, start), start);
        m->slots[i].total = variable_new(e, LLVMTypeOf(start));
        variable_set(e, m->slots[i].total, start);
    }
}

static void store_totals(Map *m) {
    for (int i = 0; i < m->count; i++) {
        const Instr *instr = &m->body[i];
        if (instr->kind != INSTR_REDUCE)
            continue;
        Value total = variable_get(m->emitter, m->slots[i].total);
        if (sums_in_double(m, instr))
            total = with_precision(m->emitter, total, m->emitter->f32);
        if (sums_across_lanes(m))
            total = reduce_lanes(m->emitter, instr->op, instr->dtype, total);
        Lanes lanes = lanes_at(m, instr, lane_count(total) > 1);
        store_lanes(m->emitter, &lanes, total);
    }
}

static void emit_depth(Map *m, int depth);

/* The lanes that a range's partial vector has, or 0 if that varies. */
static int fixed_remainder(const Range *range, int lanes) {
    int usual = (int)(range->size % lanes), last = (int)(range->last % lanes);
    bool half_differs = range_half(range) % lanes;
    return range->last && !half_differs && (usual == last || !usual || !last) ? usual | last : 0;
}

static void emit_loop(Map *m, int depth, Value first, Value end, bool is_masked) {
    Emitter *e = m->emitter;
    int step = depth == m->vectors.range ? m->vectors.lanes : 1;
    bool is_whole_range = first == integer(e, 0) && end == m->nest.ranges[depth].extent;
    Loop loop = (is_whole_range ? repeat_begin : loop_begin)(e, first, end, step);
    m->indices[depth] = loop.index;
    if (is_masked) {
        const Range *range = &m->nest.ranges[depth];
        bool is_only_remainder = !is_whole_range || range->size < step;
        m->mask_count = is_only_remainder ? fixed_remainder(range, step) : 0;
        Value count = m->mask_count ? integer(e, m->mask_count) : subtract(e, end, loop.index);
        m->mask = first_lanes(e, count, step);
    }
    emit_depth(m, depth + 1);
    if (is_masked) {
        m->mask = NULL;
        m->mask_count = 0;
    }
    loop_end(e, &loop);
}

static void emit_range(Map *m, int depth) {
    Emitter *e = m->emitter;
    const Range *range = &m->nest.ranges[depth];
    int lanes = depth == m->vectors.range ? m->vectors.lanes : 1;
    Value zero = integer(e, 0);
    if (range_is_multiple(range, lanes)) {
        emit_loop(m, depth, zero, range->extent, false);
    } else if (range->size <= lanes || (e->machine->isa->has_masks && m->count > SHORT_BODY)) {
        emit_loop(m, depth, zero, range->extent, true);
    } else {
        Value over = LLVMBuildURem(e->builder, range->extent, integer(e, lanes), "");
        Value whole = subtract(e, range->extent, over);
        emit_loop(m, depth, zero, whole, false);
        emit_loop(m, depth, whole, range->extent, true);
    }
}

/* The condition without which the reduced loops have nothing to do, or NULL. That is so if they
 * only sum `where(condition, term, 0)`, and the condition is known outside them. */
static Value condition_for_terms(const Map *m) {
    int condition = NO_VALUE;
    for (int i = 0; i < m->count; i++) {
        const Instr *instr = &m->body[i];
        bool has_effect = instr_writes(instr) || instr_can_fault(instr);
        if (!has_effect || m->slots[i].depth <= m->result_depth)
            continue;
        if (instr->kind != INSTR_REDUCE || instr->op != OP_ADD || condition != NO_VALUE)
            return NULL;
        const Instr *term = &m->body[instr->args[0]];
        if (term->kind != INSTR_COMPUTE || term->op != OP_WHERE ||
            m->body[term->args[2]].kind != INSTR_CONST || m->body[term->args[2]].value.i != 0)
            return NULL;
        condition = term->args[0];
    }
    bool is_known = condition != NO_VALUE && m->slots[condition].depth <= m->result_depth;
    return is_known ? m->slots[condition].value : NULL;
}

static void emit_depth(Map *m, int depth) {
    if (depth == m->result_depth)
        start_totals(m);
    for (int i = 0; i < m->count; i++) {
        Slot *slot = &m->slots[i];
        if (slot->depth != depth)
            continue;
        slot->wide = slot->value = emit_instruction(m, &m->body[i], slot);
        if (slot->value && !slot->varies)
            slot->wide = splat(m->emitter, slot->value, m->vectors.lanes);
    }
    Value condition = depth == m->result_depth ? condition_for_terms(m) : NULL;
    Branch branch = condition ? if_begin(m->emitter, any_lane(m->emitter, condition)) : (Branch){0};
    if (depth < m->nest.range_count)
        emit_range(m, depth);
    if (condition)
        if_end(m->emitter, &branch);
    if (depth == m->result_depth)
        store_totals(m);
}

void emit_map(Emitter *e, const Nest *nest) {
    const Kernel *kernel = nest->kernel;
    Map m = {e, nest_copy(e->compiler, nest), .count = kernel->body.count};
    m.slots = NEW_ARRAY(e->compiler, Slot, m.count);
    m.widths = integer_widths(e->compiler, kernel);
    m.vectors = vectorise(e, &m.nest);
    m.body = m.nest.kernel->body.items;
    while (m.result_depth < m.nest.range_count &&
           m.nest.ranges[m.result_depth].role != AXIS_REDUCED)
        m.result_depth++;
    place_instructions(&m);
    emit_depth(&m, 0);
}

#include "codegen/llvm/emit/kernel.h"

#include "base/numbers.h"
#include "codegen/llvm/schedule/staging.h"
#include "codegen/llvm/schedule/widths.h"
#include "ir/faults.h"

#include <inttypes.h>

static uint64_t hash_ints(uint64_t hash, const int64_t *values, int count) {
    for (int i = 0; i < count; i++)
        hash = hash_int(hash, values[i]);
    return hash;
}

/* Of everything that the kernel's code depends on. */
static uint64_t hash_nest(Compiler *c, const Nest *nest) {
    const Kernel *kernel = nest->kernel;
    const int64_t header[] = {kernel->kind,       kernel->placement,   kernel->panel,
                              kernel->reverse,    kernel->op,          nest->range_count,
                              kernel->body.count, kernel->is_rectified};
    uint64_t hash = hash_ints(HASH_START, header, COUNT(header));
    for (int i = 0; i < nest->range_count; i++) {
        const Range *range = &nest->ranges[i];
        const int64_t facts[] = {range->role, range->size, range->last,
                                 kernel->axes[i].extent.size};
        hash = hash_ints(hash, facts, COUNT(facts));
    }
    FOR_EACH (access, kernel->accesses) {
        Dim extent = access->indirect_extent;
        int64_t limit = extent.bound ? nest->entry->bounds.items[extent.bound - 1].limit : 0;
        const int64_t facts[] = {access->indirect_stride,
                                 extent.size,
                                 extent.bound,
                                 limit,
                                 is_distant(access->buffer),
                                 is_beyond_l2(access->buffer),
                                 kernel_writes_buffer(kernel, access->buffer),
                                 nest->streams[access - kernel->accesses.items].to_next_step,
                                 access->buffer ? access->buffer->dtype : I64};
        hash = hash_ints(hash_ints(hash, facts, COUNT(facts)),
                         nest->streams[access - kernel->accesses.items].strides, MAX_AXES);
    }
    const int *widths = integer_widths(c, kernel);
    FOR_EACH (instr, kernel->body) {
        hash = hash_int(hash, widths[instr - kernel->body.items]);
        const int64_t facts[] = {instr->kind,    instr->dtype,   instr->op,
                                 instr->args[0], instr->args[1], instr->args[2],
                                 instr->at,      instr->value.i, instr->is_in_range};
        hash = hash_ints(hash, facts, COUNT(facts));
    }
    FOR_EACH (errand, nest->errands) {
        const int64_t facts[] = {errand->area.rows, errand->area.row_bytes, errand->area.stride};
        hash = hash_ints(hash, facts, COUNT(facts));
    }
    return hash;
}

static Value *list_fault_marks(Emitter *e, const Kernel *kernel) {
    Value *marks = NEW_ARRAY(e->compiler, Value, kernel->body.count);
    for (int i = 0; i < kernel->body.count; i++)
        if (instr_can_fault(&kernel->body.items[i]))
            marks[i] = integer(e, fault_mark(kernel->body.items[i].site, 0));
    return marks;
}

typedef VEC(Value *) Places;

/* The places in the nest that hold a value from the caller. */
static Places list_arguments(Compiler *c, Nest *nest) {
    Places places = {0};
    for (int i = 0; i < nest->kernel->accesses.count; i++)
        PUSH(c, places, &nest->streams[i].base);
    for (int i = 0; i < nest->range_count; i++)
        if (nest->ranges[i].last != nest->ranges[i].size)
            PUSH(c, places, &nest->ranges[i].extent);
    PUSH(c, places, &nest->call_words);
    for (int i = 0; i < nest->kernel->body.count; i++)
        if (nest->fault_marks[i])
            PUSH(c, places, &nest->fault_marks[i]);
    if (nest->workspace)
        PUSH(c, places, &nest->workspace);
    FOR_EACH (errand, nest->errands)
        PUSH(c, places, &errand->start);
    return places;
}

void emit_kernel_call(Emitter *e, const Nest *nest) {
    static NestEmitter *const emitters[] = {[KERNEL_MAP] = emit_lone_map,
                                            [KERNEL_MATMUL] = emit_matmul,
                                            [KERNEL_PACK] = emit_pack,
                                            [KERNEL_SORT] = emit_sort};
    Compiler *c = e->compiler;
    Nest inside = nest_copy(c, nest);
    inside.fault_marks = list_fault_marks(e, nest->kernel);
    Places places = list_arguments(c, &inside);
    Value *arguments = NEW_ARRAY(c, Value, places.count);
    LLVMTypeRef *types = NEW_ARRAY(c, LLVMTypeRef, places.count);
    for (int i = 0; i < places.count; i++) {
        arguments[i] = *places.items[i];
        types[i] = LLVMTypeOf(arguments[i]);
    }
    KernelKind kind = nest->kernel->kind;
    const char *name =
        string_format(c, "polc_%s_%016" PRIx64, kernel_kind_word(kind), hash_nest(c, nest));
    Function function = function_begin(e, name, e->nothing, types, places.count);
    if (function.is_new) {
        for (int i = 0; i < places.count; i++)
            *places.items[i] = LLVMGetParam(function.value, (unsigned)i);
        emitters[kind](e, &inside);
        function_end(e, &function, NULL);
    }
    call(e, function.value, arguments, places.count);
}

void emit_transfer(Emitter *e, const Nest *within, int operand, const int *order, int panel,
                   Stream to) {
    const Stream *source = &within->streams[operand];
    Stream from = {source->base, {source->strides[order[0]], source->strides[order[1]]}};
    Buffer workspace = {.dtype = F32, .space = SPACE_LOCAL};
    Access accesses[] = {{within->kernel->accesses.items[operand].buffer}, {&workspace}};
    Instr body[] = {{INSTR_LOAD, F32, 0, {NO_VALUE, NO_VALUE, NO_VALUE}, NO_VALUE, 0},
                    {INSTR_STORE, F32, 0, {0, NO_VALUE, NO_VALUE}, NO_VALUE, 1}};
    Kernel kernel = {.kind = panel ? KERNEL_PACK : KERNEL_MAP,
                     .accesses = {accesses, COUNT(accesses)},
                     .body = {body, panel ? 0 : COUNT(body)},
                     .panel = panel};
    Nest nest = {within->entry,
                 &kernel,
                 {within->ranges[order[0]], within->ranges[order[1]]},
                 2,
                 (Stream[]){from, to, {0}},
                 within->call_words};
    nest.ranges[0].role = nest.ranges[1].role = AXIS_PARALLEL;
    emit_kernel_call(e, &nest);
}

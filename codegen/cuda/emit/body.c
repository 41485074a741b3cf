/* Lines, expressions, and the instructions of a kernel's body. */
#include "codegen/cuda/emit/emit.h"

#include "base/numbers.h"
#include "codegen/cuda/schedule/loads.h"
#include "ir/faults.h"

#include <inttypes.h>
#include <math.h>
#include <string.h>

enum { ALL_AXES = (1 << MAX_AXES) - 1 };

static void PRINTF(3, 0) put_line(Emitter *e, const char *end, const char *format, va_list values) {
    text_printf(e->out, "%*s", format[0] == '#' ? 0 : 4 * e->indent, "");
    text_vprintf(e->out, format, values);
    text_printf(e->out, "%s\n", end);
}

void emit_line(Emitter *e, const char *format, ...) {
    va_list values;
    va_start(values, format);
    put_line(e, "", format, values);
    va_end(values);
}

void emit_open(Emitter *e, const char *format, ...) {
    va_list values;
    va_start(values, format);
    put_line(e, " {", format, values);
    va_end(values);
    e->indent++;
}

void emit_close(Emitter *e, const char *tail) {
    e->indent--;
    emit_line(e, "}%s", tail);
}

Pattern pattern_of(const char *text) {
    return (Pattern){text, hash_bytes(HASH_START, text, strlen(text))};
}

bool patterns_match(Pattern a, Pattern b) {
    return a.hash == b.hash && strcmp(a.text, b.text) == 0;
}

const char *buffer_name(const Emitter *e, const Buffer *buffer) {
    if (!e->numbering)
        return string_format(e->compiler, "b%d", buffer->id);
    FOR_EACH (known, e->numbering->buffers)
        if (*known == buffer)
            return string_format(e->compiler, "p%td", known - e->numbering->buffers.items);
    PUSH(e->compiler, e->numbering->buffers, buffer);
    return buffer_name(e, buffer);
}

const char *variable_expression(const Emitter *e, Variable variable) {
    Variables *variables = e->variables;
    if (!variables)
        return literal(e->compiler, I64, (Scalar){.i = variable.value});
    int place = variables->met.count - 1;
    while (place >= 0 && variables->met.items[place].owner != variable.owner)
        place--;
    if (place < 0) {
        place = variables->met.count;
        PUSH(e->compiler, variables->met, variable);
    }
    return variables->spellings ? variables->spellings[place]
                                : string_format(e->compiler, "varying%d", place);
}

int kernel_number(const Emitter *e, const Kernel *kernel) {
    if (!e->numbering)
        return kernel->id;
    FOR_EACH (known, e->numbering->kernels)
        if (*known == kernel)
            return (int)(known - e->numbering->kernels.items);
    PUSH(e->compiler, e->numbering->kernels, kernel);
    return e->numbering->kernels.count - 1;
}

const char *value_type(Dtype dtype) {
    return is_float(dtype) ? dtype_c_name(dtype) : dtype_name(dtype);
}

const char *stored_type(Dtype dtype) {
    return value_type(dtype == BOOL ? U8 : dtype);
}

const char *literal(Compiler *c, Dtype dtype, Scalar value) {
    if (!is_float(dtype))
        return value.i == INT64_MIN ? "(i64)(1ULL << 63)" : string_format(c, "%" PRId64, value.i);
    float rounded = (float)value.f;
    uint32_t bits;
    memcpy(&bits, &rounded, sizeof bits);
    if (rounded != floorf(rounded) || fabsf(rounded) > 1e6F || bits == 1U << 31)
        return string_format(c, "__uint_as_float(0x%08" PRIx32 ") /* %g */", bits, rounded);
    return string_format(c, "%d.0f", (int)rounded);
}

const char *dim_expression(const Emitter *e, Dim dim) {
    if (!dim.bound)
        return string_format(e->compiler, "%" PRId64, dim.size);
    int64_t factor = dim.size / e->list->plan->entry->bounds.items[dim.bound - 1].limit;
    return string_format(e->compiler, "(%s)words[%d] * %" PRId64,
                         dim.size > INT32_MAX ? "i64" : "int", CALL_BOUNDS + dim.bound - 1, factor);
}

static void add_term(const Emitter *e, Text *sum, const char *variable, int index, int64_t stride) {
    if (stride == 0)
        return;
    text_printf(sum, "%s%s", sum->size ? " + " : "", variable);
    if (index != NO_VALUE)
        text_printf(sum, "%d", index);
    if (stride != 1 || e->is_wide)
        text_printf(sum, " * %" PRId64 "%s", stride, e->is_wide ? "LL" : "");
}

/* The assembler joins accesses to shared memory whose alignment it can see. */
static const char *offset_expression(const Emitter *e, const Access *access) {
    if (!access->offset || !access->buffer || is_in_shared_memory(access->buffer))
        return string_format(e->compiler, "%" PRId64, access->offset);
    return variable_expression(e, (Variable){access, access->offset, e->is_wide});
}

const char *element_expression(const Emitter *e, const Access *access, unsigned axes) {
    const Tiling *tiling = e->tiling;
    Text sum = {e->compiler};
    for (int depth = 0; depth < MAX_LOOP_DEPTH; depth++)
        add_term(e, &sum, "t", depth, access->loop_strides[depth]);
    add_term(e, &sum, "member", NO_VALUE, access->member_stride);
    bool is_local = access->buffer && access->buffer->space == SPACE_LOCAL;
    if (tiling && tiling->row_axis != NO_VALUE && !is_local)
        add_term(e, &sum, "first_row", NO_VALUE, access->strides[tiling->row_axis]);
    for (int axis = 0; tiling && axis < tiling->kernel->axis_count; axis++)
        if ((axes >> axis & 1) && tiling->extents[axis] > 1)
            add_term(e, &sum, "i", axis, access->strides[axis]);
    if (access->offset || !sum.size)
        text_printf(&sum, "%s%s", sum.size ? " + " : "", offset_expression(e, access));
    return text_string(&sum);
}

const char *condition_expression(const Emitter *e, const Access *condition) {
    Emitter outside = {.compiler = e->compiler, .is_wide = true};
    return string_format(e->compiler, "%s[%s]", buffer_name(e, condition->buffer),
                         element_expression(&outside, condition, 0));
}

static const Instr *instr_at(const Emitter *e, int position) {
    return &e->tiling->kernel->body.items[position];
}

static const char *compute_expression(const Emitter *e, const Instr *instr) {
    int first = instr->args[0];
    if (instr->op == OP_CAST) {
        bool truncates =
            is_float(instr_at(e, first)->dtype) && !is_float(instr->dtype) && instr->dtype != BOOL;
        return string_format(e->compiler, truncates ? "(%s)truncate_to_i64(v%d)" : "(%s)v%d",
                             value_type(instr->dtype), first);
    }
    Text call = {e->compiler};
    text_printf(&call, "op_%s(", op_name(instr->op));
    for (int i = 0; i < op_input_count(instr->op); i++)
        text_printf(&call, "%sv%d", i ? ", " : "", instr->args[i]);
    text_printf(&call, ")");
    return text_string(&call);
}

const char *member_term(const Emitter *e, Address address) {
    return address.member_bytes
               ? string_format(e->compiler, " + blockIdx.y * %" PRId64 "LL", address.member_bytes)
               : "";
}

static void emit_require(Emitter *e, const Instr *instr, const char *condition, int fault) {
    const CudaEntry *code = &e->list->code;
    const Address words[] = {faults_address(e->list), words_address(e->list)};
    const char *mark = string_format(e->compiler, "%" PRId64 "LL", fault_mark(instr->site, 0));
    if (instr->at != NO_VALUE)
        mark = string_format(e->compiler, "%s + within((i64)v%d, %" PRId64 "LL)", mark, instr->at,
                             FAULT_LARGEST_INDEX);
    for (int i = 0; i <= code->reads_faults; i++)
        emit_line(e, "if (!%s) raise_fault((i64 *)(ports + %" PRId64 "%s) + %d, %s);", condition,
                  words[i].offset, member_term(e, words[i]), fault, mark);
}

/* The element that an instruction loads or stores. One that can fault is good only if okN. */
static const char *emit_element(Emitter *e, const Instr *instr, int position) {
    const Access *access = &e->tiling->kernel->accesses.items[instr->access];
    const char *element = element_expression(e, access, ALL_AXES);
    if (instr->at == NO_VALUE)
        return string_format(e->compiler, "%s[%s]", buffer_name(e, access->buffer), element);
    if (instr_can_fault(instr)) {
        emit_line(e, "const bool ok%d = (u64)v%d < (u64)(%s);", position, instr->at,
                  dim_expression(e, access->indirect_extent));
        emit_require(e, instr, string_format(e->compiler, "ok%d", position), FAULT_INDEX);
    }
    return string_format(e->compiler, "%s[%s + v%d * %" PRId64 "]", buffer_name(e, access->buffer),
                         element, instr->at, access->indirect_stride);
}

static void emit_write(Emitter *e, const Instr *instr, int position) {
    const char *element = emit_element(e, instr, position);
    const char *guard =
        instr_can_fault(instr) ? string_format(e->compiler, "if (ok%d) ", position) : "";
    if (instr_writes_alone(instr))
        guard = string_format(e->compiler, "%sif (v%d) ", guard, instr->args[1]);
    if (instr->kind == INSTR_STORE)
        emit_line(e, "%s%s = v%d;", guard, element, instr->args[0]);
    else
        emit_line(e, "%s%s = op_%s(v%d, %s);", guard, element, op_name(instr->op), instr->args[0],
                  element);
}

static const char *emit_load(Emitter *e, const Instr *instr, int position) {
    const char *element = emit_element(e, instr, position);
    if (!instr_can_fault(instr))
        return element;
    return string_format(e->compiler, "ok%d ? %s : 0", position, element);
}

static const char *constant_expression(const Emitter *e, const Instr *instr) {
    bool may_be_a_key = instr->dtype == I64 && instr->value.i != (int32_t)instr->value.i;
    return may_be_a_key ? variable_expression(e, (Variable){instr, instr->value.i, true})
                        : literal(e->compiler, instr->dtype, instr->value);
}

static void emit_instr(Emitter *e, const Instr *instr, int position) {
    const char *value = NULL;
    switch (instr->kind) {
    case INSTR_CONST: value = constant_expression(e, instr); break;
    case INSTR_INDEX:
        value = element_expression(e, &e->tiling->kernel->accesses.items[instr->access], ALL_AXES);
        break;
    case INSTR_LOAD: value = emit_load(e, instr, position); break;
    case INSTR_PRODUCT: value = "product"; break;
    case INSTR_COMPUTE: value = compute_expression(e, instr); break;
    case INSTR_STORE:
    case INSTR_ACCUMULATE: emit_write(e, instr, position); break;
    case INSTR_REDUCE:
        emit_line(e, "r%d = op_%s(r%d, v%d);", position, op_name(instr->op), position,
                  instr->args[0]);
        break;
    case INSTR_RUNNING:
        value = instr_multiplies_in_double(instr)
                    ? string_format(e->compiler, "(float)(r%d *= v%d)", position, instr->args[0])
                    : string_format(e->compiler, "r%d = op_%s(r%d, v%d)", position,
                                    op_name(instr->op), position, instr->args[0]);
        break;
    case INSTR_REQUIRE:
        emit_require(e, instr, string_format(e->compiler, "v%d", instr->args[0]),
                     (int)instr->value.i);
        break;
    }
    if (value)
        emit_line(e, "const %s v%d = %s;", value_type(instr->dtype), position, value);
}

static LoadTime time_of(const Emitter *e, int position) {
    return load_time(e->tiling->kernel, position, e->tiling->loop != NULL);
}

void emit_body_prologue(Emitter *e) {
    Text fields = {e->compiler};
    for (int position = 0; position < e->tiling->kernel->body.count; position++) {
        const Instr *instr = instr_at(e, position);
        if (time_of(e, position) == LOAD_ONCE) {
            const Access *access = &e->tiling->kernel->accesses.items[instr->access];
            emit_line(e, "const %s v%d = %s[%s];", value_type(instr->dtype), position,
                      buffer_name(e, access->buffer), offset_expression(e, access));
        } else if (time_of(e, position) == LOAD_EARLY) {
            text_printf(&fields, " %s v%d;", stored_type(instr->dtype), position);
        }
    }
    if (fields.size)
        emit_line(e, "struct Early {%s };", text_string(&fields));
}

void emit_early_loads(Emitter *e) {
    for (int position = 0; position < e->tiling->kernel->body.count; position++)
        if (time_of(e, position) == LOAD_EARLY)
            emit_line(e, "early.v%d = %s;", position,
                      emit_load(e, instr_at(e, position), position));
}

void emit_body(Emitter *e) {
    for (int position = 0; position < e->tiling->kernel->body.count; position++) {
        const Instr *instr = instr_at(e, position);
        LoadTime time = time_of(e, position);
        if (time == LOAD_EARLY)
            emit_line(e, "const %s v%d = early.v%d;", value_type(instr->dtype), position, position);
        else if (time == LOAD_IN_PLACE)
            emit_instr(e, instr, position);
    }
}

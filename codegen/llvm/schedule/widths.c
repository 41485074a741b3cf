#include "codegen/llvm/schedule/widths.h"

#include "base/numbers.h"

typedef struct {
    int64_t least, most;
} Interval;

static const Interval ANY = {INT64_MIN, INT64_MAX};

static int bits_for(Interval x) {
    if (x.least >= INT16_MIN && x.most <= INT16_MAX)
        return 16;
    return x.least >= INT32_MIN && x.most <= INT32_MAX ? 32 : 64;
}

static Interval hull(Interval x, Interval y) {
    return (Interval){min_i64(x.least, y.least), max_i64(x.most, y.most)};
}

static Interval between(int64_t a, int64_t b) {
    return (Interval){min_i64(a, b), max_i64(a, b)};
}

static Interval plus(Interval x, Interval y) {
    Interval sum;
    bool wraps = __builtin_add_overflow(x.least, y.least, &sum.least) ||
                 __builtin_add_overflow(x.most, y.most, &sum.most);
    return wraps ? ANY : sum;
}

static Interval times(Interval x, Interval y) {
    if (bits_for(hull(x, y)) == 64)
        return ANY;
    return hull(between(x.least * y.least, x.least * y.most),
                between(x.most * y.least, x.most * y.most));
}

static Interval negated(Interval x) {
    return times(x, (Interval){-1, -1});
}

/* Whatever has no more significant bits than both. */
static Interval any_bits_of(Interval x, Interval y) {
    Interval both = hull(x, y);
    int64_t ones = 0;
    while (ones < max_i64(both.most, ~both.least))
        ones = 2 * ones + 1;
    return (Interval){both.least < 0 ? ~ones : 0, ones};
}

static Interval masked(Interval x, Interval y) {
    if (x.least < 0 && y.least < 0)
        return any_bits_of(x, y);
    return (Interval){0,
                      min_i64(x.least < 0 ? INT64_MAX : x.most, y.least < 0 ? INT64_MAX : y.most)};
}

static Interval shifted(Interval x, Interval places) {
    if (places.least != places.most || places.least <= 0 || places.least >= 64)
        return ANY;
    return (Interval){0, (int64_t)((x.least < 0 ? UINT64_MAX : (uint64_t)x.most) >> places.least)};
}

static Interval of_computed(const Instr *instr, const Interval *known) {
    Interval x = known[instr->args[0]], y = known[instr->args[op_input_count(instr->op) > 1]];
    switch (instr->op) {
    case OP_CAST: return x;
    case OP_NEG: return negated(x);
    case OP_ABS: return hull(x, negated(x));
    case OP_ADD: return plus(x, y);
    case OP_SUB: return plus(x, negated(y));
    case OP_MUL: return times(x, y);
    case OP_DIV: return hull(x, y.least < 0 ? negated(x) : (Interval){0, 0});
    case OP_MAX: return (Interval){max_i64(x.least, y.least), max_i64(x.most, y.most)};
    case OP_MIN: return (Interval){min_i64(x.least, y.least), min_i64(x.most, y.most)};
    case OP_AND: return masked(x, y);
    case OP_OR:
    case OP_XOR: return any_bits_of(x, y);
    case OP_SHR: return shifted(x, y);
    case OP_WHERE: return hull(y, known[instr->args[2]]);
    default: return ANY;
    }
}

static Interval stepped(Interval start, int64_t stride, int64_t count) {
    return plus(start, times((Interval){stride, stride}, (Interval){0, count - 1}));
}

static Interval of_index(const Kernel *kernel, const Access *access) {
    Interval index = access->member_stride ? ANY : (Interval){access->offset, access->offset};
    for (int axis = 0; axis < kernel->axis_count; axis++)
        index = stepped(index, access->strides[axis], kernel->axes[axis].extent.size);
    for (int depth = 0; depth < MAX_LOOP_DEPTH; depth++)
        index = stepped(index, access->loop_strides[depth], kernel->loop_counts[depth]);
    return index;
}

static Interval interval_of(const Kernel *kernel, const Instr *instr, const Interval *known) {
    if (instr->dtype != I64)
        return is_float(instr->dtype) ? ANY : (Interval){0, instr->dtype == U8 ? UINT8_MAX : 1};
    switch (instr->kind) {
    case INSTR_CONST: return (Interval){instr->value.i, instr->value.i};
    case INSTR_INDEX: return of_index(kernel, &kernel->accesses.items[instr->access]);
    case INSTR_COMPUTE: return of_computed(instr, known);
    default: return ANY;
    }
}

static bool has_floats(const Kernel *kernel) {
    FOR_EACH (instr, kernel->body)
        if (is_float(instr->dtype))
            return true;
    return false;
}

/* Of its i64 operands and its i64 result. */
static Interval held_by(const Instr *body, int position, const Interval *known) {
    const Instr *instr = &body[position];
    Interval held = instr->dtype == I64 ? known[position] : (Interval){0, 0};
    for (int j = 0; j < COUNT(instr->args); j++)
        if (instr->args[j] != NO_VALUE && body[instr->args[j]].dtype == I64)
            held = hull(held, known[instr->args[j]]);
    return held;
}

/* Whether the low byte of its result depends on no other byte of its operands. */
static bool wraps_around(const Instr *instr) {
    Op op = instr->op;
    if (instr->kind != INSTR_COMPUTE)
        return false;
    if (op == OP_CAST)
        return instr->dtype != BOOL;
    return op == OP_NEG || op == OP_ADD || op == OP_SUB || op == OP_MUL || op == OP_AND ||
           op == OP_OR || op == OP_XOR || op == OP_WHERE;
}

static bool fits_bytes(const Instr *instr, Interval held) {
    bool assumes_sign = instr->op == OP_DIV || instr->op == OP_ABS || instr->op == OP_SHR;
    return instr->kind == INSTR_COMPUTE && !assumes_sign && held.least >= 0 &&
           held.most <= UINT8_MAX;
}

/* Goes backward, to find the values of which nothing reads more than the low byte. */
static void narrow_to_bytes(Compiler *c, const Kernel *kernel, const Interval *known, int *widths) {
    const Instr *body = kernel->body.items;
    bool *is_read_whole = NEW_ARRAY(c, bool, kernel->body.count);
    for (int i = kernel->body.count - 1; i >= 0; i--) {
        const Instr *instr = &body[i];
        bool reads_whole = !wraps_around(instr) || (is_read_whole[i] && instr->dtype != U8);
        if (!reads_whole || fits_bytes(instr, held_by(body, i, known)))
            widths[i] = 8;
        for (int j = 0; j < COUNT(instr->args); j++)
            if (instr->args[j] != NO_VALUE)
                is_read_whole[instr->args[j]] |= reads_whole;
        if (instr->at != NO_VALUE)
            is_read_whole[instr->at] = true;
    }
}

static bool works_on_all_bits(const Instr *instr) {
    return instr->kind == INSTR_COMPUTE ? instr->op == OP_SHR : instr->kind != INSTR_INDEX;
}

const int *integer_widths(Compiler *c, const Kernel *kernel) {
    const Instr *body = kernel->body.items;
    Interval *known = NEW_ARRAY(c, Interval, kernel->body.count);
    int *widths = NEW_ARRAY(c, int, kernel->body.count);
    /* Beside floats, integers take the same lanes, so that nothing is packed and unpacked. */
    bool is_beside_floats = has_floats(kernel);
    for (int i = 0; i < kernel->body.count; i++) {
        known[i] = interval_of(kernel, &body[i], known);
        int needed = works_on_all_bits(&body[i]) ? 64 : bits_for(held_by(body, i, known));
        widths[i] = is_beside_floats && needed < 32 ? 32 : needed;
    }
    if (!is_beside_floats)
        narrow_to_bytes(c, kernel, known, widths);
    return widths;
}

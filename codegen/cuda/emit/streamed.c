/* Matmuls that read their operands straight into registers. This suits a product with few rows,
 * where a block uses each weight once and a detour through shared memory would only slow it.
 *
 * The lanes of a unit share out k, `depth` at a time, which is a step. The variable b3_1 is the
 * second load of b for step 3, and sN is a sum. */
#include "codegen/cuda/emit/product.h"

#include "base/numbers.h"

#include <inttypes.h>

static int64_t step_length(const Tiling *tiling) {
    return (int64_t)tiling->lanes * tiling->depth;
}

static int load_count(const Tiling *tiling, const Side *side) {
    return side->tile * tiling->depth / side->vector;
}

static const char *load_type(const Side *side) {
    return side->vector > 1 ? "float4" : "float";
}

static const char *step_name(const Emitter *e, const Operand *operand, int step) {
    return string_format(e->compiler, "%c%d", operand->name, step);
}

static const char *held_name(const Emitter *e, int step) {
    return string_format(e->compiler, "held%d_%d", kernel_number(e, e->tiling->kernel), step);
}

/* Element `d` of a line, among the loads that start with `name`. */
static const char *element_name(const Emitter *e, const Side *side, const char *name, int line,
                                int d) {
    int flat = side->along_k ? line * e->tiling->depth + d : d * side->tile + line;
    if (side->vector == 1)
        return string_format(e->compiler, "%s_%d", name, flat);
    return string_format(e->compiler, "%s_%d.%c", name, flat / 4, "xyzw"[flat % 4]);
}

/* Loads a step from `k` + `ahead` on. Lines that do not exist repeat the last that does, which
 * saves a branch. */
static void emit_loads(Emitter *e, const Operand *operand, const char *name, bool declares,
                       const char *k, int64_t ahead) {
    Compiler *c = e->compiler;
    const Side *side = operand->side;
    int depth = e->tiling->depth;
    for (int load = 0; load < load_count(e->tiling, side); load++) {
        int flat = load * side->vector;
        int line = side->along_k ? flat / depth : flat % side->tile;
        int d = side->along_k ? flat % depth : flat / side->tile;
        Text address = {c};
        text_printf(&address, "%c + %s", operand->name, times_stride(e, k, operand->k_stride));
        int64_t offset = (ahead + d) * operand->k_stride;
        if (operand->is_ragged && line > 0)
            text_printf(&address, " + %s",
                        times_stride(e,
                                     string_format(c, "min(%d, %c_lines - 1)", line, operand->name),
                                     operand->line_stride));
        else
            offset += line * operand->line_stride;
        emit_line(e, "%s%s_%d = %s(%s + %" PRId64 ");",
                  declares ? string_format(c, "const %s ", load_type(side)) : "", name, load,
                  side->vector > 1 ? "load4" : "*", text_string(&address), offset);
    }
}

/* `exists` is NULL for a step that every lane has. */
static void emit_multiply(Emitter *e, const char *a, const char *b, const char *exists) {
    const Side *sides = e->tiling->sides;
    for (int d = 0; d < e->tiling->depth; d++) {
        for (int sum = 0; sum < sides[0].tile * sides[1].tile; sum++) {
            const char *next =
                string_format(e->compiler, "fmaf(%s, %s, s%d)",
                              element_name(e, &sides[0], a, sum / sides[1].tile, d),
                              element_name(e, &sides[1], b, sum % sides[1].tile, d), sum);
            if (exists)
                emit_line(e, "s%d = %s ? %s : s%d;", sum, exists, next, sum);
            else
                emit_line(e, "s%d = %s;", sum, next);
        }
    }
}

/* `count` steps from `k`, of which those from `first_ragged` on may run past the end. All of b's
 * loads are issued before any is needed. */
static void emit_round(Emitter *e, const Operand *operands, int count, int first_ragged) {
    Compiler *c = e->compiler;
    const Tiling *tiling = e->tiling;
    const char *size = axis_size(e, k_axis(tiling->kernel));
    for (int step = first_ragged; step < count; step++)
        emit_line(e, "const auto k%d = min(k + %" PRId64 ", (%s)%s - %d);", step,
                  step * step_length(tiling), index_type(e), size, tiling->depth);
    for (int side = 1; side >= 0; side--) {
        for (int step = 0; step < count; step++) {
            bool is_whole = step < first_ragged;
            int64_t ahead = step * step_length(tiling);
            emit_loads(e, &operands[side], step_name(e, &operands[side], step), true,
                       is_whole ? "k" : string_format(c, "k%d", step), is_whole ? ahead : 0);
            if (side == 0)
                emit_multiply(e, step_name(e, &operands[0], step), step_name(e, &operands[1], step),
                              is_whole ? NULL
                                       : string_format(c, "k + %" PRId64 " < %s", ahead, size));
        }
    }
}

static void emit_held_steps(Emitter *e, const Operand *a) {
    emit_open(e, "if (true)");
    for (int step = 0; step < e->tiling->held_steps; step++) {
        emit_loads(e, a, step_name(e, a, step), true, "first_k", step * step_length(e->tiling));
        emit_multiply(e, step_name(e, a, step), held_name(e, step), NULL);
    }
    emit_close(e, "");
}

static void emit_streamed_steps(Emitter *e, const Operand *operands) {
    const Tiling *tiling = e->tiling;
    int k = k_axis(tiling->kernel);
    int64_t step = step_length(tiling), round = step * tiling->unroll;
    int64_t done = tiling->held_steps * step;
    if (axis_is_ragged(tiling, k)) {
        emit_line(e, "#pragma unroll 1");
        emit_open(e, "for (%s start = 0; start < n%d; start += %" PRId64 ")", index_type(e), k,
                  round);
        emit_line(e, "const %s k = start + first_k;", index_type(e));
        emit_round(e, operands, tiling->unroll, 0);
        emit_close(e, "");
        return;
    }
    int64_t rounds = (tiling->extents[k] - done) / round,
            rest = (tiling->extents[k] - done) % round;
    if (rounds > 0) {
        open_for(e, "round", rounds, 1);
        emit_line(e, "const %s k = round * %" PRId64 " + first_k + %" PRId64 ";", index_type(e),
                  round, done);
        emit_round(e, operands, tiling->unroll, tiling->unroll);
        emit_close(e, "");
    }
    if (rest > 0) {
        emit_open(e, "if (true)");
        emit_line(e, "const %s k = first_k + %" PRId64 ";", index_type(e), done + rounds * round);
        emit_round(e, operands, (int)ceil_div(rest, step), (int)(rest / step));
        emit_close(e, "");
    }
}

/* Leaves each lane with its share of the totals, in the first sums. */
static void emit_trades(Emitter *e) {
    const Tiling *tiling = e->tiling;
    int count = tiling->sides[0].tile * tiling->sides[1].tile;
    for (int bit = 1; bit < tiling->lanes; bit *= 2) {
        int kept = count % 2 ? count : count / 2;
        for (int sum = 0; sum < kept; sum++)
            emit_line(e, "s%d = trade<%d>(s%d, s%d);", sum, bit * tiling->width, sum,
                      count - kept + sum);
        count = kept;
    }
}

/* Declares where the lane's share starts, and whether it is the one of its equals that finishes it.
 */
static void emit_share(Emitter *e) {
    const Tiling *tiling = e->tiling;
    int count = tiling->sides[0].tile * tiling->sides[1].tile;
    int parts = count / streamed_share(tiling);
    Text first = {e->compiler};
    for (int bit = 1; bit < parts; bit *= 2)
        text_printf(&first, " + (lane & %d ? %d : 0)", bit, count / 2 / bit);
    emit_line(e, "const unsigned share = 0%s;", text_string(&first));
    emit_line(e, "const bool is_owner = exists && unit == wanted && lane < %d;", parts);
}

static Element shared_element(const Emitter *e, int slot) {
    int columns = e->tiling->sides[1].tile;
    return (Element){string_format(e->compiler, "(int)((share + %d) / %d)", slot, columns),
                     string_format(e->compiler, "(int)((share + %d) %% %d)", slot, columns),
                     "is_owner", slot};
}

/* Whole warps take part in the trades, so a lane without a unit repeats another's. Gives the
 * condition that it has opened, and whether a tile may lie past a ragged end. */
static Text open_unit(Emitter *e, bool *out_may_not_exist) {
    const Tiling *tiling = e->tiling;
    const char *lanes = string_format(e->compiler, "%d, %d", tiling->width, tiling->lanes);
    bool has_spares = units_covered(tiling) > tiling->units;
    Text warp_works = {e->compiler};
    if (tiling->row_axis != NO_VALUE && tiling->kernel->axes[tiling->row_axis].extent.bound)
        add_condition(&warp_works, "n%d > 0", tiling->row_axis);
    if (has_spares && tiling->blocks * tiling->passes > 1)
        add_condition(&warp_works, "%sunit_in_block<%s>(thread & -WARP) < %" PRId64, first_unit(e),
                      lanes, tiling->units);
    open_if(e, &warp_works);
    emit_line(e, "const %s wanted = %sunit_in_block<%s>(thread);", flat_type(e), first_unit(e),
              lanes);
    if (has_spares)
        emit_line(e, "const %s unit = min(wanted, (%s)%" PRId64 ");", flat_type(e), flat_type(e),
                  tiling->units - 1);
    else
        emit_line(e, "const %s unit = wanted;", flat_type(e));
    Text exists = emit_corner(e);
    emit_line(e, "const bool exists = %s;", exists.size ? text_string(&exists) : "true");
    emit_line(e, "const int lane = lane_in_unit<%s>(), first_k = lane * %d;", lanes, tiling->depth);
    *out_may_not_exist = exists.size > 0;
    return warp_works;
}

void emit_held_weights(Emitter *e, const Tiling *tiling) {
    const Side *side = &tiling->sides[1];
    e->tiling = tiling;
    for (int step = 0; step < tiling->held_steps; step++)
        for (int load = 0; load < load_count(tiling, side); load++)
            emit_line(e, "%s %s_%d;", load_type(side), held_name(e, step), load);
    open_tiling(e, tiling);
    bool may_not_exist;
    Text opened = open_unit(e, &may_not_exist);
    Operand b = emit_operand(e, 1, may_not_exist);
    for (int step = 0; step < tiling->held_steps; step++)
        emit_loads(e, &b, held_name(e, step), false, "first_k", step * step_length(tiling));
    close_if(e, &opened);
    close_tiling(e);
}

void emit_streamed(Emitter *e) {
    const Tiling *tiling = e->tiling;
    open_passes(e);
    bool may_not_exist;
    Text opened = open_unit(e, &may_not_exist);
    Operand operands[2];
    for (int side = 0; side < 2; side++)
        operands[side] = emit_operand(e, side, may_not_exist);
    emit_share(e);
    for (int slot = 0; slot < streamed_share(tiling); slot++)
        emit_element_loads(e, operands, shared_element(e, slot));
    for (int sum = 0; sum < tiling->sides[0].tile * tiling->sides[1].tile; sum++)
        emit_line(e, "float s%d = 0;", sum);
    emit_streamed_steps(e, operands);
    if (tiling->held_steps > 0)
        emit_held_steps(e, &operands[0]);
    emit_trades(e);
    for (int slot = 0; slot < streamed_share(tiling); slot++)
        emit_element_body(e, operands, shared_element(e, slot),
                          string_format(e->compiler, "s%d", slot));
    close_if(e, &opened);
    close_passes(e);
}

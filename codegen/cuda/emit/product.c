#include "codegen/cuda/emit/product.h"

#include "base/numbers.h"
#include "codegen/cuda/schedule/loads.h"

#include <inttypes.h>
#include <stdlib.h>

enum { NARROW_STRIDE = 1 << 20 }; /* Even lines past an operand's end stay within 31 bits. */

Text emit_corner(Emitter *e) {
    const Tiling *tiling = e->tiling;
    Digit digits[MAX_AXES];
    int count = 0;
    for (const Side *side = tiling->sides + 1; count < 2; side = tiling->sides)
        digits[count++] =
            (Digit){side->axis, ceil_div(tiling->extents[side->axis], side->tile), "c", side->tile};
    for (int axis = m_axis(tiling->kernel) - 1; axis >= 0; axis--)
        digits[count++] = (Digit){axis, tiling->extents[axis], "i", 1};
    Text exists = {e->compiler};
    emit_digits(e, "unit", digits, count, &exists);
    return exists;
}

const char *times_stride(const Emitter *e, const char *factor, int64_t stride) {
    bool is_wide = e->is_wide || llabs(stride) >= NARROW_STRIDE;
    return string_format(e->compiler, "%s * %" PRId64 "%s", factor, stride, is_wide ? "LL" : "");
}

Operand emit_operand(Emitter *e, int side_index, bool may_not_exist) {
    Compiler *c = e->compiler;
    const Tiling *tiling = e->tiling;
    const Side *side = &tiling->sides[side_index];
    const Access *access = &tiling->kernel->accesses.items[side->access];
    int k = k_axis(tiling->kernel);
    bool is_cut_short =
        axis_is_ragged(tiling, side->axis) || tiling->extents[side->axis] % side->tile;
    Operand operand = {side, "ab"[side_index], access -> strides[side->axis], access -> strides[k],
                       is_cut_short};
    const char *start = string_format(
        c, "%s + %s", element_expression(e, access, (1U << m_axis(tiling->kernel)) - 1),
        times_stride(e, string_format(c, "c%d", side->axis), operand.line_stride));
    const char *lines = string_format(c, "(int)min((%s)%d, %s - c%d)", index_type(e), side->tile,
                                      axis_size(e, side->axis), side->axis);
    if (may_not_exist) {
        start = string_format(c, "exists ? %s : %s", start, element_expression(e, access, 0));
        lines = string_format(c, "exists ? %s : 1", lines);
    }
    emit_line(e, "const float *%c = %s + (%s);", operand.name, buffer_name(e, access->buffer),
              start);
    if (operand.is_ragged)
        emit_line(e, "const int %c_lines = %s;", operand.name, lines);
    return operand;
}

static bool has_early_loads(const Emitter *e) {
    return count_early_loads(e->tiling->kernel, false) > 0;
}

static void open_element(Emitter *e, const Operand *operands, Element element) {
    Text exists = {e->compiler};
    if (element.is_own)
        add_condition(&exists, "%s", element.is_own);
    const char *lines[] = {element.i, element.j};
    for (int i = 0; i < 2; i++)
        if (operands[i].is_ragged)
            add_condition(&exists, "%s < %c_lines", lines[i], operands[i].name);
    emit_open(e, "if (%s)", exists.size ? text_string(&exists) : "true");
    for (int i = 0; i < 2; i++)
        emit_line(e, "const %s i%d = c%d + %s;", index_type(e), operands[i].side->axis,
                  operands[i].side->axis, lines[i]);
    if (has_early_loads(e))
        emit_line(e, "Early &early = early%d;", element.slot);
}

void emit_element_loads(Emitter *e, const Operand *operands, Element element) {
    if (!has_early_loads(e))
        return;
    emit_line(e, "Early early%d;", element.slot);
    open_element(e, operands, element);
    emit_early_loads(e);
    emit_close(e, "");
}

void emit_element_body(Emitter *e, const Operand *operands, Element element, const char *product) {
    open_element(e, operands, element);
    emit_line(e, "const float product = %s;", product);
    emit_body(e);
    emit_close(e, "");
}

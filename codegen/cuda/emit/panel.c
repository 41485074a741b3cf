#include "codegen/cuda/emit/panel.h"

#include "base/numbers.h"

#include <inttypes.h>

Panel declare_panel(Emitter *e, Operand operand, int start) {
    const Tiling *tiling = e->tiling;
    const Side *side = operand.side;
    Panel panel = {operand, side->along_k ? side->tile : tiling->depth,
                   side->along_k ? tiling->depth : side->tile, staged_panel_pitch(tiling, side)};
    panel.rows_a_load = THREADS * side->vector / panel.run;
    panel.loads = (int)ceil_div(panel.rows, panel.rows_a_load);
    panel.line_pitch = side->along_k ? panel.pitch : 1;
    panel.k_pitch = side->along_k ? 1 : panel.pitch;
    panel.start = start;
    char name = operand.name;
    emit_line(e, "const int %c_%s = threadIdx.x * %d / %d, %c_%s = threadIdx.x * %d %% %d;", name,
              side->along_k ? "line" : "k", side->vector, panel.run, name,
              side->along_k ? "k" : "line", side->vector, panel.run);
    emit_line(e, "%c += %s + %s;", name,
              times_stride(e, string_format(e->compiler, "%c_line", name), operand.line_stride),
              times_stride(e, string_format(e->compiler, "%c_k", name), operand.k_stride));
    for (int load = 0; load < panel.loads && !tiling->is_async; load++)
        emit_line(e, "%s %c_next%d;", side->vector > 1 ? "float4" : "float", name, load);
    return panel;
}

/* A small panel, which is never copied asynchronously, leaves some threads with nothing to move. */
static Text panel_has_work(const Emitter *e, const Panel *panel) {
    Text condition = {e->compiler};
    if (panel->rows < panel->rows_a_load)
        add_condition(&condition, "threadIdx.x < %d", THREADS * panel->rows / panel->rows_a_load);
    return condition;
}

/* Where in the panels this thread puts what it loads. */
static const char *place_expression(const Emitter *e, const Panel *panel, int load) {
    char name = panel->operand.name;
    return string_format(e->compiler, "%c_line * %d + %c_k * %d + %d", name, panel->line_pitch,
                         name, panel->k_pitch,
                         panel->start + load * panel->rows_a_load * panel->pitch);
}

static void emit_load(Emitter *e, const Panel *panel, int load) {
    const Tiling *tiling = e->tiling;
    const Operand *operand = &panel->operand;
    int k = k_axis(tiling->kernel), row = load * panel->rows_a_load;
    int line = operand->side->along_k ? row : 0, ahead = operand->side->along_k ? 0 : row;
    Text exists = panel_has_work(e, panel);
    if (operand->is_ragged)
        add_condition(&exists, "%c_line + %d < %c_lines", operand->name, line, operand->name);
    if (axis_is_ragged(tiling, k) || tiling->extents[k] % tiling->depth != 0)
        add_condition(&exists, "next + %c_k + %d < %s", operand->name, ahead, axis_size(e, k));
    const char *source = string_format(e->compiler, "%c + %s + %" PRId64, operand->name,
                                       times_stride(e, "next", operand->k_stride),
                                       line * operand->line_stride + ahead * operand->k_stride);
    if (tiling->is_async) {
        emit_line(e, "start_copy<%d>(filling + %s, %s, %s);", operand->side->vector,
                  place_expression(e, panel, load), source,
                  exists.size ? text_string(&exists) : "true");
        return;
    }
    bool is_vector = operand->side->vector > 1;
    const char *value = string_format(e->compiler, "%s(%s)", is_vector ? "load4" : "*", source);
    if (exists.size)
        value = string_format(e->compiler, "%s ? %s : %s", text_string(&exists), value,
                              is_vector ? "make_float4(0, 0, 0, 0)" : "0");
    emit_line(e, "%c_next%d = %s;", operand->name, load, value);
}

void emit_panel_fetch(Emitter *e, const Panel *panel) {
    for (int load = 0; load < panel->loads; load++)
        emit_load(e, panel, load);
}

void emit_panel_commit(Emitter *e, const Panel *panel) {
    Text has_work = panel_has_work(e, panel);
    open_if(e, &has_work);
    for (int load = 0; load < panel->loads; load++)
        emit_line(e, "store_shared(workspace + %s, %s(%c_next%d));",
                  place_expression(e, panel, load),
                  e->tiling->precision == CUDA_TF32 ? "to_tf32" : "", panel->operand.name, load);
    close_if(e, &has_work);
}

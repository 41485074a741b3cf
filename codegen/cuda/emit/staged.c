/* Matmuls in which a block computes a tile of the product from panels in shared memory.
 *
 * A panel keeps its operand's own orientation, so global loads are coalesced whichever stride is
 * 1, and is padded so that neither its stores nor its loads meet in a bank. Where the tile is too
 * small to occupy the block, groups of threads split k. Their sums meet in shared memory, which
 * also lets the epilogue run along b's lines, as the output does. */
#include "codegen/cuda/emit/product.h"

#include "base/numbers.h"

#include <inttypes.h>

/* `depth` of k for every line of an operand, as rows that are contiguous in global memory. */
typedef struct {
    Operand operand;
    int rows, run, pitch;
    int rows_a_load, loads; /* The block loads so many rows at once, so many times. */
    int line_pitch, k_pitch;
    int start; /* In the workspace. */
} Panel;

static Panel emit_panel(Emitter *e, Operand operand, int start) {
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
    for (int load = 0; load < panel.loads; load++)
        emit_line(e, "%s %c_next%d;", side->vector > 1 ? "float4" : "float", name, load);
    return panel;
}

/* A small panel leaves some threads with nothing to move. */
static Text panel_has_work(const Emitter *e, const Panel *panel) {
    Text condition = {e->compiler};
    if (panel->rows < panel->rows_a_load)
        add_condition(&condition, "threadIdx.x < %d", THREADS * panel->rows / panel->rows_a_load);
    return condition;
}

/* From k = `next` on, into registers. What lies past the operand's end is zero. */
static void emit_fetch(Emitter *e, const Panel *panel) {
    const Tiling *tiling = e->tiling;
    const Operand *operand = &panel->operand;
    int k = k_axis(tiling->kernel);
    bool is_vector = operand->side->vector > 1;
    for (int load = 0; load < panel->loads; load++) {
        int row = load * panel->rows_a_load;
        int line = operand->side->along_k ? row : 0, ahead = operand->side->along_k ? 0 : row;
        Text exists = panel_has_work(e, panel);
        if (operand->is_ragged)
            add_condition(&exists, "%c_line + %d < %c_lines", operand->name, line, operand->name);
        if (axis_is_ragged(tiling, k) || tiling->extents[k] % tiling->depth != 0)
            add_condition(&exists, "next + %c_k + %d < %s", operand->name, ahead, axis_size(e, k));
        const char *value =
            string_format(e->compiler, "%s(%c + %s + %" PRId64 ")", is_vector ? "load4" : "*",
                          operand->name, times_stride(e, "next", operand->k_stride),
                          line * operand->line_stride + ahead * operand->k_stride);
        if (exists.size)
            value = string_format(e->compiler, "%s ? %s : %s", text_string(&exists), value,
                                  is_vector ? "make_float4(0, 0, 0, 0)" : "0");
        emit_line(e, "%c_next%d = %s;", operand->name, load, value);
    }
}

static void emit_commit(Emitter *e, const Panel *panel) {
    char name = panel->operand.name;
    Text has_work = panel_has_work(e, panel);
    open_if(e, &has_work);
    for (int load = 0; load < panel->loads; load++)
        emit_line(e, "store_shared(workspace + %c_line * %d + %c_k * %d + %d, %s(%c_next%d));",
                  name, panel->line_pitch, name, panel->k_pitch,
                  panel->start + load * panel->rows_a_load * panel->pitch,
                  e->tiling->precision == CUDA_TF32 ? "to_tf32" : "", name, load);
    close_if(e, &has_work);
}

/* How the threads, or on tensor cores the warps, of a group share out the tile. */
typedef struct {
    int rows;         /* A thread has so many times 4 sums. */
    int down, across; /* Peers along a's lines and along b's. */
    int groups, step; /* Each group takes a step of k in turn. */
} Cores;

static Cores describe_cores(const Tiling *tiling) {
    int rows = staged_sums_per_thread(tiling) / 4, scale = uses_tensor_cores(tiling) ? 4 : 1;
    return (Cores){rows, tiling->sides[0].tile / (rows * scale),
                   tiling->sides[1].tile / (uses_tensor_cores(tiling) ? 32 : 4),
                   staged_groups(tiling), staged_step(tiling)};
}

static void emit_places(Emitter *e, const Cores *cores) {
    const char *worker = uses_tensor_cores(e->tiling) ? "threadIdx.x / WARP" : "threadIdx.x";
    emit_line(e, "const int group = %s / %d, a_peer = %s / %d %% %d, b_peer = %s %% %d;", worker,
              cores->down * cores->across, worker, cores->across, cores->down, worker,
              cores->across);
    if (uses_tensor_cores(e->tiling))
        emit_line(e, "const int quad = threadIdx.x %% WARP / 4, in_quad = threadIdx.x %% 4;");
    for (int i = 0; i < cores->rows; i++)
        emit_line(e, "float4 s%d = make_float4(0, 0, 0, 0);", i);
}

/* A thread takes every `peers`-th line if lines run along k, and otherwise runs of four. */
static void emit_scalar_loads(Emitter *e, const Panel *panel, int count, int peers) {
    bool along_k = panel->operand.side->along_k;
    char name = panel->operand.name;
    for (int i = 0; i < count; i++) {
        int line = (along_k ? i : i / 4 * 4) * peers, d = along_k ? 0 : i % 4;
        emit_line(e, "const float4 %c_%d = load4(workspace + %c_peer * %d + k * %d + %d);", name, i,
                  name, along_k ? panel->pitch : 4, panel->k_pitch,
                  panel->start + line * panel->line_pitch + d * panel->k_pitch);
    }
}

static const char *scalar_name(const Emitter *e, const Panel *panel, int line, int d) {
    bool along_k = panel->operand.side->along_k;
    return string_format(e->compiler, "%c_%d.%c", panel->operand.name,
                         along_k ? line : line / 4 * 4 + d, "xyzw"[along_k ? d : line % 4]);
}

static void emit_scalar_step(Emitter *e, const Panel *panels, const Cores *cores) {
    emit_scalar_loads(e, &panels[0], cores->rows, cores->down);
    emit_scalar_loads(e, &panels[1], 4, cores->across);
    for (int d = 0; d < 4; d++)
        for (int i = 0; i < cores->rows; i++)
            for (int j = 0; j < 4; j++)
                emit_line(e, "s%d.%c = fmaf(%s, %s, s%d.%c);", i, "xyzw"[j],
                          scalar_name(e, &panels[0], i, d), scalar_name(e, &panels[1], j, d), i,
                          "xyzw"[j]);
}

/* The register of a fragment that has the line `line`, in the first or the second half of a step.
 */
static const char *fragment_register(const Emitter *e, const Panel *panel, int line, int half) {
    const Tiling *tiling = e->tiling;
    char name = panel->operand.name;
    int first = line * panel->line_pitch + half * staged_step(tiling) / 2 * panel->k_pitch;
    if (tiling->precision == CUDA_BF16)
        return string_format(e->compiler, "load_bf16_pair<%d>(%c_own + %d)", panel->k_pitch, name,
                             first);
    return string_format(e->compiler, "%c_own[%d]", name, first);
}

/* A warp multiplies 4 * rows lines of a by 32 of b. */
static void emit_tensor_step(Emitter *e, const Panel *panels, const Cores *cores) {
    const Panel *a = &panels[0], *b = &panels[1];
    bool is_bf16 = e->tiling->precision == CUDA_BF16;
    for (const Panel *panel = a; panel <= b; panel++)
        emit_line(
            e,
            "const float *%c_own = workspace + (%c_peer * %d + quad) * %d + (k + in_quad * %d) * "
            "%d + %d;",
            panel->operand.name, panel->operand.name, panel == a ? 4 * cores->rows : 32,
            panel->line_pitch, is_bf16 ? 2 : 1, panel->k_pitch, panel->start);
    for (int j = 0; j < 4; j++)
        emit_line(e, "const float2 b_%d = make_float2(%s, %s);", j,
                  fragment_register(e, b, 8 * j, 0), fragment_register(e, b, 8 * j, 1));
    for (int i = 0; i < cores->rows / 4; i++) {
        int upper = 16 * i, lower = upper + 8;
        emit_line(e, "const float4 a_%d = make_float4(%s, %s, %s, %s);", i,
                  fragment_register(e, a, upper, 0), fragment_register(e, a, lower, 0),
                  fragment_register(e, a, upper, 1), fragment_register(e, a, lower, 1));
        for (int j = 0; j < 4; j++)
            emit_line(e, "multiply_%s(s%d, a_%d, b_%d);", is_bf16 ? "bf16" : "tf32", 4 * i + j, i,
                      j);
    }
}

/* Each round's loads are under way while the round before is multiplied. */
static void emit_rounds(Emitter *e, const Panel *panels, const Cores *cores) {
    const Tiling *tiling = e->tiling;
    const char *size = axis_size(e, k_axis(tiling->kernel));
    emit_line(e, "#pragma unroll 1");
    emit_open(e, "for (%s next = 0;; next += %d)", index_type(e), tiling->depth);
    emit_open(e, "if (next < %s)", size);
    emit_fetch(e, &panels[0]);
    emit_fetch(e, &panels[1]);
    emit_close(e, "");
    emit_open(e, "if (next > 0)");
    open_for(e, "turn", tiling->depth / (cores->groups * cores->step), cores->rows > 4 ? 1 : 2);
    emit_line(e, "const int k = (turn * %d + group) * %d;", cores->groups, cores->step);
    (uses_tensor_cores(tiling) ? emit_tensor_step : emit_scalar_step)(e, panels, cores);
    emit_close(e, "");
    emit_close(e, "");
    emit_line(e, "__syncthreads();");
    emit_line(e, "if (next >= %s) break;", size);
    emit_commit(e, &panels[0]);
    emit_commit(e, &panels[1]);
    emit_line(e, "__syncthreads();");
    emit_close(e, "");
}

static void emit_scalar_stores(Emitter *e, const Cores *cores) {
    int pitch = staged_sums_pitch(e->tiling);
    emit_line(e, "float *own = workspace + threadIdx.x / %d * %d;", cores->across, pitch);
    for (int i = 0; i < cores->rows; i++) {
        int start = i * cores->groups * cores->down * pitch;
        if (!e->tiling->sides[1].along_k)
            emit_line(e, "store_shared(own + b_peer * 4 + %d, s%d);", start, i);
        for (int j = 0; j < 4 && e->tiling->sides[1].along_k; j++)
            emit_line(e, "own[b_peer + %d] = s%d.%c;", start + j * cores->across, i, "xyzw"[j]);
    }
}

static void emit_tensor_stores(Emitter *e, const Cores *cores) {
    int pitch = staged_sums_pitch(e->tiling);
    emit_line(e,
              "float *own = workspace + (group * %d + a_peer * %d + quad) * %d + b_peer * 32 + "
              "in_quad * 2;",
              e->tiling->sides[0].tile, 4 * cores->rows, pitch);
    for (int sum = 0; sum < cores->rows; sum++)
        for (int half = 0; half < 2; half++)
            emit_line(e, "*(float2 *)(own + %d) = make_float2(s%d.%c, s%d.%c);",
                      (sum / 4 * 16 + half * 8) * pitch + sum % 4 * 8, sum, "xz"[half], sum,
                      "yw"[half]);
}

/* The sum over the groups of what they stored for line `line` of a and `column` of b. */
static const char *total_expression(const Emitter *e, const Cores *cores, const char *line) {
    Compiler *c = e->compiler;
    const Tiling *tiling = e->tiling;
    const char *row = line;
    int rows_apart = tiling->sides[0].tile, down = cores->down;
    if (!uses_tensor_cores(tiling)) {
        rows_apart = down;
        row = tiling->sides[0].along_k
                  ? string_format(c, "%s / %d * %d + %s %% %d", line, down, cores->groups * down,
                                  line, down)
                  : string_format(c, "(%s / %d * 4 + %s %% 4) * %d + %s / 4 %% %d", line, 4 * down,
                                  line, cores->groups * down, line, down);
    }
    int pitch = staged_sums_pitch(tiling);
    return string_format(c, "add_up<%d, %d>(workspace + (%s) * %d + column)", cores->groups,
                         rows_apart * pitch, row, pitch);
}

static Element owned_element(const Emitter *e, int slot) {
    int lines_apart = THREADS / e->tiling->sides[1].tile;
    return (Element){string_format(e->compiler, "(int)(line + %d)", slot * lines_apart), "column",
                     NULL, slot};
}

static void emit_batch_loads(Emitter *e, const Operand *operands, const char *batch) {
    const Tiling *tiling = e->tiling;
    int columns = tiling->sides[1].tile;
    emit_line(e, "const unsigned line = threadIdx.x / %d + %s * %d;", columns, batch,
              tiling->batch * THREADS / columns);
    emit_line(e, "const int column = threadIdx.x %% %d;", columns);
    for (int slot = 0; slot < tiling->batch; slot++)
        emit_element_loads(e, operands, owned_element(e, slot));
}

static void emit_tile(Emitter *e) {
    const Tiling *tiling = e->tiling;
    Cores cores = describe_cores(tiling);
    int batches = tiling->sides[0].tile * tiling->sides[1].tile / THREADS / tiling->batch;
    Operand operands[2];
    Panel panels[2];
    for (int side = 0; side < 2; side++) {
        operands[side] = emit_operand(e, side, false);
        panels[side] = emit_panel(e, operands[side], side ? panels[0].rows * panels[0].pitch : 0);
    }
    if (batches == 1)
        emit_batch_loads(e, operands, "0");
    emit_places(e, &cores);
    emit_rounds(e, panels, &cores);
    (uses_tensor_cores(tiling) ? emit_tensor_stores : emit_scalar_stores)(e, &cores);
    emit_line(e, "__syncthreads();");
    if (batches > 1) {
        open_for(e, "batch", batches, 1);
        emit_batch_loads(e, operands, "batch");
    }
    int lines_apart = THREADS / tiling->sides[1].tile;
    for (int slot = 0; slot < tiling->batch; slot++) {
        const char *line = string_format(e->compiler, "(line + %d)", slot * lines_apart);
        emit_element_body(e, operands, owned_element(e, slot), total_expression(e, &cores, line));
    }
    if (batches > 1)
        emit_close(e, "");
}

void emit_staged(Emitter *e) {
    const Tiling *tiling = e->tiling;
    open_passes(e);
    emit_line(e, "const %s unit = %s0;", flat_type(e), first_unit(e));
    Text exists = emit_corner(e);
    if (units_covered(tiling) > tiling->units)
        add_condition(&exists, "unit < %" PRId64, tiling->units);
    open_if(e, &exists);
    emit_tile(e);
    close_if(e, &exists);
    close_passes(e);
}

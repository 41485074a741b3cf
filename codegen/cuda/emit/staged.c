/* Matmuls in which a block computes a tile of the product from panels in shared memory.
 *
 * Where the tile is too small to occupy the block, groups of threads split k. Their sums meet in
 * shared memory, which also lets the epilogue run along b's lines, as the output does. */
#include "codegen/cuda/emit/panel.h"

#include <inttypes.h>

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
static void emit_scalar_loads(Emitter *e, const Panel *panel, int first, int peers) {
    bool along_k = panel->operand.side->along_k;
    char name = panel->operand.name;
    for (int i = first; i < first + 4; i++) {
        int line = (along_k ? i : i / 4 * 4) * peers, d = along_k ? 0 : i % 4;
        emit_line(e, "const float4 %c_%d = load4(filled + %c_peer * %d + k * %d + %d);", name, i,
                  name, along_k ? panel->pitch : 4, panel->k_pitch,
                  panel->start + line * panel->line_pitch + d * panel->k_pitch);
    }
}

static const char *scalar_name(const Emitter *e, const Panel *panel, int line, int d) {
    bool along_k = panel->operand.side->along_k;
    return string_format(e->compiler, "%c_%d.%c", panel->operand.name,
                         along_k ? line : line / 4 * 4 + d, "xyzw"[along_k ? d : line % 4]);
}

/* Four lines of a at a time, so that few of them need registers at once. */
static void emit_scalar_step(Emitter *e, const Panel *panels, const Cores *cores) {
    emit_scalar_loads(e, &panels[1], 0, cores->across);
    for (int first = 0; first < cores->rows; first += 4) {
        emit_scalar_loads(e, &panels[0], first, cores->down);
        for (int d = 0; d < 4; d++)
            for (int i = first; i < first + 4; i++)
                for (int j = 0; j < 4; j++)
                    emit_line(e, "s%d.%c = fmaf(%s, %s, s%d.%c);", i, "xyzw"[j],
                              scalar_name(e, &panels[0], i, d), scalar_name(e, &panels[1], j, d), i,
                              "xyzw"[j]);
    }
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
    /* A copy through registers has rounded it already. */
    return string_format(e->compiler, "%s(%c_own[%d])", tiling->is_async ? "to_tf32" : "", name,
                         first);
}

/* A warp multiplies 4 * rows lines of a by 32 of b. */
static void emit_tensor_step(Emitter *e, const Panel *panels, const Cores *cores) {
    const Panel *a = &panels[0], *b = &panels[1];
    bool is_bf16 = e->tiling->precision == CUDA_BF16;
    for (const Panel *panel = a; panel <= b; panel++)
        emit_line(
            e,
            "const float *%c_own = filled + (%c_peer * %d + quad) * %d + (k + in_quad * %d) * "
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

static void emit_turns(Emitter *e, const Panel *panels, const Cores *cores) {
    const Tiling *tiling = e->tiling;
    open_for(e, "turn", tiling->depth / (cores->groups * cores->step), cores->rows > 4 ? 1 : 2);
    emit_line(e, "const int k = (turn * %d + group) * %d;", cores->groups, cores->step);
    (uses_tensor_cores(tiling) ? emit_tensor_step : emit_scalar_step)(e, panels, cores);
    emit_close(e, "");
}

/* Each round's loads are under way while the round before is multiplied. They wait in registers,
 * or go straight to a second pair of panels, which saves those registers and a barrier. */
static void emit_rounds(Emitter *e, const Panel *panels, const Cores *cores) {
    const Tiling *tiling = e->tiling;
    const char *size = axis_size(e, k_axis(tiling->kernel));
    int pair = panel_end(&panels[1]);
    if (tiling->is_async && tiling->passes > 1)
        emit_line(e, "__syncthreads(); // The last tile's sums are where the first copies go.");
    emit_line(e, "#pragma unroll 1");
    emit_open(e, "for (%s next = 0;; next += %d)", index_type(e), tiling->depth);
    if (tiling->is_async) {
        emit_line(e, "float *filling = workspace + (next & %d ? %d : 0);", tiling->depth, pair);
        emit_line(e, "const float *filled = workspace + (next & %d ? 0 : %d);", tiling->depth,
                  pair);
    } else {
        emit_line(e, "const float *filled = workspace;");
    }
    emit_open(e, "if (next < %s)", size);
    emit_panel_fetch(e, &panels[0]);
    emit_panel_fetch(e, &panels[1]);
    emit_close(e, "");
    emit_open(e, "if (next > 0)");
    emit_turns(e, panels, cores);
    emit_close(e, "");
    if (tiling->is_async)
        emit_line(e, "finish_copies();");
    emit_line(e, "__syncthreads();");
    emit_line(e, "if (next >= %s) break;", size);
    if (!tiling->is_async) {
        emit_panel_commit(e, &panels[0]);
        emit_panel_commit(e, &panels[1]);
        emit_line(e, "__syncthreads();");
    }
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
            emit_line(e, "store_shared(own + %d, make_float2(s%d.%c, s%d.%c));",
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
        panels[side] = declare_panel(e, operands[side], side ? panel_end(&panels[0]) : 0);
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

/* A matmul, panel by panel: register tiles go down the rows, and the epilogue is a map over each.
 * Every element is one sum in the order of k, so its bits depend on no tile size. */
#include "codegen/llvm/nest.h"

#include "base/numbers.h"
#include "codegen/llvm/register_tile.h"
#include "codegen/llvm/tiles.h"

enum { M, N, K };
enum { MOST_CHOICES = 8, CACHE_LINE = 64 };

/* The sizes that a range is covered with, from the largest down. */
typedef struct {
    int sizes[MOST_CHOICES];
    int count;
} Choices;

static void add_choice(Choices *choices, int64_t size) {
    if (size && (!choices->count || size < choices->sizes[choices->count - 1]))
        choices->sizes[choices->count++] = (int)size;
}

static Choices choices_for(const Range *range, int full) {
    Choices choices = {0};
    add_choice(&choices, range->size >= full ? full : 0);
    if (range->last) {
        add_choice(&choices, max_i64(range->size % full, range->last % full));
        add_choice(&choices, min_i64(range->size % full, range->last % full));
        return choices;
    }
    for (int size = full / 2; size > 0; size /= 2)
        add_choice(&choices, size <= range->size ? size : 0);
    return choices;
}

/* The largest choice that `remaining` has room for. */
static Value pick(Emitter *e, const Choices *choices, Value remaining) {
    Value picked = integer(e, choices->sizes[choices->count - 1]);
    for (int i = choices->count - 2; i >= 0; i--) {
        Value size = integer(e, choices->sizes[i]);
        picked = choose(e, less(e, remaining, size), picked, size);
    }
    return picked;
}

static Range range_of(const Choices *choices, Value extent) {
    int smallest = choices->sizes[choices->count - 1];
    return (Range){AXIS_PARALLEL, choices->sizes[0], choices->count > 2 ? 0 : smallest, extent};
}

typedef struct {
    Nest nest; /* At the tile's first element, and with the tile's extents. */
    Choices heights, widths;
    int panel;
    Value sums;
} Tile;

static void emit_sums_of_size(Emitter *e, const Tile *tile, int rows, int columns) {
    const Stream *left = &tile->nest.streams[0], *right = &tile->nest.streams[1];
    RegisterTile shape = {
        rows, columns, left->strides[M], left->strides[K], right->strides[K], tile->panel};
    if (tile->nest.kernel->panel) {
        shape.columns = (int)round_up(columns, e->machine->isa->lanes);
        shape.right_k_stride = tile->panel;
    }
    emit_register_tile(e, &shape, left->base, right->base, tile->nest.ranges[K].extent, tile->sums);
}

/* Tests for each pair of a height and a width in turn, from `pair` on. */
static void emit_sums(Emitter *e, const Tile *tile, int pair) {
    int rows = tile->heights.sizes[pair / tile->widths.count];
    int columns = tile->widths.sizes[pair % tile->widths.count];
    if (pair == tile->heights.count * tile->widths.count - 1) {
        emit_sums_of_size(e, tile, rows, columns);
        return;
    }
    Value matches = equal(e, tile->nest.ranges[M].extent, integer(e, rows));
    if (tile->widths.count > 1)
        matches = LLVMBuildAnd(e->builder, matches,
                               equal(e, tile->nest.ranges[N].extent, integer(e, columns)), "");
    Branch branch = if_begin(e, matches);
    emit_sums_of_size(e, tile, rows, columns);
    if_else(e, &branch);
    emit_sums(e, tile, pair + 1);
    if_end(e, &branch);
}

static void emit_epilogue(Emitter *e, const Tile *tile) {
    Nest epilogue = nest_copy(e->compiler, &tile->nest);
    *nest_stream(&epilogue, &(Instr){INSTR_PRODUCT}) = (Stream){tile->sums, {tile->panel, 1}};
    epilogue.range_count = K;
    emit_map(e, &epilogue);
}

static void emit_panel(Emitter *e, Tile tile) {
    Range rows = tile.nest.ranges[M];
    Loop loop = repeat_begin(e, integer(e, 0), rows.extent, tile.heights.sizes[0]);
    loop.step = pick(e, &tile.heights, subtract(e, rows.extent, loop.index));
    nest_advance(e, &tile.nest, M, loop.index);
    tile.nest.ranges[M] = range_of(&tile.heights, loop.step);
    emit_sums(e, &tile, 0);
    emit_epilogue(e, &tile);
    loop_end(e, &loop);
}

static void emit_product(Emitter *e, const Nest *nest) {
    const InstructionSet *isa = e->machine->isa;
    Tile tile = {nest_copy(e->compiler, nest), choices_for(&nest->ranges[M], isa->tile_rows)};
    tile.panel = panel_width(isa, nest->kernel);
    tile.sums = variable_new(e, LLVMArrayType2(e->f32, (uint64_t)isa->tile_rows * tile.panel));
    LLVMSetAlignment(tile.sums, CACHE_LINE);

    Range columns = nest->ranges[N];
    Loop loop = repeat_begin(e, integer(e, 0), columns.extent, tile.panel);
    Value remaining = subtract(e, columns.extent, loop.index);
    nest_advance(e, &tile.nest, N, loop.index);
    if (columns.last) {
        tile.widths = choices_for(&columns, tile.panel);
        tile.nest.ranges[N] = range_of(&tile.widths, pick(e, &tile.widths, remaining));
    } else { /* A bounded operand is packed, so whole panels of it can be read. */
        add_choice(&tile.widths, tile.panel);
        Value width = at_most(e, remaining, integer(e, tile.panel));
        tile.nest.ranges[N] = (Range){AXIS_PARALLEL, tile.panel, 0, width};
    }
    emit_panel(e, tile);
    loop_end(e, &loop);
}

void emit_matmul(Emitter *e, const Nest *nest) {
    emit_outer_loops(e, nest, nest->range_count - 3, emit_product);
}

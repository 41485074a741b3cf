/* A matmul, panel by panel: register tiles go down the rows, and the epilogue is a map over each.
 * Every element is one sum in the order of k, so its bits depend on no tile size. */
#include "codegen/llvm/nest.h"

#include "base/numbers.h"
#include "codegen/llvm/memory.h"
#include "codegen/llvm/register_tile.h"
#include "codegen/llvm/tiles.h"

enum { M, N, K };
enum { MOST_CHOICES = 8, LONG_DEPTH = 64 };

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
    Value sums, upcoming;
} Tile;

static void emit_sums_of_size(Emitter *e, const Tile *tile, int rows, int columns) {
    const Stream *left = &tile->nest.streams[0], *right = &tile->nest.streams[1];
    const Range *depth = &tile->nest.ranges[K];
    int unroll = depth->size >= LONG_DEPTH && range_is_multiple(depth, 2) ? 2 : 1;
    RegisterTile shape = {
        rows, columns, unroll, left->strides[M], left->strides[K], right->strides[K], tile->panel};
    if (tile->nest.kernel->panel) {
        shape.columns = (int)round_up(columns, e->machine->isa->lanes);
        shape.right_k_stride = tile->panel;
    }
    emit_register_tile(
        e, &shape, (Value[]){left->base, right->base, depth->extent, tile->sums, tile->upcoming});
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

/* State that the epilogue writes, it has read before. */
static bool is_worth_prefetching(const Nest *nest, int position) {
    const Buffer *buffer = nest->kernel->accesses.items[position].buffer;
    const int64_t *strides = nest->streams[position].strides;
    return is_distant(buffer) && strides[M] && strides[N] == 1 &&
           !(buffer->space == SPACE_STATE && kernel_writes(nest->kernel, position));
}

static void prefetch_epilogue(Emitter *e, const Tile *tile) {
    const Kernel *kernel = tile->nest.kernel;
    for (int position = 2; position < kernel->accesses.count; position++) {
        if (!is_worth_prefetching(&tile->nest, position))
            continue;
        const Stream *stream = &tile->nest.streams[position];
        int width = dtype_bytes(kernel->accesses.items[position].buffer->dtype);
        Loop rows = repeat_begin(e, integer(e, 0), tile->nest.ranges[M].extent, 1);
        Value row =
            advance(e, e->i8, stream->base, scaled(e, rows.index, stream->strides[M] * width));
        for (int byte = 0; byte < tile->panel * width; byte += CACHE_LINE)
            prefetch(e, advance(e, e->i8, row, integer(e, byte)), INTO_L2);
        loop_end(e, &rows);
    }
}

/* Each of a panel's first few tiles fetches one cache line's width of the next panel. */
static Value upcoming_columns(Emitter *e, const Tile *tile, Value row) {
    const Stream *right = &tile->nest.streams[1];
    Value tiles_done = LLVMBuildUDiv(e->builder, row, integer(e, e->machine->isa->tile_rows), "");
    Value column =
        at_most(e, scaled(e, tiles_done, CACHE_LINE / sizeof(float)), integer(e, tile->panel - 1));
    return advance(e, e->f32, right->base,
                   add(e, column, integer(e, tile->panel * right->strides[N])));
}

static void emit_panel(Emitter *e, Tile tile) {
    Range rows = tile.nest.ranges[M];
    Loop loop = repeat_begin(e, integer(e, 0), rows.extent, tile.heights.sizes[0]);
    loop.step = pick(e, &tile.heights, subtract(e, rows.extent, loop.index));
    nest_advance(e, &tile.nest, M, loop.index);
    tile.nest.ranges[M] = range_of(&tile.heights, loop.step);
    tile.upcoming = upcoming_columns(e, &tile, loop.index);
    prefetch_epilogue(e, &tile);
    emit_sums(e, &tile, 0);
    emit_epilogue(e, &tile);
    loop_end(e, &loop);
}

static void emit_product(Emitter *e, const Nest *nest) {
    const InstructionSet *isa = e->machine->isa;
    Tile tile = {nest_copy(e->compiler, nest), choices_for(&nest->ranges[M], isa->tile_rows)};
    tile.panel = panel_width(isa, nest->kernel);
    tile.sums =
        variable_new(e, LLVMArrayType2(e->f32, (uint64_t)tile.heights.sizes[0] * tile.panel));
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

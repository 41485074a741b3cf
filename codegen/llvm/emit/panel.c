#include "codegen/llvm/emit/panel.h"

#include "base/numbers.h"
#include "codegen/llvm/emit/memory.h"
#include "codegen/llvm/emit/register_tile.h"
#include "codegen/llvm/schedule/staging.h"

enum {
    MOST_CHOICES = 8, /* The widest panel, and each halving of it. */
    LONG_DEPTH = 64,  /* From here on, unrolling gains more than its code costs. */
};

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
    const Panel *panel;
    Nest nest; /* At the tile's first element, and with the tile's extents. */
    Choices heights, widths;
    Stream sums;
    Value upcoming;
    bool is_packed, keeps;
} Tile;

static void emit_sums_of_size(Emitter *e, const Tile *tile, int rows, int columns) {
    const Panel *panel = tile->panel;
    const Stream *left = &tile->nest.streams[0], *right = &tile->nest.streams[1];
    const Range *depth = &tile->nest.ranges[K];
    RegisterTile shape = {
        .rows = rows,
        .columns = tile->is_packed ? (int)round_up(columns, e->machine->isa->lanes) : columns,
        .unroll = depth->size >= LONG_DEPTH && range_is_multiple(depth, 2) ? 2 : 1,
        .accumulates = panel->accumulates,
        .left_row_stride = left->strides[M],
        .left_k_stride = left->strides[K],
        .right_k_stride = tile->is_packed ? panel->width : right->strides[K],
        .sums_row_stride = tile->sums.strides[M],
        .upcoming_k_stride = tile->keeps ? 0 : panel->upcoming_k_stride,
        .kept_k_stride = tile->keeps ? panel->width : 0};
    Value kept = tile->keeps ? panel->kept : LLVMGetPoison(e->pointer);
    emit_register_tile(
        e, &shape,
        (Value[]){left->base, right->base, depth->extent, tile->sums.base, tile->upcoming, kept});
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

static void emit_sums_at(Emitter *e, const Tile *tile, Value row) {
    if (!tile->panel->kept) {
        emit_sums(e, tile, 0);
        return;
    }
    Tile first = *tile, later = *tile;
    first.keeps = later.is_packed = true;
    later.nest = nest_copy(e->compiler, &tile->nest);
    later.nest.streams[1].base = tile->panel->kept;
    Branch branch = if_begin(e, equal(e, row, integer(e, 0)));
    emit_sums(e, &first, 0);
    if_else(e, &branch);
    emit_sums(e, &later, 0);
    if_end(e, &branch);
}

void emit_epilogue(Emitter *e, const Nest *nest, Stream products) {
    Nest epilogue = nest_copy(e->compiler, nest);
    *nest_stream(&epilogue, &(Instr){INSTR_PRODUCT}) = products;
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
        for (int byte = 0; byte < tile->panel->width * width; byte += CACHE_LINE)
            prefetch(e, advance(e, e->i8, row, integer(e, byte)), INTO_L2);
        loop_end(e, &rows);
    }
}

/* Each of a panel's first few tiles fetches one cache line's width of the next panel. */
static Value upcoming_columns(Emitter *e, const Panel *panel, Value row) {
    Value tiles_done = LLVMBuildUDiv(e->builder, row, integer(e, e->machine->isa->tile_rows), "");
    Value column = scaled(e, tiles_done, LINE_FLOATS);
    return advance(e, e->f32, panel->upcoming, at_most(e, column, integer(e, panel->width - 1)));
}

static Range columns_of(Emitter *e, const Panel *panel, Choices *out_widths) {
    const Range *all = &panel->nest.ranges[N];
    if (all->last) {
        *out_widths = choices_for(all, panel->width);
        return range_of(out_widths, pick(e, out_widths, panel->remaining));
    }
    /* A bounded operand is packed, so whole panels of it can be read. */
    add_choice(out_widths, panel->width);
    Value width = at_most(e, panel->remaining, integer(e, panel->width));
    return (Range){AXIS_PARALLEL, panel->width, 0, width};
}

static Stream sums_on_stack(Emitter *e, int rows, int width) {
    Value sums = variable_new(e, LLVMArrayType2(e->f32, (uint64_t)rows * width));
    LLVMSetAlignment(sums, CACHE_LINE);
    return (Stream){sums, {[M] = width, [N] = 1}};
}

static Value packed_left_row(Emitter *e, const Panel *panel, Value row) {
    Value within = LLVMBuildURem(e->builder, row, integer(e, panel->left_group), "");
    Value group_start = scaled(e, subtract(e, row, within), panel->nest.ranges[K].size);
    return advance(e, e->f32, panel->nest.streams[0].base, add(e, group_start, within));
}

void emit_panel(Emitter *e, const Panel *panel) {
    const Range *rows = &panel->nest.ranges[M];
    Tile tile = {panel, nest_copy(e->compiler, &panel->nest),
                 choices_for(rows, e->machine->isa->tile_rows), .is_packed = panel->is_packed};
    tile.nest.ranges[N] = columns_of(e, panel, &tile.widths);
    Loop loop = repeat_begin(e, integer(e, 0), rows->extent, tile.heights.sizes[0]);
    loop.step = pick(e, &tile.heights, subtract(e, rows->extent, loop.index));
    nest_advance(e, &tile.nest, M, loop.index);
    if (panel->left_group)
        tile.nest.streams[0].base = packed_left_row(e, panel, loop.index);
    tile.nest.ranges[M] = range_of(&tile.heights, loop.step);
    tile.upcoming = upcoming_columns(e, panel, loop.index);
    if (panel->sums.base) {
        tile.sums = panel->sums;
        tile.sums.base =
            advance(e, e->f32, tile.sums.base, scaled(e, loop.index, tile.sums.strides[M]));
        emit_sums_at(e, &tile, loop.index);
    } else {
        tile.sums = sums_on_stack(e, tile.heights.sizes[0], panel->width);
        prefetch_epilogue(e, &tile);
        emit_sums_at(e, &tile, loop.index);
        emit_epilogue(e, &tile.nest, tile.sums);
    }
    loop_end(e, &loop);
}

#include "codegen/llvm/emit/panel.h"

#include "base/numbers.h"
#include "codegen/llvm/emit/memory.h"
#include "codegen/llvm/emit/register_tile.h"
#include "codegen/llvm/schedule/staging.h"

enum {
    MOST_CHOICES = 8, /* The widest panel, and each halving of it. */
    LONG_DEPTH = 64,  /* From here on, unrolling gains more than its code costs. */
    PAIRED_ROWS = 6,
};

/* The sizes that a range is covered with, from the largest down. */
typedef struct {
    int sizes[MOST_CHOICES];
    int count;
    bool has_pairs;
} Choices;

static void add_choice(Choices *choices, int64_t size) {
    if (size && (!choices->count || size < choices->sizes[choices->count - 1]))
        choices->sizes[choices->count++] = (int)size;
}

static Choices choices_for(const Range *range, int full) {
    Choices choices = {0};
    add_choice(&choices, range->size >= full ? full : 0);
    if (range->last) {
        for (int rest = full - 1; rest > 0; rest--)
            if (rest == range->size % full || rest == range->last % full ||
                rest == range_half(range) % full)
                add_choice(&choices, rest);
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
    Choices heights;
    int unroll;
    Stream sums;
    Lookahead ahead;
    Value upcoming;
    Fetches fetches;
    bool is_packed, keeps;
} Tile;

static void emit_sums_of_height(Emitter *e, const Tile *tile, int rows) {
    const Panel *panel = tile->panel;
    const Stream *left = &tile->nest.streams[0], *right = &tile->nest.streams[1];
    const Range *depth = &tile->nest.ranges[K];
    int64_t columns = tile->nest.ranges[N].size;
    RegisterTile shape = {.rows = rows,
                          .columns =
                              (int)round_up(columns, tile->is_packed ? e->machine->isa->lanes : 1),
                          .unroll = tile->unroll,
                          .tail = (int)(depth->size % tile->unroll),
                          .may_resume = panel->resumes,
                          .is_listed = panel->terms,
                          .left_row_stride = left->strides[M],
                          .left_k_stride = left->strides[K],
                          .right_k_stride = tile->is_packed ? panel->width : right->strides[K],
                          .sums_row_stride = tile->sums.strides[M],
                          .ahead = tile->ahead,
                          .kept_k_stride = tile->keeps ? panel->width : 0};
    shape.fetches = (int)ceil_div(tile->fetches.count, max_i64(depth->size / tile->unroll, 1));
    Value last_fetch = integer(e, tile->fetches.count - shape.fetches);
    Value resumes = panel->resumes ? panel->resumes : LLVMGetPoison(e->i1);
    Value kept = tile->keeps ? panel->kept : LLVMGetPoison(e->pointer);
    Value terms = panel->terms ? panel->terms : LLVMGetPoison(e->pointer);
    emit_register_tile(e, &shape,
                       (Value[]){left->base, right->base, depth->extent, tile->sums.base, resumes,
                                 tile->upcoming, kept, terms, tile->fetches.addresses, last_fetch});
}

/* Tests for each height in turn, from `choice` on. */
static void emit_sums(Emitter *e, const Tile *tile, int choice) {
    int rows = tile->heights.sizes[choice];
    if (choice == tile->heights.count - 1) {
        emit_sums_of_height(e, tile, rows);
        return;
    }
    Branch branch = if_begin(e, equal(e, tile->nest.ranges[M].extent, integer(e, rows)));
    emit_sums_of_height(e, tile, rows);
    if_else(e, &branch);
    emit_sums(e, tile, choice + 1);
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

void fetch_for_epilogue(Emitter *e, Errands *errands, const Nest *nest, Runners runners) {
    for (int i = 2; i < nest->kernel->accesses.count; i++) {
        if (!is_worth_prefetching(nest, i))
            continue;
        int64_t bytes = dtype_bytes(nest->kernel->accesses.items[i].buffer->dtype);
        Area area = {nest->ranges[M].size, nest->ranges[N].size * bytes,
                     nest->streams[i].strides[M] * bytes};
        add_errand(e, errands, nest->streams[i].base, area, runners);
    }
}

static Fetches fetches_of(Emitter *e, const Tile *tile) {
    int64_t most = fetches_per_tile(tile->nest.ranges[K].size);
    Errands errands = {0};
    if (!tile->panel->sums.base)
        fetch_for_epilogue(e, &errands, &tile->nest, (Runners){1, most});
    FOR_EACH (errand, tile->panel->errands)
        PUSH(e->compiler, errands, *errand);
    return list_fetches(e, &errands, most);
}

/* Every depth that the range can have must leave the same tail. */
static int unroll_for(const Range *depth) {
    int unroll = depth->size >= LONG_DEPTH ? MOST_UNROLLED : 1;
    while (unroll > 1 && (depth->last < unroll || (depth->size - depth->last) % unroll))
        unroll /= 2;
    return unroll;
}

/* Where the tile's part of the next panel starts. A dense panel is cut into runs. Of any other, a
 * tile takes some rows of each turn, in one column of cache lines. The last column goes first,
 * since the first may have come with this panel. */
static Value upcoming_offset(Emitter *e, const Tile *tile, Value tiles_done) {
    const Panel *panel = tile->panel;
    if (panel->upcoming_k_stride == panel->width)
        return scaled(e, tiles_done, tile->ahead.k_stride * panel->nest.ranges[K].size);
    Value taken = scaled(e, tiles_done, tile->ahead.lines), each = integer(e, tile->unroll);
    Value columns_done = at_most(e, LLVMBuildUDiv(e->builder, taken, each, ""),
                                 integer(e, (panel->width - 1) / LINE_FLOATS));
    Value column = subtract(e, integer(e, panel->width - 1), scaled(e, columns_done, LINE_FLOATS));
    Value row = LLVMBuildURem(e->builder, taken, each, "");
    return add(e, scaled(e, row, panel->upcoming_k_stride), column);
}

static void look_ahead(Emitter *e, Tile *tile, Value row) {
    const Panel *panel = tile->panel;
    int height = tile->heights.sizes[0];
    int64_t tiles = ceil_div(panel->nest.ranges[M].size, height);
    tile->ahead = lookahead_of(panel->width, panel->upcoming_k_stride, tiles, tile->unroll);
    Value tiles_done = LLVMBuildUDiv(e->builder, row, integer(e, height), "");
    tile->upcoming = advance(e, e->f32, panel->upcoming, upcoming_offset(e, tile, tiles_done));
}

static Stream sums_on_stack(Emitter *e, int rows, int width) {
    Value sums = variable_new(e, LLVMArrayType2(e->f32, (uint64_t)rows * width));
    LLVMSetAlignment(sums, CACHE_LINE);
    return (Stream){sums, {[M] = width, [N] = 1}};
}

/* Whether the epilogue only stores the sums, in whole vectors. The register tile can do that. */
static bool only_stores(const InstructionSet *isa, const Nest *tile) {
    const Instr *body = tile->kernel->body.items;
    return tile->kernel->body.count == 2 && body[0].kind == INSTR_PRODUCT &&
           body[1].kind == INSTR_STORE && body[1].at == NO_VALUE &&
           nest_stream(tile, &body[1])->strides[N] == 1 &&
           range_is_multiple(&tile->ranges[N], isa->lanes);
}

static Value packed_left_row(Emitter *e, const Panel *panel, Value row) {
    Value within = LLVMBuildURem(e->builder, row, integer(e, panel->left_group), "");
    Value group_start = scaled(e, subtract(e, row, within), panel->nest.ranges[K].size);
    return advance(e, e->f32, panel->nest.streams[0].base, add(e, group_start, within));
}

/* Tiles of 6 rows go in pairs, so that those of 4 can cover the rest, or the rest of a group. */
static Choices heights_for(const InstructionSet *isa, const Panel *panel, int64_t columns) {
    const Range *rows = &panel->nest.ranges[M];
    int height = tile_height(isa, columns);
    if (height != PAIRED_ROWS)
        return choices_for(rows, height);
    int64_t span = panel->left_group ? min_i64(panel->left_group, rows->size) : rows->size;
    if (!range_is_multiple(rows, SHORT_TILE_ROWS))
        return choices_for(rows, panel->left_group ? SHORT_TILE_ROWS : PAIRED_ROWS);
    return span < 2 * PAIRED_ROWS ? (Choices){{SHORT_TILE_ROWS}, 1}
                                  : (Choices){{PAIRED_ROWS, SHORT_TILE_ROWS}, 2, .has_pairs = true};
}

static Value height_at(Emitter *e, const Panel *panel, const Choices *heights, Value row) {
    Value remaining = subtract(e, panel->nest.ranges[M].extent, row);
    if (!heights->has_pairs)
        return pick(e, heights, remaining);
    if (panel->left_group) {
        Value group = integer(e, panel->left_group);
        remaining =
            at_most(e, remaining, subtract(e, group, LLVMBuildURem(e->builder, row, group, "")));
    }
    return choose(e, equal(e, remaining, integer(e, 2 * (int64_t)SHORT_TILE_ROWS)),
                  integer(e, SHORT_TILE_ROWS), pick(e, heights, remaining));
}

static void emit_tiles(Emitter *e, const Panel *panel, Range columns) {
    if (skips_zeros(e->machine->isa, panel->nest.kernel)) {
        emit_sparse_rows(e, panel, (int)columns.size);
        return;
    }
    const Range *rows = &panel->nest.ranges[M];
    Tile tile = {panel,
                 nest_copy(e->compiler, &panel->nest),
                 heights_for(e->machine->isa, panel, columns.size),
                 unroll_for(&panel->nest.ranges[K]),
                 .upcoming = LLVMGetPoison(e->pointer),
                 .is_packed = panel->is_packed};
    tile.nest.ranges[N] = columns;
    Loop loop = repeat_begin(e, integer(e, 0), rows->extent, tile.heights.sizes[0]);
    loop.step = height_at(e, panel, &tile.heights, loop.index);
    nest_advance(e, &tile.nest, M, loop.index);
    if (panel->left_group)
        tile.nest.streams[0].base = packed_left_row(e, panel, loop.index);
    tile.nest.ranges[M] = range_of(&tile.heights, loop.step);
    if (panel->upcoming_k_stride)
        look_ahead(e, &tile, loop.index);
    tile.fetches = fetches_of(e, &tile);
    if (panel->sums.base) {
        tile.sums = panel->sums;
        tile.sums.base =
            advance(e, e->f32, tile.sums.base, scaled(e, loop.index, tile.sums.strides[M]));
        emit_sums_at(e, &tile, loop.index);
    } else if (only_stores(e->machine->isa, &tile.nest)) {
        tile.sums = tile.nest.streams[2];
        emit_sums_at(e, &tile, loop.index);
    } else {
        tile.sums = sums_on_stack(e, tile.heights.sizes[0], panel->width);
        emit_sums_at(e, &tile, loop.index);
        emit_epilogue(e, &tile.nest, tile.sums);
    }
    loop_end(e, &loop);
}

/* Each width has code of its own, so that the epilogue need not loop along a row. */
static void emit_widths(Emitter *e, const Panel *panel, const Choices *widths, int choice) {
    int width = widths->sizes[choice];
    Range columns = {AXIS_PARALLEL, width, width, integer(e, width)};
    if (choice == widths->count - 1) {
        emit_tiles(e, panel, columns);
        return;
    }
    Branch branch = if_begin(e, less(e, integer(e, width - 1), panel->remaining));
    emit_tiles(e, panel, columns);
    if_else(e, &branch);
    emit_widths(e, panel, widths, choice + 1);
    if_end(e, &branch);
}

void emit_panel(Emitter *e, const Panel *panel) {
    const Range *all = &panel->nest.ranges[N];
    if (all->last) {
        Choices widths = choices_for(all, panel->width);
        emit_widths(e, panel, &widths, 0);
        return;
    }
    /* A bounded operand is packed, so whole panels of it can be read. */
    Value width = at_most(e, panel->remaining, integer(e, panel->width));
    emit_tiles(e, panel, (Range){AXIS_PARALLEL, panel->width, 0, width});
}

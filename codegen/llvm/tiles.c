#include "codegen/llvm/tiles.h"

#include "base/numbers.h"

enum {
    LOCAL_BYTES = 1 << 20,
    CACHED_BYTES = 384 << 10, /* What can be counted on to stay in a core's own cache. */
    SERIAL_WORK = 100000,
    TILE_WORK = 200000, /* Enough to hide the cost of handing a tile out. */
    FEWEST_TILES = 8,
    MANY_TILES = 64,
    MAP_SLOWDOWN = 4, /* Against a matmul, for the same kernel_work. */
    PACK_SLOWDOWN = 10,
    USUAL_TILE_ROWS = 32,
    ALONE_TILE_ROWS = 128,
    ONE_ROW_VECTORS = 8,
    DISTANT_BYTES = 128 << 10,
    LARGE_OPERAND = 256 << 10, /* In floats. */
};

static int64_t size_from_end(const Kernel *kernel, int position) {
    return kernel->axes[kernel->axis_count - position].extent.size;
}

int panel_width(const InstructionSet *isa, const Kernel *matmul) {
    int64_t vectors = ceil_div(size_from_end(matmul, 2), isa->lanes);
    if (size_from_end(matmul, 3) == 1)
        return (int)min_i64(vectors, ONE_ROW_VECTORS) * isa->lanes;
    /* A last panel of one vector cannot keep the multipliers busy. */
    if (vectors == isa->tile_vectors + 1 && vectors % 2 == 0)
        vectors /= 2;
    return (int)min_i64(vectors, isa->tile_vectors) * isa->lanes;
}

bool is_distant(const Buffer *buffer) {
    return buffer && buffer->space != SPACE_LOCAL &&
           buffer->elements * dtype_bytes(buffer->dtype) >= DISTANT_BYTES;
}

static void add_cost(Kernel *kernel, int64_t repeats, void *total) {
    static const int slowdowns[] = {
        [KERNEL_MATMUL] = 1, [KERNEL_MAP] = MAP_SLOWDOWN, [KERNEL_PACK] = PACK_SLOWDOWN};
    *(int64_t *)total += repeats * kernel_work(kernel) * slowdowns[kernel->kind];
}

int64_t steps_cost(const Steps *steps) {
    int64_t total = 0;
    steps_visit(steps, add_cost, &total);
    return total;
}

/* The pieces of a split sum count together if they are parts of one weight. */
static bool has_large_operand(const Kernel *matmul) {
    const Access *left = &matmul->accesses.items[0], *right = &matmul->accesses.items[1];
    int64_t depth = size_from_end(matmul, 1), size = size_from_end(matmul, 2) * depth;
    bool is_piece =
        matmul->axis_count > 3 && left->strides[0] == depth && right->buffer->space == SPACE_STATE;
    return size * (is_piece ? matmul->axes[0].extent.size : 1) > LARGE_OPERAND;
}

/* Each row tile would fetch a large right operand from memory all over again. */
static Placement place_matmul(const Target *target, const Kernel *matmul) {
    (void)target;
    return has_large_operand(matmul) ? PLACE_ALONE : PLACE_IN_ROWS;
}

static int pack_panel(const Target *target, const Kernel *matmul) {
    int n = matmul->axis_count - 2;
    bool is_usable = matmul->accesses.items[1].strides[n] == 1 && !matmul->axes[n].extent.bound;
    bool pays = has_large_operand(matmul) && size_from_end(matmul, 3) >= 2 * USUAL_TILE_ROWS;
    return is_usable && !pays ? 0 : panel_width(target->context, matmul);
}

typedef struct {
    const Task *task;
    const InstructionSet *isa;
    int64_t multiple; /* Of rows, to fill register tiles and vectors. */
    int64_t usual;    /* Rows that make fetching the weights worthwhile. */
} TaskNeeds;

static bool rows_are_lanes(const Kernel *kernel) {
    FOR_EACH (access, kernel->accesses)
        if (access->strides[kernel->row_axis] > 1)
            return kernel->row_axis == kernel->axis_count - 1;
    return true;
}

static void add_needs(Kernel *kernel, int64_t repeats, void *context) {
    (void)repeats;
    TaskNeeds *needs = context;
    if (kernel->row_axis == NO_VALUE)
        return;
    int64_t factor = kernel->axes[kernel->row_axis].extent.size / needs->task->rows, unit = 1;
    if (kernel->kind == KERNEL_MATMUL && kernel->row_axis == kernel->axis_count - 3) {
        unit = needs->isa->tile_rows;
        needs->usual = max_i64(needs->usual, USUAL_TILE_ROWS / factor);
    } else if (kernel->kind == KERNEL_MAP && rows_are_lanes(kernel)) {
        unit = needs->isa->lanes;
    }
    needs->multiple = max_i64(needs->multiple, unit / gcd(unit, factor));
}

static int64_t tile_rows(const Target *target, const Task *task, int64_t local_bytes_per_row) {
    TaskNeeds needs = {task, target->context, .multiple = 1, .usual = 1};
    steps_visit(&task->steps, add_needs, &needs);
    int64_t worthwhile = TILE_WORK / (steps_cost(&task->steps) / task->rows + 1);
    int64_t rows = max_i64(worthwhile, min_i64(needs.usual, task->rows / FEWEST_TILES));
    rows = min_i64(rows, CACHED_BYTES / (local_bytes_per_row + 1));
    int64_t tiles = ceil_div(task->rows, round_up(max_i64(rows, 1), needs.multiple));
    return round_up(ceil_div(task->rows, tiles), needs.multiple);
}

int64_t share_rows(const Task *task) {
    int64_t half = task->tile_rows / 2, tiles = task_tiles(task);
    bool is_even = half && task->tile_rows % 2 == 0 && task->rows % half == 0;
    bool is_worthwhile = tiles < MANY_TILES && steps_cost(&task->steps) / tiles >= 8 * TILE_WORK;
    return is_even && is_worthwhile ? half : task->tile_rows;
}

Target tiles_target(const InstructionSet *isa) {
    return (Target){.local_bytes = LOCAL_BYTES,
                    .serial_work = SERIAL_WORK,
                    .place_matmul = place_matmul,
                    .pack_panel = pack_panel,
                    .tile_rows = tile_rows,
                    .context = isa};
}

void cut_alone(const InstructionSet *isa, const Kernel *kernel, int64_t *out_sizes) {
    int n = kernel->axis_count - 2, k = n + 1;
    for (int axis = 0; axis < n; axis++)
        out_sizes[axis] = 1;
    out_sizes[k] = size_from_end(kernel, 1);
    int64_t panel = kernel->kind == KERNEL_PACK ? kernel->panel : panel_width(isa, kernel);
    int64_t work = panel * out_sizes[k] * 8;
    if (kernel->kind == KERNEL_MATMUL) {
        int64_t rows = size_from_end(kernel, 3);
        int64_t even = round_up(ceil_div(rows, ceil_div(rows, ALONE_TILE_ROWS)), isa->tile_rows);
        out_sizes[n - 1] = min_i64(rows, even);
        work = panel * out_sizes[k] * out_sizes[n - 1];
    }
    out_sizes[n] = min_i64(size_from_end(kernel, 2), panel * ceil_div(TILE_WORK, work));
}

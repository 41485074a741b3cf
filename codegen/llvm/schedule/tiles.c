#include "codegen/llvm/schedule/tiles.h"

#include "base/numbers.h"
#include "codegen/llvm/schedule/staging.h"

enum {
    LOCAL_BYTES = 16 << 20,   /* Even beyond the cache, it is warmer than scratch. */
    CACHED_BYTES = 384 << 10, /* What can be counted on to stay in a core's own cache. */
    SERIAL_WORK = 100000,
    TILE_WORK = 200000, /* Enough to hide the cost of handing a tile out. */
    FEWEST_TILES = 8,
    MINOR_SHARE = 64, /* A kernel with under 1 / this of a task's cost has no say in its tiles. */
    MANY_TILES = 64,
    MAP_SLOWDOWN = 4, /* Against a matmul, for the same kernel_work. */
    PACK_SLOWDOWN = 10,
    USUAL_TILE_ROWS = 32,
    DISTANT_RUN = 256, /* Adjacent elements that make a visit to a page worthwhile. */
    SHORTEST_RUN = 64, /* And a pass over memory. */
    ENOUGH_BLOCKS = 12,
    LARGE_OPERAND = 256 << 10, /* In floats. */
};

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

static bool has_large_operand(const Kernel *matmul) {
    return n_size(matmul) * k_size(matmul) > LARGE_OPERAND;
}

/* Blocks of a large result give the threads enough to do, and need no memory for partial sums. */
static bool keeps_sum_whole(const Target *target, const Kernel *matmul) {
    (void)target;
    bool is_weight = matmul->accesses.items[1].buffer->space == SPACE_STATE;
    int64_t results = m_size(matmul) * n_size(matmul);
    return has_large_operand(matmul) && (is_weight || results > LARGE_OPERAND);
}

/* Each row tile would fetch a large right operand from memory all over again. */
static Placement place_matmul(const Target *target, const Kernel *matmul) {
    (void)target;
    return has_large_operand(matmul) ? PLACE_ALONE : PLACE_IN_ROWS;
}

typedef struct {
    const Task *task;
    const InstructionSet *isa;
    int64_t cost;
    int64_t multiple; /* Of rows, to fill register tiles and vectors. */
    int64_t usual;    /* Rows that make fetching the operands worthwhile. */
    int64_t run;      /* Rows that make a pass over memory worthwhile, where rows are adjacent. */
} TaskNeeds;

static bool rows_are_lanes(const Kernel *kernel) {
    FOR_EACH (access, kernel->accesses)
        if (access->strides[kernel->row_axis] > 1)
            return kernel->row_axis == kernel->axis_count - 1;
    return true;
}

static void add_needs(Kernel *kernel, int64_t repeats, void *context) {
    TaskNeeds *needs = context;
    int64_t cost = 0;
    add_cost(kernel, repeats, &cost);
    if (kernel->row_axis == NO_VALUE || cost < needs->cost / MINOR_SHARE)
        return;
    int64_t factor = kernel->axes[kernel->row_axis].extent.size / needs->task->rows, unit = 1;
    if (kernel->kind == KERNEL_MATMUL && kernel->row_axis == m_axis(kernel)) {
        unit = factor < USUAL_TILE_ROWS ? needs->isa->tile_rows : 1;
        needs->usual = max_i64(needs->usual, USUAL_TILE_ROWS / factor);
    } else if (kernel->kind == KERNEL_MAP && rows_are_lanes(kernel)) {
        unit = needs->isa->lanes;
        needs->run = max_i64(needs->run, SHORTEST_RUN / factor);
        FOR_EACH (access, kernel->accesses)
            if (is_distant(access->buffer))
                needs->usual = max_i64(needs->usual, DISTANT_RUN / factor);
    }
    needs->multiple = max_i64(needs->multiple, unit / gcd(unit, factor));
}

static int64_t tile_rows(const Target *target, const Task *task, int64_t local_bytes_per_row) {
    TaskNeeds needs = {task, target->context, steps_cost(&task->steps), .multiple = 1, .usual = 1};
    steps_visit(&task->steps, add_needs, &needs);
    int64_t worthwhile = TILE_WORK / (needs.cost / task->rows + 1);
    int64_t rows = max_i64(worthwhile, min_i64(needs.usual, task->rows / FEWEST_TILES));
    if (needs.cost < FEWEST_TILES / 2 * TILE_WORK)
        rows = max_i64(rows, needs.run);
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
                    .workspace_bytes = workspace_bytes,
                    .serial_work = SERIAL_WORK,
                    .repeats_expansions = true,
                    .place_matmul = place_matmul,
                    .keeps_sum_whole = keeps_sum_whole,
                    .pack_panel = pack_panel,
                    .tile_rows = tile_rows,
                    .context = isa};
}

/* The size of equal parts, each a multiple of `unit` and at most `most`. */
static int64_t even_part(int64_t size, int64_t most, int64_t unit) {
    int64_t parts = ceil_div(size, most / unit * unit);
    return min_i64(size, round_up(ceil_div(size, parts), unit));
}

void cut_alone(const InstructionSet *isa, const Kernel *kernel, int64_t *out_sizes) {
    int n = n_axis(kernel), m = n - 1;
    int64_t columns = n_size(kernel), depth = k_size(kernel), batch = 1;
    for (int axis = 0; axis < n; axis++) {
        out_sizes[axis] = 1;
        batch *= axis < m ? kernel->axes[axis].extent.size : 1;
    }
    out_sizes[n + 1] = depth;
    if (kernel->kind == KERNEL_PACK) {
        int64_t panels = ceil_div(TILE_WORK, kernel->panel * depth * 2 * PACK_SLOWDOWN);
        out_sizes[n] = min_i64(columns, panels * kernel->panel);
        return;
    }
    /* Large blocks copy less, and small ones give more threads work. */
    int64_t rows = m_size(kernel);
    for (int halvings = 0; halvings < 3; halvings++) {
        out_sizes[m] = even_part(rows, BLOCK_ROWS >> halvings / 2, isa->tile_rows);
        out_sizes[n] =
            even_part(columns, BLOCK_COLUMNS >> (halvings + 1) / 2, panel_width(isa, kernel));
        if (batch * ceil_div(rows, out_sizes[m]) * ceil_div(columns, out_sizes[n]) >= ENOUGH_BLOCKS)
            break;
    }
}

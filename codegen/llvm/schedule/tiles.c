#include "codegen/llvm/schedule/tiles.h"

#include "base/numbers.h"
#include "codegen/llvm/schedule/staging.h"

/* Guesses, each from the reason beside it. */
enum {
    MAP_SLOWDOWN =
        4, /* Against a matmul's work, which needs no load or store for each operation. */
    PACK_SLOWDOWN = 10, /* Likewise: it also transposes, and reads cold memory. */
    MINOR_SHARE = 64,   /* A kernel with under 1 / this of a task's cost has no say in its tiles. */
    DISTANT_RUN = 256,  /* Adjacent elements that make a visit to a page worthwhile. */
    SHORTEST_RUN = 64,  /* And a pass over memory. */
    MANY_TILES = 64,    /* Enough for any number of threads that a step of this size can use. */
    HALVED_TILE_WORK = 8 * TILE_WORK, /* Each half still hides the cost of fetching its weights. */
    QUARTERED_TILES = 4,              /* With more, threads have enough to share out. */
};

int64_t kernel_cost(const Kernel *kernel) {
    static const int slowdowns[] = {[KERNEL_MATMUL] = 1,
                                    [KERNEL_MAP] = MAP_SLOWDOWN,
                                    [KERNEL_PACK] = PACK_SLOWDOWN,
                                    [KERNEL_SORT] = MAP_SLOWDOWN};
    return kernel_work(kernel) * slowdowns[kernel->kind];
}

static void add_cost(Kernel *kernel, int64_t repeats, void *total) {
    *(int64_t *)total += repeats * kernel_cost(kernel);
}

int64_t steps_cost(const Steps *steps) {
    int64_t total = 0;
    steps_visit(steps, add_cost, &total);
    return total;
}

static void keep_largest_cost(Kernel *kernel, int64_t repeats, void *largest) {
    *(int64_t *)largest = max_i64(*(int64_t *)largest, repeats * kernel_cost(kernel));
}

/* Kernels below it have no say in a tile's size. An unrolled loop has only small ones. */
static int64_t minor_cost(const Steps *steps) {
    int64_t largest = 0;
    steps_visit(steps, keep_largest_cost, &largest);
    return min_i64(steps_cost(steps) / MINOR_SHARE, largest / 2);
}

typedef struct {
    const Task *task;
    const InstructionSet *isa;
    const Schedule *schedule;
    int64_t cost, minor_cost;
    int64_t multiple; /* Of rows, to fill register tiles and vectors. */
    int64_t quarter;  /* Likewise for the quarter of a tile, whose register tiles may be short. */
    int64_t usual;    /* Rows that make fetching the operands worthwhile. */
    int64_t run;      /* Rows that make a pass over memory worthwhile, where rows are adjacent. */
} TaskNeeds;

static bool rows_are_lanes(const Kernel *kernel) {
    FOR_EACH (access, kernel->accesses)
        if (access->strides[kernel->row_axis] > 1)
            return kernel->row_axis == kernel->axis_count - 1;
    return true;
}

static bool moves_only_bytes(const Kernel *kernel) {
    FOR_EACH (access, kernel->accesses)
        if (access->buffer && dtype_bytes(access->buffer->dtype) > 1)
            return false;
    return true;
}

/* Whether it gets through its weights so fast that twice the usual rows should share them. On
 * Ice Lake that gains 3% with AVX-512, and 8% where zeros are skipped. */
static bool is_hungry(const InstructionSet *isa, const Kernel *matmul) {
    return skips_zeros(isa, matmul) ||
           (isa->outruns_cache && is_distant(matmul->accesses.items[1].buffer));
}

static void add_needs(Kernel *kernel, int64_t repeats, void *context) {
    TaskNeeds *needs = context;
    if (kernel->row_axis == NO_VALUE || repeats * kernel_cost(kernel) < needs->minor_cost)
        return;
    int64_t factor = kernel->axes[kernel->row_axis].extent.size / needs->task->rows, unit = 1;
    if (kernel->kind == KERNEL_MATMUL && kernel->row_axis == m_axis(kernel)) {
        unit = factor < needs->schedule->tile_rows ? needs->isa->tile_rows : 1;
        int64_t usual = needs->schedule->tile_rows * (is_hungry(needs->isa, kernel) ? 2 : 1);
        needs->usual = max_i64(needs->usual, usual / factor);
    } else if (kernel->kind == KERNEL_MAP && rows_are_lanes(kernel)) {
        unit = needs->isa->lanes * (moves_only_bytes(kernel) ? (int64_t)sizeof(float) : 1);
        needs->run = max_i64(needs->run, SHORTEST_RUN / factor);
        FOR_EACH (access, kernel->accesses)
            if (is_distant(access->buffer))
                needs->usual = max_i64(needs->usual, DISTANT_RUN / factor);
    }
    needs->multiple = max_i64(needs->multiple, unit / gcd(unit, factor));
    unit = kernel->kind == KERNEL_MATMUL ? gcd(unit, SHORT_TILE_ROWS) : unit;
    needs->quarter = max_i64(needs->quarter, unit / gcd(unit, factor));
}

/* Whether tiles of so many rows are handed out by quarters, each of whole register tiles. */
static bool is_quartered(const Task *task, int64_t rows) {
    int64_t tiles = task->rows / rows;
    return task->members == 1 && task->rows % rows == 0 &&
           QUARTERED_TILES % max_i64(tiles, 1) == 0 && rows % (4 * (int64_t)SHORT_TILE_ROWS) == 0 &&
           steps_cost(&task->steps) / (4 * tiles) >= TILE_WORK / 2;
}

/* Where only the other threads want tiles of the `least` rows, one that is alone takes four shares
 * at a time. The most tiles would otherwise be halved, so a share may then be half as small. */
static int64_t rows_to_quarter(const Task *task, int64_t least, int64_t usual) {
    if (task->rows / QUARTERED_TILES >= max_i64(2 * least, usual))
        return task->rows / QUARTERED_TILES;
    return task->rows / 2 >= 4 * least ? task->rows / 2 : task->rows >= 4 * least ? task->rows : 0;
}

int64_t tile_rows(Compiler *c, const Target *target, const Schedule *schedule, const Task *task,
                  int64_t local_bytes_per_row) {
    (void)c;
    TaskNeeds needs = {task,
                       target->machine,
                       schedule,
                       steps_cost(&task->steps),
                       minor_cost(&task->steps),
                       .multiple = 1,
                       .quarter = 1,
                       .usual = 1};
    steps_visit(&task->steps, add_needs, &needs);
    int64_t worthwhile = schedule->tile_work / (needs.cost / task->rows + 1);
    int64_t rows = max_i64(worthwhile,
                           min_i64(needs.usual, task->members * task->rows / schedule->task_tiles));
    if (task->members * needs.cost < schedule->task_tiles / 2 * schedule->tile_work)
        rows = max_i64(rows, needs.run);
    int64_t least = round_up(max_i64(rows, 1), needs.quarter);
    rows = round_up(least, needs.multiple);
    int64_t cached = schedule->cached_bytes / (local_bytes_per_row + 1);
    int64_t large = rows < needs.usual ? rows_to_quarter(task, least, needs.usual) : 0;
    if (large && large <= cached && large % (4 * needs.quarter) == 0 && is_quartered(task, large))
        return large;
    rows = min_i64(rows, cached);
    int64_t tiles = ceil_div(task->rows, round_up(max_i64(rows, 1), needs.multiple));
    return round_up(ceil_div(task->rows, tiles), needs.multiple);
}

int64_t share_rows(const Task *task) {
    if (is_quartered(task, task->tile_rows))
        return task->tile_rows / 4;
    int64_t half = task->tile_rows / 2, tiles = task_tiles(task);
    bool is_even = half && task->tile_rows % 2 == 0 && task->rows % half == 0;
    bool is_worthwhile = tiles < MANY_TILES && steps_cost(&task->steps) / tiles >= HALVED_TILE_WORK;
    return is_even && is_worthwhile && task->members == 1 ? half : task->tile_rows;
}

/* Large blocks copy less, and small ones give more threads work. So each is taken if it gives
 * enough tiles: a dozen, which 2, 3, 4 or 6 threads share evenly, or fewer as the copying grows
 * dearer. */
static const struct {
    int rows, columns, enough;
} blocks[] = {
    {BLOCK_ROWS, BLOCK_COLUMNS, 12},        {BLOCK_ROWS, BLOCK_COLUMNS / 2, 12},
    {BLOCK_ROWS / 2, BLOCK_COLUMNS / 2, 6}, {BLOCK_ROWS / 2, BLOCK_COLUMNS / 4, 4},
    {BLOCK_ROWS / 2, BLOCK_COLUMNS / 8, 0},
};

static void cut_alone(const InstructionSet *isa, const Kernel *kernel, int64_t *out_sizes) {
    int n = n_axis(kernel), m = m_axis(kernel);
    int64_t columns = n_size(kernel), depth = k_size(kernel), batch = 1;
    for (int axis = 0; axis < n; axis++) {
        out_sizes[axis] = 1;
        batch *= axis < m ? kernel->axes[axis].extent.size : 1;
    }
    out_sizes[k_axis(kernel)] = depth;
    if (kernel->kind == KERNEL_PACK) {
        int64_t element_cost = kernel_cost(kernel) / kernel_points(kernel);
        int64_t panels = ceil_div(TILE_WORK, kernel->panel * depth * element_cost);
        out_sizes[n] = min_i64(columns, panels * kernel->panel);
        return;
    }
    int64_t rows = m_size(kernel);
    for (int i = 0; i < COUNT(blocks); i++) {
        out_sizes[m] = even_part(rows, blocks[i].rows, isa->tile_rows);
        out_sizes[n] = even_part(columns, blocks[i].columns, panel_width(isa, kernel));
        if (batch * ceil_div(rows, out_sizes[m]) * ceil_div(columns, out_sizes[n]) >=
            blocks[i].enough)
            break;
    }
}

void tile_sizes(const InstructionSet *isa, const Task *task, const Kernel *kernel,
                int64_t *out_sizes) {
    for (int axis = 0; axis < kernel->axis_count; axis++)
        out_sizes[axis] = kernel->axes[axis].extent.size;
    if (kernel->placement == PLACE_ALONE)
        cut_alone(isa, kernel, out_sizes);
    else if (kernel->row_axis != NO_VALUE)
        out_sizes[kernel->row_axis] = out_sizes[kernel->row_axis] / task->rows * task->tile_rows;
}

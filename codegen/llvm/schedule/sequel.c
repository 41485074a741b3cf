#include "codegen/llvm/schedule/sequel.h"

#include "base/numbers.h"
#include "codegen/llvm/schedule/tiles.h"

enum {
    MOST_BYTES = 192 << 10,   /* More would push the matmul's own operands out of L2. */
    RECENT_BYTES = 512 << 10, /* A buffer stays in L2 while a tile goes through so many others. */
    RECENT_STEPS = 32,        /* Looking back further would only slow the compiler. */
    FEWEST_BYTES = 512,       /* Not worth an errand. */
};

static const Kernel *kernel_at(const Sequence *sequence, int position) {
    const Steps *steps = sequence->steps;
    return position >= 0 && position < steps->count ? steps->items[position]->kernel : NULL;
}

static int64_t tile_bytes(const Sequence *sequence, const Kernel *kernel) {
    int64_t sizes[MAX_AXES], total = 0;
    tile_sizes(sequence->isa, sequence->task, kernel, sizes);
    FOR_EACH (access, kernel->accesses) {
        int64_t bytes = access->buffer ? dtype_bytes(access->buffer->dtype) : 0;
        for (int axis = 0; axis < kernel->axis_count; axis++)
            bytes *= access->strides[axis] ? sizes[axis] : 1;
        total += bytes;
    }
    return total;
}

/* The parts of a concatenation are written one by one, so one of them does not warm another. */
static bool is_recent(const Sequence *sequence, int position, const Access *access, bool writes) {
    int64_t bytes = 0;
    for (int earlier = position; earlier > position - RECENT_STEPS && bytes < RECENT_BYTES;
         earlier--) {
        const Kernel *kernel = kernel_at(sequence, earlier);
        if (!kernel)
            return false;
        for (int i = 0; i < kernel->accesses.count && &kernel->accesses.items[i] != access; i++) {
            const Access *other = &kernel->accesses.items[i];
            if (other->buffer == access->buffer && (!writes || other->offset == access->offset))
                return true;
        }
        bytes += earlier < position ? tile_bytes(sequence, kernel) : 0;
    }
    return false;
}

/* Takes out the axes that go on from `stride`, each from the last. Returns their points. */
static int64_t take_run(const Kernel *kernel, const Access *access, int64_t stride,
                        int64_t *sizes) {
    for (int axis = 0; axis < kernel->axis_count; axis++) {
        int64_t size = sizes[axis];
        if (size > 1 && access->strides[axis] == stride) {
            sizes[axis] = 1;
            return size * take_run(kernel, access, stride * size, sizes);
        }
    }
    return 1;
}

/* The least stride of the axes that are left, or 0. */
static int64_t least_stride(const Kernel *kernel, const Access *access, const int64_t *sizes) {
    int64_t least = 0;
    for (int axis = 0; axis < kernel->axis_count; axis++)
        if (sizes[axis] > 1 && access->strides[axis] && (!least || access->strides[axis] < least))
            least = access->strides[axis];
    return least;
}

/* Of a matmul, only what its first panel needs. Empty if that is no area. */
static Area area_of(const Sequence *sequence, const Kernel *kernel, int position) {
    const Access *access = &kernel->accesses.items[position];
    int64_t sizes[MAX_AXES], bytes = dtype_bytes(access->buffer->dtype);
    tile_sizes(sequence->isa, sequence->task, kernel, sizes);
    if (kernel->kind == KERNEL_MATMUL) {
        int m = m_axis(kernel), n = n_axis(kernel);
        Staging staging = staging_of(sequence->isa, kernel, sizes[m], sizes[n]);
        if (position == 1 && kernel->panel)
            return (Area){1, kernel->panel * staging.depth * bytes};
        for (int axis = 0; axis < m; axis++)
            sizes[axis] = 1;
        sizes[m] = staging.rows;
        sizes[n] = min_i64(sizes[n], panel_width(sequence->isa, kernel));
        sizes[k_axis(kernel)] = staging.depth;
    }
    int64_t run = take_run(kernel, access, 1, sizes), stride = least_stride(kernel, access, sizes);
    int64_t rows = stride ? take_run(kernel, access, stride, sizes) : 1;
    bool is_area = !least_stride(kernel, access, sizes) && (!stride || stride > run);
    return is_area ? (Area){rows, run * bytes, stride * bytes} : (Area){0};
}

static bool is_cold(const Sequence *sequence, int position, int index, bool is_in_next_step) {
    const Kernel *kernel = kernel_at(sequence, position);
    const Access *access = &kernel->accesses.items[index];
    return is_distant(access->buffer) && !access->indirect_stride &&
           (!is_in_next_step || access->loop_strides[sequence->loop->depth]) &&
           !is_recent(sequence, position, access, kernel_writes(kernel, index));
}

Needs needs_after(Compiler *c, const Sequence *sequence, int position) {
    Needs needs = {0};
    int64_t room = MOST_BYTES;
    bool is_in_next_step = false;
    for (;;) {
        if (++position == sequence->steps->count && sequence->loop) {
            position = 0;
            is_in_next_step = true;
        }
        const Kernel *kernel = kernel_at(sequence, position);
        bool is_map = kernel && kernel->kind != KERNEL_MATMUL;
        for (int i = 0; kernel && i < (is_map ? kernel->accesses.count : 2); i++) {
            if (!is_cold(sequence, position, i, is_in_next_step))
                continue;
            Area area = area_of(sequence, kernel, i);
            int64_t bytes = area.rows * max_i64(area.row_bytes, CACHE_LINE);
            if (bytes >= FEWEST_BYTES && bytes <= room) {
                PUSH(c, needs, (Need){kernel, &kernel->accesses.items[i], area, is_in_next_step});
                room -= bytes;
            }
        }
        if (!is_map)
            return needs;
    }
}

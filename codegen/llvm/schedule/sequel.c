#include "codegen/llvm/schedule/sequel.h"

#include "base/numbers.h"
#include "codegen/llvm/schedule/tiles.h"

enum {
    MOST_BYTES = 192 << 10,   /* More would push the matmul's own operands out of L2. */
    RECENT_BYTES = 512 << 10, /* A buffer stays in L2 while a tile goes through so many others. */
    RECENT_STEPS = 32,        /* Looking back further would only slow the compiler. */
    FEWEST_BYTES = 512,       /* Not worth an errand. */
};

typedef struct {
    const InstructionSet *isa;
    const Task *task;
    const Steps *steps;
} Context;

static const Kernel *kernel_at(const Context *context, int position) {
    const Steps *steps = context->steps;
    return position >= 0 && position < steps->count ? steps->items[position]->kernel : NULL;
}

static int64_t tile_bytes(const Context *context, const Kernel *kernel) {
    int64_t sizes[MAX_AXES], total = 0;
    tile_sizes(context->isa, context->task, kernel, sizes);
    FOR_EACH (access, kernel->accesses) {
        int64_t bytes = access->buffer ? dtype_bytes(access->buffer->dtype) : 0;
        for (int axis = 0; axis < kernel->axis_count; axis++)
            bytes *= access->strides[axis] ? sizes[axis] : 1;
        total += bytes;
    }
    return total;
}

/* The parts of a concatenation are written one by one, so one of them does not warm another. */
static bool is_recent(const Context *context, int position, const Access *access, bool writes) {
    int64_t bytes = 0;
    for (int earlier = position; earlier > position - RECENT_STEPS && bytes < RECENT_BYTES;
         earlier--) {
        const Kernel *kernel = kernel_at(context, earlier);
        if (!kernel)
            return false;
        for (int i = 0; i < kernel->accesses.count && &kernel->accesses.items[i] != access; i++) {
            const Access *other = &kernel->accesses.items[i];
            if (other->buffer == access->buffer && (!writes || other->offset == access->offset))
                return true;
        }
        bytes += earlier < position ? tile_bytes(context, kernel) : 0;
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
static Area area_of(const Context *context, const Kernel *kernel, int position) {
    const Access *access = &kernel->accesses.items[position];
    int64_t sizes[MAX_AXES], bytes = dtype_bytes(access->buffer->dtype);
    tile_sizes(context->isa, context->task, kernel, sizes);
    if (kernel->kind == KERNEL_MATMUL) {
        int m = m_axis(kernel), n = n_axis(kernel);
        Staging staging = staging_of(context->isa, kernel, sizes[m], sizes[n]);
        if (position == 1 && kernel->panel)
            return (Area){1, kernel->panel * staging.depth * bytes};
        for (int axis = 0; axis < m; axis++)
            sizes[axis] = 1;
        sizes[m] = staging.rows;
        sizes[n] = min_i64(sizes[n], panel_width(context->isa, kernel));
        sizes[k_axis(kernel)] = staging.depth;
    }
    int64_t run = take_run(kernel, access, 1, sizes), stride = least_stride(kernel, access, sizes);
    int64_t rows = stride ? take_run(kernel, access, stride, sizes) : 1;
    bool is_area = !least_stride(kernel, access, sizes) && (!stride || stride > run);
    return is_area ? (Area){rows, run * bytes, stride * bytes} : (Area){0};
}

Needs needs_after(Compiler *c, const InstructionSet *isa, const Task *task, const Steps *steps,
                  int position) {
    Context context = {isa, task, steps};
    Needs needs = {0};
    int64_t room = MOST_BYTES;
    for (const Kernel *kernel; (kernel = kernel_at(&context, ++position));) {
        bool is_matmul = kernel->kind == KERNEL_MATMUL;
        for (int i = 0; i < (is_matmul ? 2 : kernel->accesses.count); i++) {
            const Access *access = &kernel->accesses.items[i];
            if (!is_distant(access->buffer) || access->indirect_stride ||
                is_recent(&context, position, access, kernel_writes(kernel, i)))
                continue;
            Area area = area_of(&context, kernel, i);
            int64_t bytes = area.rows * max_i64(area.row_bytes, CACHE_LINE);
            if (bytes >= FEWEST_BYTES && bytes <= room) {
                PUSH(c, needs, (Need){kernel, access, area});
                room -= bytes;
            }
        }
        if (is_matmul)
            break;
    }
    return needs;
}

#include "ir/plan/geometry.h"

#include <string.h>

enum { MAX_SPANS = 16 }; /* More lines than this would not help a reader of `polc explain`. */

bool access_equal(const Access *a, const Access *b) {
    return a->buffer == b->buffer && a->offset == b->offset &&
           a->indirect_stride == b->indirect_stride && a->member_stride == b->member_stride &&
           memcmp(a->strides, b->strides, sizeof a->strides) == 0 &&
           memcmp(a->loop_strides, b->loop_strides, sizeof a->loop_strides) == 0;
}

bool access_moves_in_loops(const Access *access) {
    for (int depth = 0; depth < MAX_LOOP_DEPTH; depth++)
        if (access->loop_strides[depth])
            return true;
    return false;
}

bool access_reshape(Access *access, const Dim *from, int from_count, const Dim *to, int to_count) {
    int64_t strides[MAX_AXES] = {0};
    int source = from_count - 1;
    int64_t run_size = 1, run_stride = 0; /* Evenly spaced points that no new dim has taken yet. */
    for (int axis = to_count - 1; axis >= 0; axis--) {
        if (to[axis].size == 1)
            continue;
        for (; run_size % to[axis].size != 0; source--) {
            if (source < 0)
                return false;
            if (from[source].size == 1)
                continue;
            if (run_size == 1)
                run_stride = access->strides[source];
            else if (access->strides[source] != run_stride * run_size)
                return false;
            run_size *= from[source].size;
        }
        strides[axis] = run_stride;
        run_stride *= to[axis].size;
        run_size /= to[axis].size;
    }
    memcpy(access->strides, strides, sizeof strides);
    return true;
}

/* How far a dimension reaches within one period. */
static int64_t inner_reach(int64_t size, int64_t stride, int64_t period) {
    return size > 1 && stride % period != 0 ? (size - 1) * stride : 0;
}

int64_t row_period(const Kernel *kernel, const Access *access, int row_axis) {
    if (row_axis == NO_VALUE || access->strides[row_axis] == 0)
        return 0;
    int64_t row_stride = access->strides[row_axis];
    int64_t period = row_stride * kernel->axes[row_axis].extent.size;
    int64_t reach = access->offset % period;
    for (int axis = 0; axis < kernel->axis_count; axis++)
        if (axis != row_axis)
            reach += inner_reach(kernel->axes[axis].extent.size, access->strides[axis], period);
    for (int depth = 0; depth < MAX_LOOP_DEPTH; depth++)
        reach += inner_reach(kernel->loop_counts[depth], access->loop_strides[depth], period);
    reach += inner_reach(access->indirect_extent.size, access->indirect_stride, period);
    return reach < row_stride ? period : 0;
}

void access_shrink_period(Access *access, int64_t from, int64_t to) {
    int64_t *terms[MAX_AXES + MAX_LOOP_DEPTH + 1] = {&access->indirect_stride};
    for (int axis = 0; axis < MAX_AXES; axis++)
        terms[1 + axis] = &access->strides[axis];
    for (int depth = 0; depth < MAX_LOOP_DEPTH; depth++)
        terms[1 + MAX_AXES + depth] = &access->loop_strides[depth];
    for (int i = 0; i < COUNT(terms); i++)
        if (*terms[i] % from == 0)
            *terms[i] = *terms[i] / from * to;
    access->offset = access->offset / from * to + access->offset % from;
}

Kernel *kernel_clone(Compiler *c, const Kernel *kernel) {
    Kernel *copy = COPY_ARRAY(c, kernel, 1);
    copy->accesses.items = COPY_ARRAY(c, kernel->accesses.items, kernel->accesses.count);
    copy->accesses.capacity = kernel->accesses.count;
    copy->body.items = COPY_ARRAY(c, kernel->body.items, kernel->body.count);
    copy->body.capacity = kernel->body.count;
    copy->spans.items = COPY_ARRAY(c, kernel->spans.items, kernel->spans.count);
    copy->spans.capacity = kernel->spans.count;
    copy->work.items = COPY_ARRAY(c, kernel->work.items, kernel->work.count);
    copy->work.capacity = kernel->work.count;
    return copy;
}

int kernel_append(Compiler *c, Kernel *kernel, Instr instr, const Access *access) {
    if (access) {
        instr.access = kernel->accesses.count;
        PUSH(c, kernel->accesses, *access);
    }
    PUSH(c, kernel->body, instr);
    return kernel->body.count - 1;
}

void kernel_add_span(Compiler *c, Kernel *kernel, const Span *span) {
    span = span_in_user_source(span);
    if (!span || kernel->spans.count == MAX_SPANS)
        return;
    FOR_EACH (known, kernel->spans)
        if ((*known)->source == span->source && (*known)->line == span->line)
            return;
    PUSH(c, kernel->spans, span);
}

void kernel_add_work(Compiler *c, Kernel *kernel, Purpose work) {
    FOR_EACH (known, kernel->work)
        if (known->phase == work.phase && known->module == work.module)
            return;
    PUSH(c, kernel->work, work);
}

bool kernel_has_role(const Kernel *kernel, AxisRole role) {
    for (int axis = 0; axis < kernel->axis_count; axis++)
        if (kernel->axes[axis].role == role)
            return true;
    return false;
}

bool matmul_crosses_rows(const Kernel *kernel) {
    if (kernel->kind != KERNEL_MATMUL)
        return false;
    const int64_t *strides = kernel->accesses.items[0].strides;
    return m_size(kernel) > 1 && strides[m_axis(kernel)] == 1 && strides[k_axis(kernel)] > 1;
}

int64_t kernel_role_points(const Kernel *kernel, AxisRole role) {
    int64_t points = 1;
    for (int axis = 0; axis < kernel->axis_count; axis++)
        if (kernel->axes[axis].role == role)
            points *= kernel->axes[axis].extent.size;
    return points;
}

void kernel_select_axes(Kernel *kernel, const int *order, int count) {
    Axis axes[MAX_AXES] = {0};
    for (int i = 0; i < count; i++)
        axes[i] = kernel->axes[order[i]];
    memcpy(kernel->axes, axes, sizeof axes);
    kernel->axis_count = count;
    FOR_EACH (access, kernel->accesses) {
        int64_t strides[MAX_AXES] = {0};
        for (int i = 0; i < count; i++)
            strides[i] = access->strides[order[i]];
        memcpy(access->strides, strides, sizeof strides);
    }
}

void kernel_remove_axis(Kernel *kernel, int removed) {
    int kept[MAX_AXES], count = 0;
    for (int axis = 0; axis < kernel->axis_count; axis++)
        if (axis != removed)
            kept[count++] = axis;
    kernel_select_axes(kernel, kept, count);
}

void kernel_insert_axis(Kernel *kernel, int position, Axis axis) {
    size_t moved = (size_t)(kernel->axis_count++ - position);
    memmove(&kernel->axes[position + 1], &kernel->axes[position], moved * sizeof(Axis));
    kernel->axes[position] = axis;
    FOR_EACH (access, kernel->accesses) {
        int64_t *stride = &access->strides[position];
        memmove(stride + 1, stride, moved * sizeof *stride);
        *stride = 0;
    }
}

void kernel_split_last_axis(Kernel *kernel, int64_t piece) {
    int outer = kernel->axis_count - 1;
    int64_t pieces = kernel->axes[outer].extent.size / piece;
    kernel->axes[outer].extent.size = piece;
    kernel_insert_axis(kernel, outer, (Axis){{pieces}, AXIS_PARALLEL});
    FOR_EACH (access, kernel->accesses)
        access->strides[outer] = piece * access->strides[outer + 1];
}

bool kernel_refine_rows(Kernel *map) {
    int rows = map->row_axis, next = rows + 1;
    if (map->kind != KERNEL_MAP || next == map->axis_count ||
        map->axes[next].role != AXIS_PARALLEL || map->axes[rows].extent.bound ||
        map->axes[next].extent.bound)
        return false;
    Kernel merged = *map;
    merged.axes[next].extent.size *= map->axes[rows].extent.size;
    merged.axes[rows].extent.size = 1;
    FOR_EACH (access, map->accesses)
        if (access->strides[rows] != access->strides[next] * map->axes[next].extent.size ||
            row_period(map, access, rows) != row_period(&merged, access, next))
            return false;
    map->axes[next] = merged.axes[next];
    kernel_remove_axis(map, rows);
    return true;
}

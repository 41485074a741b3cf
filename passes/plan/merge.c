#include "passes/plan/merge.h"

#include "ir/plan/geometry.h"

#include <string.h>

/* Guesses: a larger kernel spills registers and compiles slowly. */
enum { MAX_BODY = 400, MAX_ACCESSES = 40 };

/* The axes at whose points the body runs. */
static int body_axes(const Kernel *kernel) {
    return kernel->axis_count - (kernel->kind == KERNEL_MATMUL);
}

/* Reads through an access that adds up a step of each axis, as a dense tensor's does. */
static Access dense_access(const Dim *dims, int count) {
    Access access = {0};
    int64_t stride = 1;
    for (int axis = count - 1; axis >= 0; axis--) {
        access.strides[axis] = stride;
        stride *= dims[axis].size;
    }
    return access;
}

/* Rewrites a map without reduced axes over the axes of `host`. */
static bool adopt_axes(Kernel *guest, const Kernel *host) {
    Dim from[MAX_AXES] = {0}, to[MAX_AXES] = {0};
    int count = body_axes(host);
    bool same = guest->axis_count == count, is_static = true;
    for (int axis = 0; axis < guest->axis_count; axis++) {
        from[axis] = guest->axes[axis].extent;
        is_static &= !from[axis].bound;
    }
    for (int axis = 0; axis < count; axis++) {
        to[axis] = host->axes[axis].extent;
        is_static &= !to[axis].bound;
        same = same && dim_equal(from[axis], to[axis]);
    }
    if (same)
        return guest->row_axis == host->row_axis;
    int64_t points =
        kernel_points(host) / (count < host->axis_count ? host->axes[count].extent.size : 1);
    if (!is_static || points != kernel_points(guest) ||
        (guest->row_axis == NO_VALUE) != (host->row_axis == NO_VALUE))
        return false;
    Access guest_points = dense_access(from, guest->axis_count),
           host_points = dense_access(to, count);
    if (guest->row_axis != NO_VALUE &&
        guest_points.strides[guest->row_axis] * from[guest->row_axis].size !=
            host_points.strides[host->row_axis] * to[host->row_axis].size)
        return false;
    FOR_EACH (access, guest->accesses)
        if (!access_reshape(access, from, guest->axis_count, to, count))
            return false;
    return true;
}

static bool same_axes(const Kernel *a, const Kernel *b) {
    for (int axis = 0; axis < a->axis_count; axis++)
        if (a->axes[axis].role != b->axes[axis].role ||
            !dim_equal(a->axes[axis].extent, b->axes[axis].extent))
            return false;
    return a->axis_count == b->axis_count && a->row_axis == b->row_axis;
}

/* Brings both to the same axes, those of the one that cannot change or has more. */
static bool unify_axes(Kernel *first, Kernel *second) {
    bool first_is_fixed = kernel_has_role(first, AXIS_REDUCED);
    bool second_is_fixed = kernel_has_role(second, AXIS_REDUCED);
    if (first_is_fixed && second_is_fixed)
        return first->kind == KERNEL_MAP && same_axes(first, second);
    if (first_is_fixed || (!second_is_fixed && first->axis_count >= second->axis_count))
        return adopt_axes(second, first);
    if (!adopt_axes(first, second))
        return false;
    memcpy(first->axes, second->axes, sizeof first->axes);
    first->axis_count = second->axis_count;
    first->row_axis = second->row_axis;
    return true;
}

static bool is_pointwise(const Instr *instr) {
    return instr->at == NO_VALUE && instr->kind != INSTR_REDUCE && instr->kind != INSTR_ACCUMULATE;
}

/* Whether all that the two exchange through memory stays at one point. */
static bool meet_pointwise(const Kernel *first, const Kernel *second) {
    FOR_EACH (later, second->body) {
        if (later->access == NO_VALUE || later->kind == INSTR_INDEX)
            continue;
        const Access *b = &second->accesses.items[later->access];
        if (b->buffer->space == SPACE_CALL)
            return false; /* A fault word, which `first` may raise without an access. */
        for (int i = 0; i < kernel_operand_count(first); i++)
            if (instr_writes(later) && first->accesses.items[i].buffer == b->buffer)
                return false;
        FOR_EACH (earlier, first->body) {
            const Access *a =
                earlier->access == NO_VALUE ? NULL : &first->accesses.items[earlier->access];
            int writers = instr_writes(earlier) + instr_writes(later);
            if (!a || a->buffer != b->buffer || !writers ||
                (writers == 2 && !a->buffer->is_mutable))
                continue;
            if (!is_pointwise(earlier) || !is_pointwise(later) || !access_equal(a, b))
                return false;
        }
    }
    return true;
}

static bool may_merge(const Kernel *first, const Kernel *second) {
    return first->kind != KERNEL_PACK && first->placement != PLACE_LIBRARY &&
           second->kind == KERNEL_MAP && !kernel_has_role(first, AXIS_ORDERED) &&
           !kernel_has_role(second, AXIS_ORDERED) &&
           first->body.count + second->body.count <= MAX_BODY &&
           first->accesses.count + second->accesses.count <= MAX_ACCESSES;
}

static void shift(int *position, int by) {
    if (*position != NO_VALUE)
        *position += by;
}

Kernel *merge_kernels(Compiler *c, const Kernel *first, const Kernel *second) {
    if (!may_merge(first, second))
        return NULL;
    Kernel *merged = kernel_clone(c, first), *rest = kernel_clone(c, second);
    if (!unify_axes(merged, rest) || !meet_pointwise(merged, rest))
        return NULL;
    FOR_EACH (instr, rest->body) {
        for (int i = 0; i < COUNT(instr->args); i++)
            shift(&instr->args[i], first->body.count);
        shift(&instr->at, first->body.count);
        shift(&instr->access, first->accesses.count);
        PUSH(c, merged->body, *instr);
    }
    FOR_EACH (access, rest->accesses)
        PUSH(c, merged->accesses, *access);
    FOR_EACH (span, rest->spans)
        kernel_add_span(c, merged, *span);
    FOR_EACH (work, rest->work)
        kernel_add_work(c, merged, *work);
    tidy_kernel(c, merged, NULL);
    return merged;
}

/* The earlier instruction whose value the one at `position` repeats, or `position` itself. */
static int find_equal(const Kernel *kernel, int position) {
    const Instr *instr = &kernel->body.items[position];
    const Access *accesses = kernel->accesses.items;
    if (instr_writes(instr) || instr->kind == INSTR_REQUIRE || instr->at != NO_VALUE)
        return position;
    int found = position;
    for (int i = position - 1; i >= 0; i--) {
        const Instr *other = &kernel->body.items[i];
        if ((instr->access == NO_VALUE) != (other->access == NO_VALUE) || !is_pointwise(other))
            continue;
        if (instr->access != NO_VALUE &&
            !access_equal(&accesses[instr->access], &accesses[other->access]))
            continue;
        if (other->kind == INSTR_STORE)
            return other->args[0];
        if (other->kind == instr->kind && other->dtype == instr->dtype && other->op == instr->op &&
            other->value.i == instr->value.i &&
            memcmp(other->args, instr->args, sizeof instr->args) == 0)
            found = i;
    }
    return found;
}

static void renumber(Instr *instr, const int *positions) {
    for (int i = 0; i < COUNT(instr->args); i++)
        if (instr->args[i] != NO_VALUE)
            instr->args[i] = positions[instr->args[i]];
    if (instr->at != NO_VALUE)
        instr->at = positions[instr->at];
}

static bool has_effect(const Kernel *kernel, const Instr *instr, const bool *is_read) {
    if (!instr_writes(instr))
        return instr->kind == INSTR_REQUIRE;
    const Buffer *buffer = kernel->accesses.items[instr->access].buffer;
    return !is_read || buffer->space != SPACE_SCRATCH || is_read[buffer->id];
}

static bool *find_live(Compiler *c, const Kernel *kernel, const bool *is_read) {
    bool *live = NEW_ARRAY(c, bool, kernel->body.count);
    for (int position = kernel->body.count - 1; position >= 0; position--) {
        const Instr *instr = &kernel->body.items[position];
        live[position] |= has_effect(kernel, instr, is_read);
        if (!live[position])
            continue;
        for (int i = 0; i < COUNT(instr->args); i++)
            if (instr->args[i] != NO_VALUE)
                live[instr->args[i]] = true;
        if (instr->at != NO_VALUE)
            live[instr->at] = true;
    }
    return live;
}

void tidy_kernel(Compiler *c, Kernel *kernel, const bool *is_read) {
    if (kernel_is_bare(kernel))
        return;
    Instr *body = kernel->body.items;
    int *positions = NEW_ARRAY(c, int, kernel->body.count);
    for (int i = 0; i < kernel->body.count; i++) {
        renumber(&body[i], positions);
        positions[i] = find_equal(kernel, i);
    }
    const bool *live = find_live(c, kernel, is_read);
    /* Accesses are in the order of their instructions, so they too can be packed in place. */
    int kept = 0, kept_accesses = kernel_operand_count(kernel);
    for (int i = 0; i < kernel->body.count; i++) {
        if (!live[i])
            continue;
        Instr instr = body[i];
        renumber(&instr, positions);
        if (instr.access != NO_VALUE) {
            kernel->accesses.items[kept_accesses] = kernel->accesses.items[instr.access];
            instr.access = kept_accesses++;
        }
        positions[i] = kept;
        body[kept++] = instr;
    }
    kernel->body.count = kept;
    kernel->accesses.count = kept_accesses;
}

/* Matmuls as cuBLAS calls. A row-major c = a b is the column-major c' = b' a'. */
#include "codegen/cuda/schedule/launch.h"

#include <limits.h>

enum { CALL_LIMIT = 4 }; /* Each is a launch, so more lose to one kernel of ours. */

/* Fills in how cuBLAS sees a matrix with these axes for rows and columns, if it can. */
static bool describe_layout(const Kernel *kernel, const Access *access, int rows, int columns,
                            CudaMatrix *out_matrix) {
    bool is_transposed = access->strides[rows] != 1;
    int contiguous = is_transposed ? columns : rows;
    int64_t leading = access->strides[is_transposed ? rows : columns];
    out_matrix->is_transposed = is_transposed;
    out_matrix->leading_dimension = (int32_t)leading;
    return access->strides[contiguous] == 1 && leading >= kernel->axes[contiguous].extent.size &&
           leading <= INT_MAX;
}

/* The batch axis that one call strides over, which is the longest; or NO_VALUE. */
static int strided_axis(const Kernel *matmul) {
    int longest = NO_VALUE;
    for (int axis = 0; axis < m_axis(matmul); axis++)
        if (longest == NO_VALUE ||
            matmul->axes[axis].extent.size > matmul->axes[longest].extent.size)
            longest = axis;
    return longest;
}

int64_t library_call_count(const Kernel *matmul) {
    int64_t count = 1;
    for (int axis = 0; axis < m_axis(matmul); axis++)
        if (axis != strided_axis(matmul))
            count *= matmul->axes[axis].extent.size;
    return count;
}

bool library_accepts(const Kernel *matmul) {
    const Access *left = &matmul->accesses.items[0], *right = &matmul->accesses.items[1];
    for (int axis = 0; axis < matmul->axis_count; axis++) {
        Dim extent = matmul->axes[axis].extent;
        if (extent.bound || extent.size > INT_MAX || left->strides[axis] < 0 ||
            right->strides[axis] < 0)
            return false;
    }
    int m = m_axis(matmul), n = n_axis(matmul), k = k_axis(matmul);
    CudaMatrix unused;
    return library_call_count(matmul) <= CALL_LIMIT &&
           describe_layout(matmul, right, n, k, &unused) &&
           describe_layout(matmul, left, k, m, &unused);
}

bool library_takes_members(const Kernel *matmul) {
    return kernel_points(matmul) == m_size(matmul) * n_size(matmul) * k_size(matmul);
}

static CudaMatrix describe_matrix(const LaunchList *list, const Kernel *matmul, int position,
                                  int rows, int columns, int64_t call) {
    const Access *access = &matmul->accesses.items[position];
    Address address = buffer_address(list, access->buffer);
    CudaMatrix matrix = {.memory = address.memory};
    describe_layout(matmul, access, rows, columns, &matrix);
    int64_t first = access->offset;
    for (int axis = 0; axis < m_axis(matmul); axis++) {
        if (axis == strided_axis(matmul)) {
            matrix.batch_stride = access->strides[axis];
            continue;
        }
        first += call % matmul->axes[axis].extent.size * access->strides[axis];
        call /= matmul->axes[axis].extent.size;
    }
    if (list->machine->members > 1)
        matrix.batch_stride = address.member_bytes / (int)sizeof(float);
    matrix.offset = address.offset + first * (int)sizeof(float);
    for (int depth = 0; depth < MAX_LOOP_DEPTH; depth++)
        matrix.loop_strides[depth] = access->loop_strides[depth] * (int)sizeof(float);
    return matrix;
}

CudaGemm library_call(const LaunchList *list, const Kernel *matmul, int64_t index) {
    int m = m_axis(matmul), n = n_axis(matmul), k = k_axis(matmul), batch = strided_axis(matmul);
    return (CudaGemm){
        .m = (int32_t)matmul->axes[n].extent.size,
        .n = (int32_t)matmul->axes[m].extent.size,
        .k = (int32_t)matmul->axes[k].extent.size,
        .batch = list->machine->members *
                 (batch == NO_VALUE ? 1 : (int32_t)matmul->axes[batch].extent.size),
        .a = describe_matrix(list, matmul, 1, n, k, index),
        .b = describe_matrix(list, matmul, 0, k, m, index),
        .c = describe_matrix(list, matmul, 2, n, m, index),
        .precision = list->machine->precision,
    };
}

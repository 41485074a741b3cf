/* The eager reference's matrix product: BLIS's loops around a tile in the C compiler's vectors.
 * Each element adds its terms in order, a block of k at a time, so that neither the CPU nor the
 * number of threads changes its bits. */
#include "ir/reference/loops.h"

#include "base/numbers.h"
#include "ir/reference/threads.h"

#include <string.h>

enum {
    VECTOR_BYTES = 32,
    TILE_ROWS = 6,  /* Of two vectors each: with its operands, a tile fills 16 registers. */
    BLOCK_K = 256,  /* A panel of the right operand, 16 KiB, stays in L1. */
    BLOCK_M = 96,   /* A block of the left one, 192 KiB, stays in L2. */
    BLOCK_N = 1024, /* A block of the right one, 2 MiB, stays in L3. */
    WIDEST_TILE = 16,
    MULTIPLIES_PER_ELEMENT = 16, /* In the time of one element of an element-wise op. */
};

#ifdef __x86_64__
#define FOR_THIS_CPU __attribute__((target_clones("avx2", "default")))
#else
#define FOR_THIS_CPU
#endif

typedef struct {
    Scalar *data;
    int64_t rows, columns, row_stride, column_stride;
} Matrix;

/* pack_TYPE lays out panels of `width` rows, column after column, and fills the last with zeros.
 * multiply_TYPE adds the product of one panel from each side to the tile `to`. */
/* NOLINTBEGIN(bugprone-macro-parentheses) */
#define DEFINE_KERNELS(Real)                                                                       \
    static void pack_##Real(void *panels, const Matrix *from, int width) {                         \
        Real *out = panels;                                                                        \
        for (int64_t first = 0; first < from->rows; first += width) {                              \
            int64_t rows = min_i64(width, from->rows - first);                                     \
            if (rows < width)                                                                      \
                memset(out, 0, (size_t)(from->columns * width) * sizeof(Real));                    \
            for (int64_t k = 0; k < from->columns; k++, out += width) {                            \
                const Scalar *in =                                                                 \
                    from->data + first * from->row_stride + k * from->column_stride;               \
                for (int64_t i = 0; i < rows; i++)                                                 \
                    out[i] = (Real)in[i * from->row_stride].f;                                     \
            }                                                                                      \
        }                                                                                          \
    }                                                                                              \
                                                                                                   \
    FOR_THIS_CPU static void multiply_##Real(const Matrix *to, const void *left_panel,             \
                                             const void *right_panel, int64_t depth) {             \
        typedef Real Vector __attribute__((vector_size(VECTOR_BYTES), aligned(sizeof(Real))));     \
        const Real *left = left_panel;                                                             \
        const Vector *right = right_panel;                                                         \
        Vector sums[TILE_ROWS][2] = {0};                                                           \
        for (int64_t k = 0; k < depth; k++, left += TILE_ROWS, right += 2) {                       \
            _Pragma("GCC unroll 6") for (int i = 0; i < TILE_ROWS; i++) {                          \
                sums[i][0] += left[i] * right[0];                                                  \
                sums[i][1] += left[i] * right[1];                                                  \
            }                                                                                      \
        }                                                                                          \
        Real tile[TILE_ROWS][2 * VECTOR_BYTES / sizeof(Real)];                                     \
        memcpy(tile, sums, sizeof tile);                                                           \
        for (int64_t i = 0; i < to->rows; i++)                                                     \
            for (int64_t j = 0; j < to->columns; j++)                                              \
                to->data[i * to->row_stride + j].f += tile[i][j];                                  \
    }
/* NOLINTEND(bugprone-macro-parentheses) */

DEFINE_KERNELS(float)
DEFINE_KERNELS(double)

typedef struct {
    void (*pack)(void *panels, const Matrix *from, int width);
    void (*multiply)(const Matrix *to, const void *left, const void *right, int64_t depth);
    int64_t bytes;
    int tile_columns;
} Kernels;

static const Kernels IN_FLOAT32 = {pack_float, multiply_float, sizeof(float), WIDEST_TILE};
static const Kernels IN_FLOAT64 = {pack_double, multiply_double, sizeof(double), WIDEST_TILE / 2};

typedef struct {
    const Kernels *kernels;
    const Array *to, *lhs, *rhs;
    int64_t strips;  /* In each matrix, of WIDEST_TILE columns. Threads share these out. */
    Array workspace; /* A row for each thread: a left block, and then a right one. */
    int64_t left_elements;
} Product;

static Matrix matrix_at(const Array *array, int64_t batch) {
    Array batches = *array;
    batches.rank -= 2;
    const int64_t *sizes = array->sizes + batches.rank, *strides = array->strides + batches.rank;
    return (Matrix){array_element(&batches, batch), sizes[0], sizes[1], strides[0], strides[1]};
}

static Matrix transposed(Matrix x) {
    return (Matrix){x.data, x.columns, x.rows, x.column_stride, x.row_stride};
}

static Matrix part_of(const Matrix *x, int64_t row, int64_t rows, int64_t column, int64_t columns) {
    return (Matrix){x->data + row * x->row_stride + column * x->column_stride,
                    min_i64(rows, x->rows - row), min_i64(columns, x->columns - column),
                    x->row_stride, x->column_stride};
}

static void multiply_blocks(const Kernels *kernels, const Matrix *to, const char *left,
                            const char *right, int64_t depth) {
    for (int64_t n = 0; n < to->columns; n += kernels->tile_columns) {
        for (int64_t m = 0; m < to->rows; m += TILE_ROWS) {
            Matrix tile = part_of(to, m, TILE_ROWS, n, kernels->tile_columns);
            kernels->multiply(&tile, left + m * depth * kernels->bytes,
                              right + n * depth * kernels->bytes, depth);
        }
    }
}

/* For at most BLOCK_N columns. */
static void multiply_columns(const Product *product, int thread, const Matrix *to,
                             const Matrix *lhs, const Matrix *rhs) {
    const Kernels *kernels = product->kernels;
    Scalar *left = array_at(product->workspace, thread).data,
           *right = left + product->left_elements;
    for (int64_t k = 0; k < lhs->columns; k += BLOCK_K) {
        Matrix columns = transposed(part_of(rhs, k, BLOCK_K, 0, BLOCK_N));
        kernels->pack(right, &columns, kernels->tile_columns);
        for (int64_t m = 0; m < lhs->rows; m += BLOCK_M) {
            Matrix rows = part_of(lhs, m, BLOCK_M, k, BLOCK_K);
            Matrix block = part_of(to, m, BLOCK_M, 0, BLOCK_N);
            kernels->pack(left, &rows, TILE_ROWS);
            multiply_blocks(kernels, &block, (char *)left, (char *)right, rows.columns);
        }
    }
}

static void multiply_strips(const void *context, int thread, int64_t first, int64_t end) {
    const Product *product = context;
    while (first < end) {
        int64_t batch = first / product->strips, strip = first % product->strips;
        int64_t strips =
            min_i64(min_i64(end - first, product->strips - strip), BLOCK_N / WIDEST_TILE);
        Matrix to = matrix_at(product->to, batch), lhs = matrix_at(product->lhs, batch),
               rhs = matrix_at(product->rhs, batch);
        to = part_of(&to, 0, to.rows, strip * WIDEST_TILE, strips * WIDEST_TILE);
        rhs = part_of(&rhs, 0, rhs.rows, strip * WIDEST_TILE, strips * WIDEST_TILE);
        multiply_columns(product, thread, &to, &lhs, &rhs);
        first += strips;
    }
}

int64_t matmul_work(int64_t elements, int64_t depth) {
    return elements * (1 + depth / MULTIPLIES_PER_ELEMENT);
}

void array_matmul(ArrayHeap *heap, const Array *to, const Array *lhs, const Array *rhs,
                  bool in_float32) {
    int64_t m = to->sizes[to->rank - 2], n = to->sizes[to->rank - 1], k = lhs->sizes[to->rank - 1];
    int64_t elements = array_elements(to), depth = min_i64(k, BLOCK_K);
    int threads = threads_for(heap->threads, matmul_work(elements, k));
    Product product = {in_float32 ? &IN_FLOAT32 : &IN_FLOAT64,
                       to,
                       lhs,
                       rhs,
                       ceil_div(n, WIDEST_TILE),
                       .left_elements = min_i64(round_up(m, TILE_ROWS), BLOCK_M) * depth};
    int64_t right_elements = min_i64(round_up(n, WIDEST_TILE), BLOCK_N) * depth;
    product.workspace =
        array_new(heap, 2, (int64_t[]){threads, product.left_elements + right_elements});
    array_clear(to);
    share_out(threads, elements / (m * n) * product.strips, multiply_strips, &product);
    array_release(&product.workspace);
}

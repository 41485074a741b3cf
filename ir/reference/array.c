#include "ir/reference/array.h"

#include "base/numbers.h"
#include "ir/scalar.h"

#include <stdlib.h>
#include <string.h>

enum { TILE = 4 }; /* The rows and columns of a product that are summed together. */

struct ArrayBlock {
    ArrayBlock *next, **link;
    int64_t users;
    Scalar elements[];
};

void array_heap_free(ArrayHeap *heap) {
    while (heap->blocks) {
        ArrayBlock *next = heap->blocks->next;
        free(heap->blocks);
        heap->blocks = next;
    }
}

Array array_new(ArrayHeap *heap, int rank, const int64_t *sizes) {
    Array array = array_over(NULL, rank, sizes);
    ArrayBlock *block = calloc(1, sizeof *block + (size_t)array_elements(&array) * sizeof(Scalar));
    if (!block)
        fail_with(heap->compiler, "polc: error: out of memory in the eager reference\n");
    block->next = heap->blocks;
    block->link = &heap->blocks;
    block->users = 1;
    if (block->next)
        block->next->link = &block->next;
    heap->blocks = array.block = block;
    array.data = block->elements;
    return array;
}

Array array_share(Array array) {
    if (array.block)
        array.block->users++;
    return array;
}

Array array_clone(ArrayHeap *heap, const Array *array) {
    Array clone = array_new(heap, array->rank, array->sizes);
    array_copy(&clone, array);
    return clone;
}

void array_release(Array *array) {
    ArrayBlock *block = array->block;
    *array = (Array){0};
    if (!block || --block->users)
        return;
    *block->link = block->next;
    if (block->next)
        block->next->link = block->link;
    free(block);
}

bool array_is_shared(const Array *array) {
    return array->block->users > 1;
}

Array array_over(const Scalar *elements, int rank, const int64_t *sizes) {
    Array array = {.data = (Scalar *)elements, .rank = rank};
    int64_t stride = 1;
    for (int axis = rank - 1; axis >= 0; axis--) {
        array.sizes[axis] = sizes[axis];
        array.strides[axis] = stride;
        stride *= sizes[axis];
    }
    return array;
}

Array array_at(Array array, int64_t index) {
    array.data += index * array.strides[0];
    array.rank--;
    memmove(array.sizes, array.sizes + 1, (size_t)array.rank * sizeof *array.sizes);
    memmove(array.strides, array.strides + 1, (size_t)array.rank * sizeof *array.strides);
    return array;
}

Array array_stretch(Array array, const int64_t *sizes) {
    for (int axis = 0; axis < array.rank; axis++) {
        if (array.sizes[axis] != sizes[axis])
            array.strides[axis] = 0;
        array.sizes[axis] = sizes[axis];
    }
    return array;
}

Array array_window(Array array, int axis, const int64_t *sizes, int64_t step) {
    for (int i = array.rank++; i > axis; i--)
        array.strides[i] = array.strides[i - 1];
    array.strides[axis] *= step;
    memcpy(array.sizes, sizes, (size_t)array.rank * sizeof *sizes);
    return array;
}

int64_t array_elements(const Array *array) {
    int64_t elements = 1;
    for (int axis = 0; axis < array->rank; axis++)
        elements *= array->sizes[axis];
    return elements;
}

bool array_is_row_major(const Array *array) {
    Array dense = array_over(NULL, array->rank, array->sizes);
    for (int axis = 0; axis < array->rank; axis++)
        if (array->sizes[axis] > 1 && array->strides[axis] != dense.strides[axis])
            return false;
    return true;
}

Scalar *array_element(const Array *array, int64_t number) {
    Scalar *element = array->data;
    for (int axis = array->rank - 1; axis >= 0 && number; axis--) {
        element += number % array->sizes[axis] * array->strides[axis];
        number /= array->sizes[axis];
    }
    return element;
}

/* A run of elements along the last axis. */
typedef struct {
    Scalar *data;
    int64_t stride;
} Row;

static int64_t row_length(const Array *array) {
    return array->rank ? array->sizes[array->rank - 1] : 1;
}

static Row row_from(const Array *array, int64_t first) {
    return (Row){array_element(array, first), array->rank ? array->strides[array->rank - 1] : 0};
}

void array_copy(const Array *to, const Array *from) {
    int64_t length = row_length(from), elements = array_elements(from);
    for (int64_t first = 0; first < elements; first += length) {
        Row target = row_from(to, first), source = row_from(from, first);
        for (int64_t i = 0; i < length; i++)
            target.data[i * target.stride] = source.data[i * source.stride];
    }
}

void array_combine(const Array *to, const Array *from, Op combine, Dtype dtype) {
    int64_t length = row_length(from), elements = array_elements(from);
    for (int64_t first = 0; first < elements; first += length) {
        Row target = row_from(to, first), source = row_from(from, first);
        for (int64_t i = 0; i < length; i++) {
            Scalar pair[] = {target.data[i * target.stride], source.data[i * source.stride]};
            target.data[i * target.stride] = scalar_compute(combine, dtype, pair);
        }
    }
}

void array_map(const Array *to, const Node *elementwise, const Array *operands) {
    int64_t length = row_length(to), elements = array_elements(to);
    int count = elementwise->input_count;
    Row rows[MAX_SCALAR_OPERANDS];
    Scalar values[MAX_SCALAR_OPERANDS];
    for (int64_t first = 0; first < elements; first += length) {
        for (int k = 0; k < count; k++)
            rows[k] = row_from(&operands[k], first);
        Row target = row_from(to, first);
        for (int64_t i = 0; i < length; i++) {
            for (int k = 0; k < count; k++)
                values[k] = rows[k].data[i * rows[k].stride];
            target.data[i * target.stride] = scalar_evaluate(elementwise, values);
        }
    }
}

/* Up to TILE rows of `lhs`, from `row`, times TILE columns that lie side by side in `panel`. */
static void multiply_tile(const Array *to, const Array *lhs, const Scalar *panel, int64_t row,
                          int64_t column) {
    int64_t rows = min_i64(TILE, to->sizes[0] - row), step = lhs->strides[1];
    const Scalar *left[TILE];
    for (int i = 0; i < TILE; i++)
        left[i] = lhs->data + (row + min_i64(i, rows - 1)) * lhs->strides[0];
    double sums[TILE][TILE] = {0};
    for (int64_t k = 0; k < lhs->sizes[1]; k++)
#pragma GCC unroll 4
        for (int i = 0; i < TILE; i++)
#pragma GCC unroll 4
            for (int j = 0; j < TILE; j++)
                sums[i][j] += left[i][k * step].f * panel[k * TILE + j].f;
    for (int i = 0; i < rows; i++)
        for (int j = 0; j < min_i64(TILE, to->sizes[1] - column); j++)
            to->data[(row + i) * to->strides[0] + (column + j) * to->strides[1]].f = sums[i][j];
}

void array_matmul(ArrayHeap *heap, const Array *to, const Array *lhs, const Array *rhs) {
    if (to->rank > 2) {
        for (int64_t i = 0; i < to->sizes[0]; i++) {
            Array product = array_at(*to, i), left = array_at(*lhs, i), right = array_at(*rhs, i);
            array_matmul(heap, &product, &left, &right);
        }
        return;
    }
    Array left = array_is_row_major(lhs) ? array_share(*lhs) : array_clone(heap, lhs);
    Array panel = array_new(heap, 2, (int64_t[]){rhs->sizes[0], TILE});
    for (int64_t column = 0; column < to->sizes[1]; column += TILE) {
        Array columns = *rhs;
        columns.data += column * rhs->strides[1];
        columns.sizes[1] = panel.sizes[1] = min_i64(TILE, to->sizes[1] - column);
        array_copy(&panel, &columns);
        for (int64_t row = 0; row < to->sizes[0]; row += TILE)
            multiply_tile(to, &left, panel.data, row, column);
    }
    array_release(&panel);
    array_release(&left);
}

bool array_index(ArrayIndexing action, Dtype dtype, const Array *whole, const Array *indices,
                 const Array *part, int axis, int64_t *out_bad_index) {
    Array starts = *whole;
    starts.sizes[axis] = part->sizes[axis];
    starts.strides[axis] = 0;
    bool in_range = true;
    for (int64_t i = 0, elements = array_elements(part); i < elements; i++) {
        int64_t index = array_element(indices, i)->i;
        if (index < 0 || index >= whole->sizes[axis]) {
            *out_bad_index = in_range ? index : max_i64(index, *out_bad_index);
            in_range = false;
            continue;
        }
        Scalar *place = array_element(&starts, i) + index * whole->strides[axis];
        Scalar *value = array_element(part, i);
        switch (action) {
        case ARRAY_GATHER: *value = *place; break;
        case ARRAY_STORE: *place = *value; break;
        case ARRAY_ADD: *place = scalar_compute(OP_ADD, dtype, (Scalar[]){*place, *value}); break;
        }
    }
    return in_range;
}

#include "ir/reference/order.h"

#include "base/numbers.h"
#include "ir/reference/loops.h"

#include <math.h>
#include <stdlib.h>

static int64_t count_lines(const Array *array, int axis) {
    return array_elements(array) / array->sizes[axis];
}

static ScalarRun line_of(Array array, int axis, int64_t number) {
    array.sizes[axis] = 1;
    return (ScalarRun){array_element(&array, number), array.strides[axis]};
}

void array_prefix(const Array *to, const Array *from, const Node *prefix, double error) {
    const Attrs *attrs = &prefix->attrs;
    Dtype dtype = prefix->type.dtype;
    int64_t length = from->sizes[attrs->axis];
    for (int64_t line = 0; line < count_lines(from, attrs->axis); line++) {
        ScalarRun terms = line_of(*from, attrs->axis, line),
                  totals = line_of(*to, attrs->axis, line);
        Scalar total = scalar_identity(attrs->combine, dtype);
        for (int64_t done = 0; done < length; done++) {
            int64_t i = attrs->reverse ? length - 1 - done : done;
            Scalar term = terms.data[i * terms.stride];
            total = scalar_compute(attrs->combine, dtype, (Scalar[]){total, term});
            if (is_float(dtype) && attrs->combine == OP_ADD)
                total.f += error * inexact_size(term.f);
            totals.data[i * totals.stride] = total;
        }
    }
}

/* Two Scalars, so that an Array can hold them. */
typedef struct {
    Scalar key, position;
} Entrant;

static int compare_integers(int64_t a, int64_t b) {
    return (a > b) - (a < b);
}

static int by_integer_key(const void *left, const void *right) {
    const Entrant *a = left, *b = right;
    int order = compare_integers(a->key.i, b->key.i);
    return order ? order : compare_integers(a->position.i, b->position.i);
}

/* As float32, like every comparison. */
static int by_float_key(const void *left, const void *right) {
    const Entrant *a = left, *b = right;
    float x = (float)a->key.f, y = (float)b->key.f;
    int order = isnan(x) || isnan(y) ? !isnan(y) - !isnan(x) : (x > y) - (x < y);
    return order ? order : compare_integers(a->position.i, b->position.i);
}

/* A descending order is the ascending one read backward, if positions count downward in it. */
void array_argsort(ArrayHeap *heap, const Array *to, const Array *keys, const Array *ranks,
                   const Node *argsort) {
    int axis = argsort->attrs.axis;
    bool descending = argsort->attrs.reverse;
    int64_t length = keys->sizes[axis];
    Array room = array_new(heap, 2, (int64_t[]){length, sizeof(Entrant) / sizeof(Scalar)});
    Entrant *entrants = (Entrant *)room.data;
    for (int64_t line = 0; line < count_lines(keys, axis); line++) {
        ScalarRun given = line_of(*keys, axis, line), positions = line_of(*to, axis, line);
        for (int64_t i = 0; i < length; i++)
            entrants[i] = (Entrant){given.data[i * given.stride], {.i = descending ? -i : i}};
        qsort(entrants, (size_t)length, sizeof *entrants,
              is_float(argsort->inputs[0]->type.dtype) ? by_float_key : by_integer_key);
        ScalarRun wanted = ranks ? line_of(*ranks, axis, line) : (ScalarRun){0};
        for (int64_t i = 0; i < to->sizes[axis]; i++) {
            int64_t rank =
                ranks ? min_i64(max_i64(wanted.data[i * wanted.stride].i, 0), length - 1) : i;
            positions.data[i * positions.stride].i =
                llabs(entrants[descending ? length - 1 - rank : rank].position.i);
        }
    }
    array_release(&room);
}

/* floor(word * count / 2 ** 64), for a count below 2 ** 32. */
static int64_t scale_word(uint64_t word, uint64_t count) {
    return (int64_t)(((word >> 32) * count + ((word & UINT32_MAX) * count >> 32)) >> 32);
}

void array_shuffle(const Array *to, const Array *draws, int axis) {
    for (int64_t line = 0; line < count_lines(draws, axis); line++) {
        ScalarRun words = line_of(*draws, axis, line), order = line_of(*to, axis, line);
        for (int64_t i = 0; i < draws->sizes[axis]; i++) {
            int64_t other = scale_word((uint64_t)words.data[i * words.stride].i, (uint64_t)i + 1);
            if (other < i)
                order.data[i * order.stride] = order.data[other * order.stride];
            order.data[other * order.stride].i = i;
        }
    }
}

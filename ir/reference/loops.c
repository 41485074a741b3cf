#include "ir/reference/loops.h"

#include "base/numbers.h"
#include "ir/reference/threads.h"

#include <float.h>
#include <math.h>

enum {
    MAX_WALKED = 1 + MAX_SCALAR_OPERANDS,
    LONGEST_RUN = 1024, /* A visitor's second pass over it stays in L1. */
    FAR_STRIDE = 64,    /* An array with this stride along a run uses one element of each line, */
    FAR_RUN = 64,       /* so runs are short, and the next finds those lines still in cache. */
};

/* Axes count from the innermost here, and neighbours that every array lays out as one are one. */
typedef struct {
    int count, rank;
    Scalar *data[MAX_WALKED];
    int64_t sizes[MAX_RANK], strides[MAX_RANK][MAX_WALKED];
    int64_t run_length, rows;
    RunVisitor *visit;
    const void *context;
} Walk;

static void add_axis(Walk *walk, const Array *const *arrays, int axis) {
    int last = walk->rank - 1;
    bool continues = last >= 0;
    for (int i = 0; continues && i < walk->count; i++)
        continues = arrays[i]->strides[axis] == walk->strides[last][i] * walk->sizes[last];
    if (continues) {
        walk->sizes[last] *= arrays[0]->sizes[axis];
        return;
    }
    for (int i = 0; i < walk->count; i++)
        walk->strides[walk->rank][i] = arrays[i]->strides[axis];
    walk->sizes[walk->rank++] = arrays[0]->sizes[axis];
}

/* Runs are numbered down the rows first. */
static void walk_runs(const void *context, int thread, int64_t first, int64_t end) {
    (void)thread;
    const Walk *walk = context;
    int64_t places[MAX_RANK], rest = first;
    for (int axis = 1; axis < walk->rank; axis++) {
        places[axis] = rest % walk->sizes[axis];
        rest /= walk->sizes[axis];
    }
    places[0] = rest * walk->run_length;
    for (int64_t run = first; run < end; run++) {
        ScalarRun runs[MAX_WALKED];
        for (int i = 0; i < walk->count; i++) {
            runs[i] = (ScalarRun){walk->data[i], walk->strides[0][i]};
            for (int axis = 0; axis < walk->rank; axis++)
                runs[i].data += places[axis] * walk->strides[axis][i];
        }
        walk->visit(runs, min_i64(walk->run_length, walk->sizes[0] - places[0]), walk->context);
        int axis = 1;
        while (axis < walk->rank && ++places[axis] == walk->sizes[axis])
            places[axis++] = 0;
        if (axis >= walk->rank)
            places[0] += walk->run_length;
    }
}

void array_walk(const Array *const *arrays, int count, int threads, RunVisitor *visit,
                const void *context) {
    Walk walk;
    walk.count = count;
    walk.rank = 0;
    walk.visit = visit;
    walk.context = context;
    walk.sizes[0] = walk.rows = 1;
    walk.run_length = LONGEST_RUN;
    for (int i = 0; i < count; i++) {
        walk.data[i] = arrays[i]->data;
        walk.strides[0][i] = 0;
    }
    for (int axis = arrays[0]->rank - 1; axis >= 0; axis--)
        if (arrays[0]->sizes[axis] > 1)
            add_axis(&walk, arrays, axis);
    for (int axis = 1; axis < walk.rank; axis++)
        walk.rows *= walk.sizes[axis];
    for (int i = 0; i < count; i++)
        if (walk.strides[0][i] >= FAR_STRIDE)
            walk.run_length = FAR_RUN;
    int64_t runs = walk.rows * ceil_div(walk.sizes[0], walk.run_length);
    share_out(threads_for(threads, walk.rows * walk.sizes[0]), runs, walk_runs, &walk);
}

/* A whole number that float32 holds exactly. Adding 2^52 rounds away any fraction. */
static bool is_count(double x) {
    return (fabs(x) <= 0x1p24) & ((fabs(x) + 0x1p52) - 0x1p52 == fabs(x));
}

static void round_run(const ScalarRun *runs, int64_t length, const void *context) {
    const Rounding *rounding = context;
    double factor = 1 + rounding->error, least = rounding->flushes_denormals ? FLT_MIN : 0;
    ScalarRun run = runs[0];
    for (int64_t i = 0; factor != 1 && i < length; i++)
        run.data[i * run.stride].f *= is_count(run.data[i * run.stride].f) ? 1 : factor;
    for (int64_t i = 0; i < length; i++) {
        double x = run.data[i * run.stride].f;
        run.data[i * run.stride].f = (float)(fabs(x) < least ? copysign(0, x) : x);
    }
}

void array_round(const Array *array, Rounding rounding, int threads) {
    if (rounding.to_float32)
        array_walk(&array, 1, threads, round_run, &rounding);
}

static void copy_run(const ScalarRun *runs, int64_t length, const void *context) {
    (void)context;
    ScalarRun to = runs[0], from = runs[1];
    for (int64_t i = 0; i < length; i++)
        to.data[i * to.stride] = from.data[i * from.stride];
}

void array_copy(const Array *to, const Array *from, int threads) {
    array_walk((const Array *[]){to, from}, 2, threads, copy_run, NULL);
}

Array array_clone(ArrayHeap *heap, const Array *array) {
    Array clone = array_new(heap, array->rank, array->sizes);
    array_copy(&clone, array, heap->threads);
    return clone;
}

static void shorten_run(const ScalarRun *runs, int64_t length, const void *context) {
    const Shortening *how = context;
    uint32_t lost = (1U << (FLT_MANT_DIG - 1 - how->fraction_bits)) - 1;
    for (int64_t i = 0; i < length; i++) {
        union {
            float value;
            uint32_t bits;
        } x = {(float)runs[1].data[i * runs[1].stride].f};
        bool is_up = (hash_int(hash_int(how->key, x.bits), 0) & 1) == (how->lean > 0);
        uint32_t push = how->lean == 0 ? lost / 2 : is_up ? lost : 0;
        x.bits = isfinite(x.value) ? (x.bits + push) & ~lost : x.bits;
        runs[0].data[i * runs[0].stride].f = x.value;
    }
}

Array array_shortened(ArrayHeap *heap, const Array *array, Shortening shortening) {
    Array copy = array_new(heap, array->rank, array->sizes);
    array_walk((const Array *[]){&copy, array}, 2, heap->threads, shorten_run, &shortening);
    return copy;
}

typedef struct {
    Op op;
    Dtype from, to;
    Rounding rounding;
} Mapping;

static void map_run(const ScalarRun *runs, int64_t length, const void *context) {
    const Mapping *mapping = context;
    scalar_evaluate_run(mapping->op, mapping->from, mapping->to, runs, length);
    if (mapping->rounding.to_float32)
        round_run(runs, length, &mapping->rounding);
}

void array_map(const Array *to, const Node *elementwise, const Array *operands, Rounding rounding,
               int threads) {
    const Array *arrays[MAX_WALKED] = {to};
    for (int i = 0; i < elementwise->input_count; i++)
        arrays[1 + i] = &operands[i];
    Mapping mapping = {elementwise->op, elementwise->inputs[0]->type.dtype, elementwise->type.dtype,
                       rounding};
    array_walk(arrays, 1 + elementwise->input_count, threads, map_run, &mapping);
}

static void sum_run(const ScalarRun *runs, int64_t length, const void *context) {
    ScalarRun to = runs[0], from = runs[2];
    if (to.stride) {
        map_run(runs, length, context);
        return;
    }
    double total = to.data->f;
    for (int64_t i = 0; i < length; i++)
        total += from.data[i * from.stride].f;
    to.data->f = total;
}

void array_combine(const Array *to, const Array *from, Op combine, Dtype dtype) {
    RunVisitor *visit = combine == OP_ADD && is_float(dtype) ? sum_run : map_run;
    array_walk((const Array *[]){to, to, from}, 3, 1, visit, &(Mapping){combine, dtype, dtype});
}

double inexact_size(double x) {
    return is_count(x) | !(fabs(x) <= FLT_MAX) ? 0 : fabs(x);
}

static void add_error_run(const ScalarRun *runs, int64_t length, const void *context) {
    double error = *(const double *)context, total = 0;
    ScalarRun to = runs[0], from = runs[1];
    for (int64_t i = 0; to.stride && i < length; i++)
        to.data[i * to.stride].f += error * inexact_size(from.data[i * from.stride].f);
    for (int64_t i = 0; !to.stride && i < length; i++)
        total += inexact_size(from.data[i * from.stride].f);
    to.data->f += error * total;
}

void array_add_error(const Array *to, const Array *from, double error) {
    array_walk((const Array *[]){to, from}, 2, 1, add_error_run, &error);
}

typedef struct {
    ArrayIndexing action;
    Op combine;
    Dtype dtype;
    int64_t size, stride; /* Of the indexed axis. */
    bool *is_in_range;
    int64_t *bad_index;
} Indexing;

static void index_run(const ScalarRun *runs, int64_t length, const void *context) {
    const Indexing *x = context;
    ScalarRun part = runs[0], indices = runs[1], starts = runs[2];
    for (int64_t i = 0; i < length; i++) {
        int64_t index = indices.data[i * indices.stride].i;
        if (index < 0 || index >= x->size) {
            *x->bad_index = *x->is_in_range ? index : max_i64(index, *x->bad_index);
            *x->is_in_range = false;
            continue;
        }
        Scalar *place = starts.data + i * starts.stride + index * x->stride;
        Scalar *value = part.data + i * part.stride;
        if (x->action == ARRAY_GATHER)
            *value = *place;
        else if (x->combine == REPLACE)
            *place = *value;
        else
            *place = scalar_compute(x->combine, x->dtype, (Scalar[]){*value, *place});
    }
}

/* Elements that can meet differ only along `axis`, and a walk keeps those in order. */
bool array_index(ArrayIndexing action, const Node *node, const Array *whole, const Array *indices,
                 const Array *part, int64_t *out_bad_index) {
    int axis = node->attrs.axis;
    Array starts = *whole;
    starts.sizes[axis] = part->sizes[axis];
    starts.strides[axis] = 0;
    bool is_in_range = true;
    int64_t bad_index = 0;
    Indexing indexing = {action,
                         node->attrs.combine,
                         node->type.dtype,
                         whole->sizes[axis],
                         whole->strides[axis],
                         &is_in_range,
                         &bad_index};
    array_walk((const Array *[]){part, indices, &starts}, 3, 1, index_run, &indexing);
    *out_bad_index = bad_index;
    return is_in_range;
}

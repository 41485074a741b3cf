/* There is a map for each doubling of the runs, in which every element finds its source by a binary
 * search. A run keeps no more elements than the result has, so a topk halves its data at each
 * level.
 */
#include "passes/plan/merge_sort.h"

#include "base/numbers.h"

#include <math.h>

/* The map that merges pairs of runs. Its last axes are the pair, and the place in its result. */
typedef struct {
    Formula formula;
    const Runs *from;
    bool descending;
} Merge;

/* The element `at` of the pair, whose second run follows its first. */
static int load_from_pair(const Merge *m, const Tensor *tensor, int at) {
    int last = last_dim(tensor);
    Tensor pairs = *tensor;
    pairs.type.shape.dims[last] = (Dim){2 * m->from->width, 0};
    int value = load_at(m->formula, &pairs, at);
    Access *access = &m->formula.kernel->accesses.items[m->formula.kernel->accesses.count - 1];
    access->strides[last] = access->indirect_extent.size * access->indirect_stride;
    return value;
}

/* Whether the element at `left`, of the first run, goes before that at `right`, as in a tie. */
static int goes_first(const Merge *m, int left, int right) {
    Formula f = m->formula;
    int low = load_from_pair(m, &m->from->keys, m->descending ? right : left);
    int high = load_from_pair(m, &m->from->keys, m->descending ? left : right);
    int is_ordered = op(f, OP_LE, low, high);
    if (!is_float(m->from->keys.type.dtype))
        return is_ordered;
    int is_number = op(f, OP_EQ, high, high);
    return choose(f, is_number, is_ordered, always(f));
}

/* Where in the pair the element is that takes this `place`. With `taken` of the places before it
 * filled from the first run, the next two are at `taken` and at `mirror - taken`. */
static int find_source(const Merge *m, int place, int64_t places) {
    Formula f = m->formula;
    int64_t width = m->from->width, step = 1;
    int zero = number(f, 0), one = number(f, 1), end = number(f, width);
    int last = number(f, 2 * width - 1), mirror = op(f, OP_ADD, place, end);
    int taken = op(f, OP_MAX, op(f, OP_SUB, place, end), zero), most = op(f, OP_MIN, place, end);
    while (2 * step <= min_i64(width, places - 1))
        step *= 2;
    for (; step > 0; step /= 2) {
        int more = op(f, OP_MIN, op(f, OP_ADD, taken, number(f, step)), most);
        int latest = op(f, OP_MAX, op(f, OP_SUB, more, one), zero);
        taken = choose(f, goes_first(m, latest, op(f, OP_SUB, mirror, more)), more, taken);
    }
    int rival = op(f, OP_SUB, mirror, taken);
    int wins = goes_first(m, taken, op(f, OP_MIN, rival, last));
    wins = op(f, OP_OR, op(f, OP_LT, last, rival), wins);
    return choose(f, op(f, OP_AND, op(f, OP_LT, taken, end), wins), taken, rival);
}

/* Room for the merged runs. Levels of one size take turns with two buffers. */
static Runs room_for_merge(Lowering *l, const Runs *from, Runs spare, int64_t kept) {
    Shape shape = from->keys.type.shape;
    Dim *length = &shape.dims[shape.rank - 1];
    spare.width = min_i64(2 * from->width, kept);
    length->size = length->size / (2 * from->width) * spare.width;
    if (spare.keys.access.buffer && shape_equal(&shape, &spare.keys.type.shape)) {
        spare.keys.access.buffer->is_mutable = spare.positions.access.buffer->is_mutable = true;
        return spare;
    }
    return (Runs){tensor_new(l->planner, (Type){from->keys.type.dtype, shape}, layout_row_major()),
                  tensor_new(l->planner, (Type){I64, shape}, layout_row_major()), spare.width};
}

static void merge_pairs(Lowering *l, const Runs *to, const Runs *from, bool descending) {
    int last = last_dim(&to->keys);
    Formula f = formula_over(l, &to->keys);
    Merge m = {f, from, descending};
    kernel_split_last_axis(f.kernel, to->width);
    int source = find_source(&m, own_place(f), to->width);
    const Tensor *given[] = {&from->keys, &from->positions};
    Tensor merged[] = {to->keys, to->positions};
    for (int i = 0; i < COUNT(merged); i++) {
        merged[i].access.strides[last] = to->width;
        merged[i].access.strides[last + 1] = 1;
        add_store(l, f.kernel, &merged[i], load_from_pair(&m, given[i], source));
    }
    finish_map(l, f.kernel, layout_row_major());
}

/* No key goes after it, and one that ties has an earlier position. */
static Scalar padding_key(Dtype dtype, bool descending) {
    if (is_float(dtype))
        return (Scalar){.f = descending ? -INFINITY : NAN};
    return (Scalar){.i = descending ? INT64_MIN : INT64_MAX};
}

Runs merge_sort(Lowering *l, const Tensor *keys, int64_t kept, bool descending) {
    int last = last_dim(keys);
    int64_t padded = 1;
    while (padded < length_of(keys))
        padded *= 2;
    Runs runs = {*keys, .width = 1};
    if (padded > length_of(keys) || keys->type.shape.dims[last].bound)
        runs.keys = padded_copy(l, keys, 0, padded, padding_key(keys->type.dtype, descending));
    Tensor positions = {TENSOR_INDEX, {I64, runs.keys.type.shape}};
    positions.access.strides[last] = 1;
    runs.positions = copy_of(l, &positions);
    Runs spare = {0};
    for (int64_t count = padded; count > 1; count /= 2) {
        Runs merged = room_for_merge(l, &runs, spare, kept);
        merge_pairs(l, &merged, &runs, descending);
        if (count < padded) /* The first keys may be the caller's own. */
            spare = runs;
        runs = merged;
    }
    return runs;
}

int ends_its_ties(Formula f, const Tensor *sorted_keys) {
    int place = own_place(f), last = number(f, length_of(sorted_keys) - 1);
    int next = load_at(f, sorted_keys, op(f, OP_MIN, op_number(f, OP_ADD, place, 1), last));
    return op(f, OP_OR, op(f, OP_EQ, place, last), op(f, OP_LT, load(f, sorted_keys), next));
}

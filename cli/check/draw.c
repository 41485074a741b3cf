#include "cli/check/draw.h"

#include "base/numbers.h"
#include "cli/check/call.h"

#include <limits.h>
#include <math.h>

enum {
    USUAL_INTEGERS = 8,
    TROUBLE_OF_A_FAULT = 1 << 20, /* Each result with a new NaN or infinity is 1. */
    WORK_FOR_LOOSENING = 1 << 27,
    LATE_COUNT = 1 << 20,
};

static int64_t below(Random *random, int64_t limit) {
    return (int64_t)(random_next(random) % (uint64_t)limit);
}

int64_t draw_magnitude(Random *random, int bits) {
    return below(random, INT64_C(1) << (1 + below(random, bits)));
}

/* As logarithms and probabilities need. */
static double within_unit(Random *random) {
    return 0.05 + 0.9 * random_fraction(random);
}

static int64_t usual_integer(Random *random, const polc_tensor_info *info, int64_t index_size,
                             Tameness tameness) {
    if (info->index_limit > 0 && tameness < SMALL)
        return below(random, info->index_limit);
    if (tameness >= SMALL)
        return tameness == TAME ? 0 : below(random, info->index_limit == 1 ? 1 : 2);
    if (index_size)
        return below(random, tameness == UNTAMED ? index_size : (index_size + 1) / 2);
    if (info->dtype.code == POLC_UINT)
        return below(random, UCHAR_MAX + 1);
    return tameness == UNTAMED ? below(random, 2 * USUAL_INTEGERS + 1) - USUAL_INTEGERS
                               : below(random, USUAL_INTEGERS);
}

static Scalar usual_value(Random *random, const Subject *subject, int input) {
    const polc_tensor_info *info = subject->batch.entry->inputs[input];
    Tameness tameness = subject->tameness[input];
    if (info->dtype.code == POLC_FLOAT)
        return (Scalar){.f = tameness >= SMALL ? within_unit(random) : random_normal(random)};
    if (info->dtype.code != POLC_BOOL)
        return (Scalar){.i = usual_integer(random, info, subject->index_sizes[input], tameness)};
    /* A mask is valid if it is true, and a SMALL one is so in all but an element or two. */
    int64_t odds = tameness == SMALL ? max_i64(2, info_elements(info) / 2) : 2;
    return (Scalar){.i = tameness == TAME || below(random, odds) != 0};
}

/* For each bound at its limit, so that the bounds can change afterwards. The same seed gives an
 * input the same values, whatever the tameness of the others. */
static void fill_inputs(Subject *subject, uint64_t seed) {
    for (int i = 0; i < subject->entry->inputs.count; i++) {
        const polc_tensor_info *info = subject->batch.entry->inputs[i];
        Random random = {hash_int(seed, i)};
        for (int64_t j = 0, count = info_elements(info); j < count; j++)
            scalar_put(info->dtype, subject->batch.inputs[i].data, j,
                       usual_value(&random, subject, i));
    }
}

void draw_usual_inputs(Checker *checker, Subject *subject) {
    fill_inputs(subject, random_next(&checker->random));
}

void draw_bounds(Checker *checker, Subject *subject, int step) {
    const polc_entry_info *entry = subject->batch.entry;
    int64_t bounds[MAX_BOUNDS] = {0};
    for (int32_t i = 0; i < entry->bound_count; i++) {
        int64_t limit = entry->bounds[i]->limit, any = 1 + below(&checker->random, limit);
        bounds[i] = step == 0 ? limit : step == 2 ? 1 : any;
    }
    batch_set_bounds(&subject->batch, bounds);
}

typedef struct {
    Checker *checker;
    Subject *subject;
    uint64_t seed;
    Tameness *best;
    int least_trouble;
    bool is_at_best; /* Whether the latest run was of that one. */
    polc_code code;
} Taming;

static size_t tameness_bytes(const Subject *subject) {
    return (size_t)subject->entry->inputs.count * sizeof(Tameness);
}

/* Keeps the subject's tameness if it gives no more trouble than `allowed`, and else goes back. */
static bool try_tameness(Taming *t, int allowed) {
    Subject *subject = t->subject;
    fill_inputs(subject, t->seed);
    t->code = expect_call(t->checker, subject);
    int trouble = t->code == POLC_OK ? 0 : TROUBLE_OF_A_FAULT;
    for (int i = 0; i < subject->result_count; i++)
        trouble += comparison_gains_non_finite(&subject->comparisons[i]);
    t->is_at_best = trouble <= allowed;
    if (t->is_at_best) {
        t->least_trouble = trouble;
        memcpy(t->best, subject->tameness, tameness_bytes(subject));
    } else {
        memcpy(subject->tameness, t->best, tameness_bytes(subject));
    }
    return t->is_at_best;
}

/* Usually one input is to blame, and the others can be as varied as before. */
static void loosen_each_input(Taming *t) {
    Subject *subject = t->subject;
    int64_t runs = WORK_FOR_LOOSENING / subject->work;
    for (int i = 0; i < subject->entry->inputs.count; i++) {
        for (Tameness looser = UNTAMED; looser < t->best[i] && runs > 0; looser++, runs--) {
            subject->tameness[i] = looser;
            try_tameness(t, t->least_trouble);
        }
    }
}

polc_code draw_valid_inputs(Checker *checker, Subject *subject) {
    int inputs = subject->entry->inputs.count;
    Taming t = {checker, subject, random_next(&checker->random),
                NEW_ARRAY(checker->session->compiler, Tameness, inputs)};
    try_tameness(&t, INT_MAX);
    int first_trouble = t.least_trouble;
    for (Tameness all = NARROWED;
         inputs && all < TAMENESS_COUNT && t.least_trouble > subject->least_trouble; all++) {
        for (int i = 0; i < inputs; i++)
            subject->tameness[i] = all;
        try_tameness(&t, t.least_trouble - 1);
    }
    if (t.least_trouble < first_trouble)
        loosen_each_input(&t);
    if (!t.is_at_best)
        try_tameness(&t, INT_MAX);
    if (!subject->calls || t.least_trouble < subject->least_trouble)
        subject->least_trouble = t.least_trouble;
    return t.code;
}

static double extreme_float(Random *random, const Extent *extent, Tameness tameness) {
    static const double PLAIN[] = {0, 0, 1, -1, 2, -2, 0.5, 3};
    double value = extent->scale * random_normal(random);
    if (extent->decades != 0 && below(random, 4) == 0)
        value = PLAIN[below(random, COUNT(PLAIN))];
    else if (extent->decades != 0)
        value *= pow(10, extent->decades * (2 * random_fraction(random) - 1));
    return tameness >= SMALL ? fabs(value) : value;
}

static int64_t extreme_integer(Random *random, const Extent *extent) {
    int64_t size = draw_magnitude(random, extent->integer_bits);
    return below(random, 2) ? size : -size;
}

void draw_extreme_inputs(Checker *checker, Subject *subject, const Extent *extent,
                         bool keeps_indices) {
    Random *random = &checker->random;
    draw_usual_inputs(checker, subject);
    for (int i = 0; i < subject->entry->inputs.count; i++) {
        const polc_tensor_info *info = subject->batch.entry->inputs[i];
        bool is_index = info->index_limit > 0 || (keeps_indices && subject->index_sizes[i]);
        if (is_index || info->dtype.code == POLC_BOOL)
            continue;
        for (int64_t j = 0, count = info_elements(info); j < count; j++) {
            Scalar value;
            if (info->dtype.code == POLC_FLOAT)
                value.f = extreme_float(random, extent, subject->tameness[i]);
            else
                value.i = extreme_integer(random, extent);
            scalar_put(info->dtype, subject->batch.inputs[i].data, j, value);
        }
    }
}

static bool is_counter(const polc_tensor_info *info) {
    return info->dtype.code == POLC_INT && info->ndim == 0 && info->role != POLC_SEED;
}

void draw_full_buffers(Checker *checker, const Subject *subject) {
    Random *random = &checker->random;
    for (int32_t i = 0; i < checker->info->state_count; i++) {
        const polc_tensor_info *info = checker->info->states[i];
        if (!subject->touches[i] || info->role != POLC_BUFFER || is_counter(info))
            continue;
        int64_t limit = checker->index_sizes[i] ? checker->index_sizes[i] : USUAL_INTEGERS;
        void *data = checker->before[i].tensor.data;
        for (int64_t j = 0, count = info_elements(info); j < count; j++) {
            Scalar value = scalar_at(info->dtype, data, j);
            if (value.i == 0 && info->dtype.code == POLC_FLOAT)
                value.f = within_unit(random);
            else if (value.i == 0)
                value.i = below(random, info->dtype.code == POLC_BOOL ? 2 : limit);
            scalar_put(info->dtype, data, j, value);
        }
    }
}

void draw_trained_weights(Checker *checker, const Subject *subject) {
    for (int32_t i = 0; i < checker->info->state_count; i++) {
        const polc_tensor_info *info = checker->info->states[i];
        bool is_weight = info->role == POLC_PARAM || info->role == POLC_BUFFER;
        if (!subject->touches[i] || !is_weight || info->dtype.code != POLC_FLOAT)
            continue;
        float *values = checker->before[i].tensor.data;
        for (int64_t j = 0, count = info_elements(info); j < count; j++)
            values[j] *= (float)(0.5 + 2 * random_fraction(&checker->random));
    }
}

void draw_late_counters(Checker *checker, const Subject *subject) {
    for (int32_t i = 0; i < checker->info->state_count; i++)
        if (subject->touches[i] && is_counter(checker->info->states[i]))
            *(int64_t *)checker->before[i].tensor.data =
                LATE_COUNT + below(&checker->random, LATE_COUNT);
}

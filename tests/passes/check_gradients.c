/* check_gradients FILE: compares autodiff with central differences, on the float64 reference. Each
 * entry returns a scalar, and then its gradient by each f32 input in turn. */
#include "base/numbers.h"
#include "frontend/frontend.h"
#include "ir/reference/reference.h"
#include "passes/pipeline.h"

#include <math.h>
#include <stdio.h>
#include <stdlib.h>

enum { ROUNDS = 2, MAX_PROBES = 12 };
static const double STEP = 1e-5, TOLERANCE = 1e-6;

typedef struct {
    const char *path;
    Reference *reference;
    uint64_t random;
    Scalar **inputs, **outputs;
    ReferenceCall call;
} Checker;

static uint64_t draw(Checker *checker, uint64_t limit) {
    checker->random = hash_int(checker->random, 1);
    return checker->random % limit;
}

static Scalar **new_tensors(Compiler *c, const Port *ports, int count) {
    Scalar **tensors = NEW_ARRAY(c, Scalar *, count);
    for (int i = 0; i < count; i++)
        tensors[i] = NEW_ARRAY(c, Scalar, shape_elements(&ports[i].type.shape));
    return tensors;
}

/* Floats lie in (-1.5, 1.5), and the rest are 0 or 1. A lone flag takes both values in turn. */
static void choose_inputs(Checker *checker, const Entry *entry, int round) {
    for (int i = 0; i < entry->bounds.count; i++)
        checker->call.bounds[i] =
            1 + (int64_t)draw(checker, (uint64_t)entry->bounds.items[i].limit);
    for (int i = 0; i < entry->inputs.count; i++) {
        const Type *type = &entry->inputs.items[i].type;
        for (int64_t k = 0; k < shape_elements(&type->shape); k++) {
            if (is_float(type->dtype))
                checker->inputs[i][k].f = (double)draw(checker, 1 << 30) * 0x3p-30 - 1.5;
            else
                checker->inputs[i][k].i = type->shape.rank ? (int64_t)draw(checker, 2) : round % 2;
        }
    }
}

static double loss_at(Checker *checker, const Entry *entry, double *place, double value) {
    double saved = *place;
    *place = value;
    reference_call(checker->reference, entry, &checker->call);
    *place = saved;
    return checker->outputs[0]->f;
}

static void check_input(Compiler *c, Checker *checker, const Entry *entry, int input, int output) {
    const Port *port = &entry->inputs.items[input];
    int64_t elements = 1;
    for (int axis = 0; axis < port->type.shape.rank; axis++)
        elements *= reference_size(entry, port->type.shape.dims[axis], checker->call.bounds);
    for (int64_t probe = 0; probe < min_i64(elements, MAX_PROBES); probe++) {
        int64_t k = elements <= MAX_PROBES ? probe : (int64_t)draw(checker, (uint64_t)elements);
        double *x = &checker->inputs[input][k].f;
        double above = loss_at(checker, entry, x, *x + STEP);
        double slope = (above - loss_at(checker, entry, x, *x - STEP)) / (2 * STEP);
        loss_at(checker, entry, x, *x);
        double gradient = checker->outputs[output][k].f;
        if (!(fabs(gradient - slope) <= TOLERANCE * (1e-2 + fabs(slope))))
            fail_at(c, port->span, "in %s, the gradient by element %d of %s is %.9g, not %.9g",
                    entry->name, (int)k, port->name, gradient, slope);
    }
}

static void check_entry(Compiler *c, Checker *checker, const Entry *entry) {
    checker->inputs = new_tensors(c, entry->inputs.items, entry->inputs.count);
    checker->outputs = new_tensors(c, entry->outputs.items, entry->outputs.count);
    checker->call = (ReferenceCall){.inputs = (const Scalar *const *)checker->inputs,
                                    .outputs = checker->outputs};
    for (int round = 0; round < ROUNDS; round++) {
        choose_inputs(checker, entry, round);
        for (int i = 0, output = 1; i < entry->inputs.count; i++) {
            if (!is_float(entry->inputs.items[i].type.dtype))
                continue;
            if (output == entry->outputs.count)
                fail_at(c, entry->span, "%s returns too few gradients", entry->name);
            check_input(c, checker, entry, i, output++);
        }
    }
}

static void check_file(Compiler *c, void *context) {
    Checker *checker = context;
    Program *program = frontend_compile(c, checker->path, &(FrontendOptions){0}, &(Sources){0});
    run_reference_pipeline(c, program);
    checker->reference = reference_create(c, program, (ReferenceOptions){0});
    reference_init(checker->reference, 0);
    FOR_EACH (entry, program->entries)
        check_entry(c, checker, *entry);
    printf("%d entries agree\n", program->entries.count);
}

int main(int argc, char **argv) {
    if (argc != 2) {
        fputs("usage: check_gradients FILE\n", stderr);
        return EXIT_FAILURE;
    }
    Compiler c;
    compiler_init(&c);
    Checker checker = {.path = argv[1], .random = HASH_START};
    bool agrees = compiler_try(&c, check_file, &checker);
    if (!agrees)
        fputs(c.error, stderr);
    reference_free(checker.reference);
    compiler_free(&c);
    return agrees ? EXIT_SUCCESS : EXIT_FAILURE;
}

/* Checks what a caller passes against what the model expects. */
#ifndef POLC_RUNTIME_ARGUMENTS_H
#define POLC_RUNTIME_ARGUMENTS_H

#include "runtime/operand.h"

/* What the tensors of one call, or of one access to state, are checked against. */
typedef struct {
    polc_device device;           /* The model's. */
    const polc_entry_info *entry; /* NULL for state. */
    int64_t *bounds;              /* Each is 0 until a tensor, or the caller, gives it a value. */
    bool converts; /* Whether inputs on the GPU may have other types, as `gpu_converts` allows. */
} Expectation;

/* Like "f32[N <= 64, 17]". */
typedef struct {
    char text[120];
} TypeText;

TypeText type_text(polc_dtype dtype, int32_t ndim, const int64_t *shape);
/* `entry` names the bounds. It may be NULL for a tensor that has none. */
TypeText info_text(const polc_tensor_info *info, const polc_entry_info *entry);
/* "input", "output" or "state". */
const char *role_noun(polc_role role);

bool check_bound(const polc_entry_info *entry, int32_t index, int64_t value, polc_status *status);

/* `tensor` may be NULL, or without data, for an output. */
bool accept_tensor(const Expectation *expected, const polc_tensor_info *info,
                   const polc_tensor *tensor, bool is_written, Operand *out_operand,
                   polc_status *status);
/* All inputs of the expected entry. */
bool accept_inputs(const Expectation *expected, const polc_tensor *inputs, int32_t count,
                   Operand *out_operands, polc_status *status);
/* Of a row-major host array, once all bounds have their values. */
bool accept_array(const Expectation *expected, const polc_tensor_info *info, const void *data,
                  Operand *out_operand, polc_status *status);

#endif

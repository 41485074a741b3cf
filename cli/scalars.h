/* Between an array in a model's own types and the reference's Scalars. */
#ifndef POLC_CLI_SCALARS_H
#define POLC_CLI_SCALARS_H

#include "cli/session.h"
#include "runtime/operand.h"

static inline int64_t info_elements(const polc_tensor_info *info) {
    return info->bytes / element_bytes(info->dtype);
}

/* Room for each of the tensors, with every bound at its limit. */
Scalar **new_scalars(Session *session, const polc_tensor_info *const *infos, int32_t count);

/* The array may have any alignment. */
Scalar scalar_at(polc_dtype dtype, const void *array, int64_t index);
void scalar_put(polc_dtype dtype, void *array, int64_t index, Scalar value);
void scalars_from_array(polc_dtype dtype, const void *array, int64_t count, Scalar *out);
void scalars_to_array(polc_dtype dtype, const Scalar *scalars, int64_t count, void *out);

const char *scalar_text(Compiler *c, polc_dtype dtype, Scalar value, int digits);

#endif

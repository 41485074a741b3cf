#include "cli/scalars.h"

#include <inttypes.h>
#include <math.h>

Scalar **new_scalars(Session *session, const polc_tensor_info *const *infos, int32_t count) {
    Scalar **tensors = NEW_ARRAY(session->compiler, Scalar *, count);
    for (int32_t i = 0; i < count; i++)
        tensors[i] = session_allocate(session, info_elements(infos[i]) * (int64_t)sizeof(Scalar));
    return tensors;
}

Scalar scalar_at(polc_dtype dtype, const void *array, int64_t index) {
    const unsigned char *place = (const unsigned char *)array + index * element_bytes(dtype);
    Scalar value = {.i = *place};
    if (dtype.code == POLC_FLOAT) {
        float narrow;
        memcpy(&narrow, place, sizeof narrow);
        value.f = narrow;
    } else if (dtype.code == POLC_INT) {
        memcpy(&value.i, place, sizeof value.i);
    }
    return value;
}

void scalar_put(polc_dtype dtype, void *array, int64_t index, Scalar value) {
    unsigned char *place = (unsigned char *)array + index * element_bytes(dtype);
    if (dtype.code == POLC_FLOAT) {
        float narrow = (float)value.f;
        memcpy(place, &narrow, sizeof narrow);
    } else if (dtype.code == POLC_INT) {
        memcpy(place, &value.i, sizeof value.i);
    } else {
        *place = (unsigned char)value.i;
    }
}

void scalars_from_array(polc_dtype dtype, const void *array, int64_t count, Scalar *out) {
    for (int64_t i = 0; i < count; i++)
        out[i] = scalar_at(dtype, array, i);
}

void scalars_to_array(polc_dtype dtype, const Scalar *scalars, int64_t count, void *out) {
    for (int64_t i = 0; i < count; i++)
        scalar_put(dtype, out, i, scalars[i]);
}

const char *scalar_text(Compiler *c, polc_dtype dtype, Scalar value, int digits) {
    if (dtype.code == POLC_FLOAT)
        return string_format(c, "%.*g", digits, isnan(value.f) ? NAN : value.f);
    if (dtype.code == POLC_BOOL)
        return value.i ? "true" : "false";
    return string_format(c, "%" PRId64, value.i);
}

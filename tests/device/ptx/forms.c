/* Expands forms.def twice: into a loop over the lanes for each form, and into their table. */
#include "tests/device/ptx/forms.h"

#include "tests/device/ptx/numerics.h"

#include <ctype.h>

/* Each PTX type has a C type for its value, and another for a lane's cell in a row. */
typedef bool pred;
typedef int8_t s8;
typedef int16_t s16;
typedef int32_t s32, cell_s8, cell_s16, cell_s32;
typedef int64_t s64, cell_s64;
typedef uint8_t u8;
typedef uint16_t u16;
typedef uint32_t u32, cell_u8, cell_u16, cell_u32, cell_pred, none, cell_none;
typedef uint64_t u64, cell_u64;
typedef float f32, cell_f32;
typedef double f64, cell_f64;
typedef __int128 s128;
typedef unsigned __int128 u128;

enum { BYTES_none, BYTES_pred = 1, BYTES_s8 = 1, BYTES_u8 = 1, BYTES_s16 = 2, BYTES_u16 = 2 };
enum { BYTES_s32 = 4, BYTES_u32 = 4, BYTES_f32 = 4, BYTES_s64 = 8, BYTES_u64 = 8, BYTES_f64 = 8 };
#define BITS(T) (8U * BYTES_##T)

/* A result may overwrite an input, but only lane for lane. */
#define FORM(id, name, R, A, B, C, D, value)                                                       \
    static void compute_##id(void *result, const Banks *banks, const Ref *inputs) {                \
        const cell_##A *row_a = row_at(banks, inputs[0]);                                          \
        const cell_##B *row_b = row_at(banks, inputs[1]);                                          \
        const cell_##C *row_c = row_at(banks, inputs[2]);                                          \
        const cell_##D *row_d = row_at(banks, inputs[3]);                                          \
        _Pragma("omp simd") for (int lane = 0; lane < LANES; lane++) {                             \
            const A a = (A)row_a[lane];                                                            \
            const B b __attribute__((unused)) = (B)row_b[lane];                                    \
            const C c __attribute__((unused)) = (C)row_c[lane];                                    \
            const D d __attribute__((unused)) = (D)row_d[lane];                                    \
            ((cell_##R *)result)[lane] = (cell_##R)(R)(value);                                     \
        }                                                                                          \
    }
#include "tests/device/ptx/forms.def"
#undef FORM

#define IS_SIGNED(T) _Generic((T)0, s8: true, s16: true, s32: true, s64: true, default: false)
#define FORM(id, name, R, A, B, C, D, value)                                                       \
    {name, compute_##id, IS_SIGNED(R), BYTES_##R, {BYTES_##A, BYTES_##B, BYTES_##C, BYTES_##D}},
static const Form forms[] = {
#include "tests/device/ptx/forms.def" /* NOLINT(readability-duplicate-include) */
};

static bool is_named(const Form *form, const char *mnemonic) {
    const char *name = form->name;
    for (; *name; name++, mnemonic++)
        if (*name != *mnemonic &&
            !(*name == 'u' && *mnemonic == 'b' && isdigit((unsigned char)name[1])))
            return false;
    return !*mnemonic;
}

const Form *form_find(const char *mnemonic) {
    for (const Form *form = forms; form < forms + COUNT(forms); form++)
        if (is_named(form, mnemonic))
            return form;
    return NULL;
}

/* Growable arrays in the compiler's memory. A zeroed one is empty. */
#ifndef POLC_BASE_VEC_H
#define POLC_BASE_VEC_H

#include "base/compiler.h"

#define VEC(type)                                                                                  \
    struct {                                                                                       \
        type *items; /* NOLINT(bugprone-macro-parentheses) */                                      \
        int count, capacity;                                                                       \
    }

/* Returns storage with room for one more item than `count`. */
__attribute__((returns_nonnull)) void *vec_grow(Compiler *c, void *items, int count, int *capacity,
                                                size_t item_size);

/* Appends the value, which is evaluated first and so may itself push to the same array. */
#define PUSH(c, vec, ...)                                                                          \
    do {                                                                                           \
        __typeof__(*(vec).items) pushed_ = (__VA_ARGS__);                                          \
        (vec).items = vec_grow(c, (vec).items, (vec).count, &(vec).capacity, sizeof pushed_);      \
        (vec).items[(vec).count++] = pushed_;                                                      \
    } while (0)

/* Binds `item` to a pointer to each element in turn. The array must not grow meanwhile. */
#define FOR_EACH(item, vec)                                                                        \
    /* NOLINTNEXTLINE(bugprone-macro-parentheses) */                                               \
    for (__typeof__(*(vec).items) *item = (vec).items; item && item < (vec).items + (vec).count;   \
         (item)++)

#endif

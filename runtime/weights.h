/* Decides which tensor of a file is which state, under the names that PyTorch may have given it. */
#ifndef POLC_RUNTIME_WEIGHTS_H
#define POLC_RUNTIME_WEIGHTS_H

#include "runtime/file/safetensors.h"

/* Gives each state's new value, which is NULL for one that stays; or NULL if the file is wrong. */
const void **match_states(const polc_info *info, const TensorFile *file, bool is_partial,
                          Heap *heap, polc_status *status);

#endif

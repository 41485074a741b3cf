/* A checkpoint's checksum: the sum, modulo 2^32, of zlib's CRC-32 of each tensor's name followed by
 * its bytes. It does not depend on how a library orders the tensors. */
#ifndef POLC_RUNTIME_FILE_CHECKSUM_H
#define POLC_RUNTIME_FILE_CHECKSUM_H

#include "runtime/file/safetensors.h"

typedef struct {
    char digits[9];
} Checksum;

Checksum checksum_of(const TensorFile *file);

#endif

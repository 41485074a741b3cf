/* The parameter of the kernel that moves a caller's device tensors to and from an entry's ports.
 * NVRTC compiles this too, so it includes nothing. */
#ifndef POLC_RUNTIME_CUDA_TRANSFER_H
#define POLC_RUNTIME_CUDA_TRANSFER_H

enum { TRANSFER_COPIES = 8, TRANSFER_RANK = 8, TRANSFER_WORDS = 13 };

/* What a source's elements are, if they must be converted: to a float of 4 bytes, or an integer. */
enum { TRANSFER_AS_IS, TRANSFER_SIGNED, TRANSFER_UNSIGNED, TRANSFER_FLOAT, TRANSFER_BFLOAT };

/* Axes are listed fastest first, with strides in bytes. */
typedef struct {
    const char *source;
    char *target;
    long long elements;
    int source_kind, source_bytes, target_bytes, rank;
    struct {
        long long size, source_stride, target_stride;
    } axes[TRANSFER_RANK];
} TransferCopy;

/* Each row of the grid makes one copy. */
typedef struct {
    TransferCopy copies[TRANSFER_COPIES];
    long long *words_target; /* If not null, it gets `words`, once for each member. */
    int members;
    long long words[TRANSFER_WORDS];
} Transfer;

#endif

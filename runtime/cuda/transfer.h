/* The parameter of the kernel that moves a caller's device tensors to and from an entry's ports.
 * NVRTC compiles this too, so it includes nothing. */
#ifndef POLC_RUNTIME_CUDA_TRANSFER_H
#define POLC_RUNTIME_CUDA_TRANSFER_H

enum { TRANSFER_COPIES = 8, TRANSFER_RANK = 8, TRANSFER_WORDS = 13 };

/* Axes are listed fastest first, with strides in bytes. */
typedef struct {
    const char *source;
    char *target;
    long long elements;
    int element_bytes, rank;
    struct {
        long long size, source_stride, target_stride;
    } axes[TRANSFER_RANK];
} TransferCopy;

/* Each row of the grid makes one copy. */
typedef struct {
    TransferCopy copies[TRANSFER_COPIES];
    long long *words_target; /* If not null, it gets `words`. */
    long long words[TRANSFER_WORDS];
} Transfer;

#endif

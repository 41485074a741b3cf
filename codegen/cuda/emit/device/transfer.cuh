// Moves a caller's device tensors, of any strides, to or from an entry's ports.

#if IS_FIRST_MODULE
extern "C" __global__ void __launch_bounds__(THREADS)
    polc_transfer(const __grid_constant__ Transfer transfer) {
    if (transfer.words_target && blockIdx.x + blockIdx.y == 0 && threadIdx.x < TRANSFER_WORDS)
        transfer.words_target[threadIdx.x] = transfer.words[threadIdx.x];
    const TransferCopy &copy = transfer.copies[blockIdx.y];
    const i64 threads = (i64)gridDim.x * THREADS;
#pragma unroll 1
    for (i64 i = (i64)blockIdx.x * THREADS + threadIdx.x; i < copy.elements; i += threads) {
        const char *source = copy.source;
        char *target = copy.target;
        u64 rest = i;
#pragma unroll 1
        for (int axis = 0; axis < copy.rank; axis++) {
            const u64 outer = axis + 1 < copy.rank ? rest / copy.axes[axis].size : 0;
            const i64 index = rest - outer * copy.axes[axis].size;
            source += index * copy.axes[axis].source_stride;
            target += index * copy.axes[axis].target_stride;
            rest = outer;
        }
        if (copy.element_bytes == 4)
            *(unsigned *)target = *(const unsigned *)source;
        else if (copy.element_bytes == 8)
            *(u64 *)target = *(const u64 *)source;
        else
            *target = *source;
    }
}
#endif

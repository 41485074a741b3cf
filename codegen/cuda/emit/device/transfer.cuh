// Moves a caller's device tensors, of any strides, to or from an entry's ports.

#if IS_FIRST_MODULE
DEVICE u64 load_bits(const char *source, int bytes) {
    if (bytes == 4)
        return *(const unsigned *)source;
    if (bytes == 8)
        return *(const u64 *)source;
    return bytes == 2 ? *(const unsigned short *)source : *(const u8 *)source;
}

// Scaling by 2^112 moves the exponent's bias from 15 to 127, for subnormals too.
DEVICE float half_to_float(unsigned bits) {
    const unsigned sign = bits >> 15 << 31, magnitude = (bits & 0x7fff) << 13;
    const bool is_finite = (bits & 0x7c00) != 0x7c00;
    const float scaled = __uint_as_float(magnitude) * 0x1p112f;
    return __uint_as_float(sign | (is_finite ? __float_as_uint(scaled) : magnitude | 0x7f800000));
}

DEVICE u64 convert_bits(u64 bits, const TransferCopy &copy) {
    const int spare = 64 - 8 * copy.source_bytes;
    const i64 extended = (i64)(bits << spare) >> spare;
    const bool to_float = copy.target_bytes == 4;
    if (copy.source_kind == TRANSFER_SIGNED)
        return to_float ? __float_as_uint((float)extended) : extended;
    if (copy.source_kind == TRANSFER_UNSIGNED)
        return to_float ? __float_as_uint((float)bits) : bits;
    if (copy.source_kind == TRANSFER_BFLOAT)
        return bits << 16;
    return __float_as_uint(spare ? half_to_float(bits) : (float)__longlong_as_double(bits));
}

extern "C" __global__ void __launch_bounds__(THREADS)
    polc_transfer(const __grid_constant__ Transfer transfer) {
    if (transfer.words_target && blockIdx.x + blockIdx.y == 0) {
#pragma unroll 1
        for (int i = threadIdx.x; i < transfer.members * TRANSFER_WORDS; i += THREADS)
            transfer.words_target[i] = transfer.words[i % TRANSFER_WORDS];
    }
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
        u64 bits = load_bits(source, copy.source_bytes);
        if (copy.source_kind != TRANSFER_AS_IS)
            bits = convert_bits(bits, copy);
        if (copy.target_bytes == 4)
            *(unsigned *)target = bits;
        else if (copy.target_bytes == 8)
            *(u64 *)target = bits;
        else
            *target = bits;
    }
}
#endif

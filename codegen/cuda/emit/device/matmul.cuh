// What generated matmuls are made of, besides loads and FMAs.

DEVICE float4 load4(const float *source) {
    return *(const float4 *)source;
}

DEVICE void store_shared(float *target, float value) {
    *target = value;
}

// NVRTC splits some plain stores of a vector into its floats, which then meet in their banks.
DEVICE void store_shared(float *target, float2 v) {
    const unsigned address = __cvta_generic_to_shared(target);
    asm volatile("st.shared.v2.f32 [%0], {%1, %2};"
                 :
                 : "r"(address), "f"(v.x), "f"(v.y)
                 : "memory");
}

DEVICE void store_shared(float *target, float4 v) {
    const unsigned address = __cvta_generic_to_shared(target);
    asm volatile("st.shared.v4.f32 [%0], {%1, %2, %3, %4};"
                 :
                 : "r"(address), "f"(v.x), "f"(v.y), "f"(v.z), "f"(v.w)
                 : "memory");
}

// Copies FLOATS from global to shared memory, or zeros if they do not exist. The thread goes on at
// once. A vector bypasses L1, which nothing smaller may do.
template <int FLOATS> DEVICE void start_copy(float *target, const float *source, bool exists) {
    const unsigned address = __cvta_generic_to_shared(target), bytes = exists ? 4 * FLOATS : 0;
    if constexpr (FLOATS == 4)
        asm volatile("cp.async.cg.shared.global [%0], [%1], 16, %2;"
                     :
                     : "r"(address), "l"(source), "r"(bytes)
                     : "memory");
    else
        asm volatile("cp.async.ca.shared.global [%0], [%1], 4, %2;"
                     :
                     : "r"(address), "l"(source), "r"(bytes)
                     : "memory");
}

// Waits for this thread's copies. Other threads see them after the next barrier.
DEVICE void finish_copies() {
    asm volatile("cp.async.wait_all;" : : : "memory");
}

// One round of adding up sums over lanes DISTANCE apart. Of two sums, each lane keeps one and
// hands its partner the other, so n sums take about n shuffles in all.
template <int DISTANCE> DEVICE float trade(float lower, float upper) {
    const bool is_upper = threadIdx.x & DISTANCE;
    const float received = __shfl_xor_sync(WHOLE_WARP, is_upper ? lower : upper, DISTANCE);
    return (is_upper ? upper : lower) + received;
}

template <int COUNT, int STRIDE> DEVICE float add_up(const float *terms) {
    float sum = terms[0];
#pragma unroll
    for (int i = 1; i < COUNT; i++)
        sum += terms[i * STRIDE];
    return sum;
}

DEVICE float to_tf32(float value) {
    unsigned bits;
    asm("cvt.rna.tf32.f32 %0, %1;" : "=r"(bits) : "f"(value));
    return __uint_as_float(bits);
}

DEVICE float4 to_tf32(float4 v) {
    return make_float4(to_tf32(v.x), to_tf32(v.y), to_tf32(v.z), to_tf32(v.w));
}

// Two values of successive k, rounded into one register with the first in its low half.
template <int PITCH> DEVICE float load_bf16_pair(const float *first) {
    const float2 pair = PITCH == 1 ? *(const float2 *)first : make_float2(first[0], first[PITCH]);
    unsigned bits;
    asm("cvt.rn.bf16x2.f32 %0, %1, %2;" : "=r"(bits) : "f"(pair.y), "f"(pair.x));
    return __uint_as_float(bits);
}

#define MMA(shape, type)                                                                           \
    asm("mma.sync.aligned." shape ".row.col.f32." type "." type ".f32 {%0, %1, %2, %3}, "          \
        "{%4, %5, %6, %7}, {%8, %9}, {%0, %1, %2, %3};"                                            \
        : "+f"(sums.x), "+f"(sums.y), "+f"(sums.z), "+f"(sums.w)                                   \
        : "r"(__float_as_uint(a.x)), "r"(__float_as_uint(a.y)), "r"(__float_as_uint(a.z)),         \
          "r"(__float_as_uint(a.w)), "r"(__float_as_uint(b.x)), "r"(__float_as_uint(b.y)))

// The fragments are those of mma.m16n8k8 in the PTX ISA. With g for a lane's groupID and t for its
// place in the group: a has (g, t), (g + 8, t), (g, t + 4) and (g + 8, t + 4); b has (t, g) and
// (t + 4, g); and the sums are (g, 2t), (g, 2t + 1), (g + 8, 2t) and (g + 8, 2t + 1).
DEVICE void multiply_tf32(float4 &sums, float4 a, float2 b) {
    MMA("m16n8k8", "tf32");
}

// The same, with the pair 2k and 2k + 1 in the place of each k.
DEVICE void multiply_bf16(float4 &sums, float4 a, float2 b) {
    MMA("m16n8k16", "bf16");
}

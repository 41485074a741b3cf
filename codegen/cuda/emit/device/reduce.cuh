// Sums across threads, by trees that depend on the template arguments alone.
//
// LANES threads share each of a block's THREADS / LANES units of work. They lie WIDTH apart, so
// that WIDTH neighbouring threads have neighbouring units.

constexpr unsigned WARP = 32, WHOLE_WARP = 0xffffffff;

template <int WIDTH, int LANES> DEVICE unsigned lane_in_unit() {
    return threadIdx.x / WIDTH % LANES;
}

// Costs no instruction. The compiler of CUDA 13.0 can crash on stores in an unrolled loop, if their
// indices are digits of a number whose small range it knows.
DEVICE unsigned of_unknown_range(unsigned value) {
    asm("" : "+r"(value));
    return value;
}

template <int WIDTH, int LANES> DEVICE unsigned unit_in_block(unsigned thread) {
    return thread / (WIDTH * LANES) * WIDTH + thread % WIDTH;
}

// The whole block calls this, and lane 0 of each unit gets the result. Units that span warps need
// a workspace of WIDTH values for each warp.
template <int WIDTH, int LANES, class T, T (*combine)(T, T)>
DEVICE T reduce_lanes(T value, float *workspace) {
    constexpr int SPAN = WIDTH * LANES;
#pragma unroll
    for (int distance = WIDTH; distance < SPAN && distance < WARP; distance *= 2)
        value = combine(value, __shfl_xor_sync(WHOLE_WARP, value, distance));
    if constexpr (SPAN > WARP) {
        T *partial = (T *)workspace + threadIdx.x / WARP * WIDTH + threadIdx.x % WIDTH;
        __syncthreads();
        if (threadIdx.x % WARP < WIDTH)
            *partial = value;
        __syncthreads();
        if (lane_in_unit<WIDTH, LANES>() == 0) {
#pragma unroll
            for (int warp = 1; warp < SPAN / WARP; warp++)
                value = combine(value, partial[warp * WIDTH]);
        }
    }
    return value;
}

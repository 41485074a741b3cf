// Sums across threads, by trees that depend on the template arguments alone.
//
// LANES threads share each of a block's THREADS / LANES units of work. They lie WIDTH apart, so
// that WIDTH neighbouring threads have neighbouring units.

constexpr unsigned WARP = 32, WHOLE_WARP = 0xffffffff;

template <int WIDTH, int LANES> DEVICE unsigned lane_in_unit() {
    return threadIdx.x / WIDTH % LANES;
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

// Adds up the first COUNT sums over the lanes from DISTANCE to WARP_SPAN apart. Partners trade
// halves, so it takes about COUNT shuffles in all, and leaves each lane with a Share of the totals.
template <int DISTANCE, int WARP_SPAN, int COUNT> DEVICE void share_out_sums(float *sums) {
    if constexpr (DISTANCE < WARP_SPAN) {
        constexpr int KEPT = COUNT % 2 ? COUNT : COUNT / 2;
        const bool is_upper = threadIdx.x & DISTANCE;
#pragma unroll
        for (int i = 0; i < KEPT; i++) {
            const float lower = sums[i], upper = sums[COUNT - KEPT + i];
            const float received = __shfl_xor_sync(WHOLE_WARP, is_upper ? lower : upper, DISTANCE);
            sums[i] = (is_upper ? upper : lower) + received;
        }
        share_out_sums<DISTANCE * 2, WARP_SPAN, KEPT>(sums);
    }
}

// A lane is left with SIZE totals from first() on. Of the lanes that have the same, one owns them.
template <int WIDTH, int LANES, int COUNT> struct Share {
    static constexpr int PARTS = (COUNT & -COUNT) < LANES ? COUNT & -COUNT : LANES;
    static constexpr int SIZE = COUNT / PARTS;

    DEVICE int first() {
        int index = 0;
#pragma unroll
        for (int bit = 1; bit < PARTS; bit *= 2)
            index += threadIdx.x & bit * WIDTH ? COUNT / 2 / bit : 0;
        return index;
    }

    DEVICE bool is_owner() {
        return lane_in_unit<WIDTH, LANES>() < PARTS;
    }
};

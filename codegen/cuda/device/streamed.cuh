// Matmuls that read their operands straight into registers. This suits a product with few rows,
// where a block uses each weight once and a detour through shared memory would only slow it.

// A matmul operand as TILE lines, each of which runs along k. Memory is most nearly contiguous
// along k or else across the lines, and VECTOR elements can be loaded at once in that direction.
template <int TILE_, i64 LINE_STRIDE_, i64 K_STRIDE_, bool ALONG_K_, int VECTOR_> struct Operand {
    static constexpr int TILE = TILE_, VECTOR = VECTOR_;
    static constexpr i64 LINE_STRIDE = LINE_STRIDE_, K_STRIDE = K_STRIDE_;
    static constexpr bool ALONG_K = ALONG_K_;

    const float *start;
    int lines; // How many of the TILE exist: at least 1, and a whole number of vectors.

    __device__ __forceinline__ bool has(int line) const {
        return lines == TILE || line < lines;
    }

    __device__ __forceinline__ const float *at(int line, int k) const {
        return start + line * LINE_STRIDE + k * K_STRIDE;
    }
};

DEVICE void load_vector(const float *source, float &x, float &y, float &z, float &w) {
    const float4 vector = *(const float4 *)source;
    x = vector.x, y = vector.y, z = vector.z, w = vector.w;
}

// Lines that do not exist repeat the last that does, which saves a branch.
template <class Op, int DEPTH> DEVICE void load_lines(float (&to)[Op::TILE][DEPTH], Op op, int k) {
#pragma unroll
    for (int i = 0; i < Op::TILE; i++) {
#pragma unroll
        for (int j = 0; j < DEPTH; j++) {
            if constexpr (Op::VECTOR == 1) {
                to[i][j] = *op.at(min(i, op.lines - 1), k + j);
            } else if constexpr (Op::ALONG_K) {
                if (j == 0)
                    load_vector(op.at(min(i, op.lines - 1), k), to[i][0], to[i][1], to[i][2],
                                to[i][3]);
            } else if (i == 0) {
                load_vector(op.at(0, k + j), to[0][j], to[1][j], to[2][j], to[3][j]);
            }
        }
    }
}

// STEPS steps of one lane, STRIDE apart. All of b's loads are issued before any is needed.
template <int STEPS, int DEPTH, int STRIDE, bool RAGGED, class A, class B>
DEVICE void stream_steps(float (&sums)[A::TILE * B::TILE], A a, B b, int first, int k_size) {
    float from_b[STEPS][B::TILE][DEPTH];
#pragma unroll
    for (int step = 0; step < STEPS; step++) {
        const int k = first + step * STRIDE;
        load_lines(from_b[step], b, RAGGED ? min(k, k_size - DEPTH) : k);
    }
#pragma unroll
    for (int step = 0; step < STEPS; step++) {
        const int k = first + step * STRIDE;
        const bool exists = !RAGGED || k < k_size;
        float from_a[A::TILE][DEPTH];
        load_lines(from_a, a, RAGGED ? min(k, k_size - DEPTH) : k);
#pragma unroll
        for (int d = 0; d < DEPTH; d++) {
#pragma unroll
            for (int i = 0; i < A::TILE * B::TILE; i++)
                sums[i] = fmaf(exists ? from_a[i / B::TILE][d] : 0.0f,
                               exists ? from_b[step][i % B::TILE][d] : 0.0f, sums[i]);
        }
    }
}

// LANES threads of a warp share out k, DEPTH at a time, for one tile of the product. For each of
// its elements, one thread calls fetch(line of a, line of b, early) and later finish(..., early,
// sum). Whole warps call this. K is k's size, or its limit if BOUNDED.
template <class Early, int WIDTH, int LANES, int DEPTH, int UNROLL, int K, bool BOUNDED, class A,
          class B, class Fetch, class Finish>
DEVICE void streamed_product(A a, B b, int k_size, bool backward, bool is_wanted, Fetch fetch,
                             Finish finish) {
    typedef Share<WIDTH, LANES, A::TILE * B::TILE> Own;
    constexpr int STRIDE = LANES * DEPTH, ROUND = STRIDE * UNROLL;
    constexpr int LAST_STEPS = BOUNDED ? 0 : (K % ROUND + STRIDE - 1) / STRIDE;
    const int first = lane_in_unit<WIDTH, LANES>() * DEPTH;
    const int rounds = BOUNDED ? (k_size + ROUND - 1) / ROUND : K / ROUND;
    const bool is_owner = is_wanted && Own::is_owner();
    const unsigned first_owned = Own::first();

    Early early[Own::SIZE];
#pragma unroll
    for (int n = 0; n < Own::SIZE; n++) {
        const int i = (first_owned + n) / B::TILE, j = (first_owned + n) % B::TILE;
        if (is_owner && a.has(i) && b.has(j))
            fetch(i, j, early[n]);
    }
    float sums[A::TILE * B::TILE] = {};
#pragma unroll 1
    for (int round = 0; round < rounds; round++)
        stream_steps<UNROLL, DEPTH, STRIDE, BOUNDED>(
            sums, a, b, first + (backward ? rounds - 1 - round : round) * ROUND, k_size);
    if constexpr (LAST_STEPS > 0)
        stream_steps<LAST_STEPS, DEPTH, STRIDE, K % STRIDE != 0>(sums, a, b, first + rounds * ROUND,
                                                                 K);
    share_out_sums<WIDTH, WIDTH * LANES, A::TILE * B::TILE>(sums);
#pragma unroll
    for (int n = 0; n < Own::SIZE; n++) {
        const int i = (first_owned + n) / B::TILE, j = (first_owned + n) % B::TILE;
        if (is_owner && a.has(i) && b.has(j))
            finish(i, j, early[n], sums[n]);
    }
}

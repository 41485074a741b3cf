// Matmuls in which a block computes a tile of the product from panels in shared memory.
//
// A panel keeps its operand's own orientation, so global loads are coalesced whichever stride is
// 1, and is padded so that neither its stores nor its loads meet in a bank. Where the tile is too
// small to occupy the block, groups of threads split k. Their sums meet in shared memory, which
// also lets the epilogue run along b's lines, as the output does.

// DEPTH of k for every line of an operand, on its way through registers to shared memory.
template <class Op, int DEPTH, bool TF32> struct Panel {
    static constexpr int RUN = Op::ALONG_K ? DEPTH : Op::TILE;
    static constexpr int PITCH = RUN + (Op::ALONG_K ? 4 : TF32 ? 8 : 0);
    static constexpr int ELEMENTS = Op::TILE * DEPTH, FLOATS = ELEMENTS / RUN * PITCH;
    static constexpr int ROUND = THREADS * Op::VECTOR, LOADS = (ELEMENTS + ROUND - 1) / ROUND;

    float *shared;
    float held[LOADS][Op::VECTOR];

    // What lies past the operand's end is zero.
    template <bool RAGGED_K> __device__ __forceinline__ void fetch(Op op, int first, int k_size) {
#pragma unroll
        for (int i = 0; i < LOADS; i++) {
            const unsigned element = i * ROUND + threadIdx.x * Op::VECTOR;
            const int line = Op::ALONG_K ? element / RUN : element % RUN;
            const int k = first + (Op::ALONG_K ? element % RUN : element / RUN);
#pragma unroll
            for (int j = 0; j < Op::VECTOR; j++)
                held[i][j] = 0.0f;
            if (!holds(element) || !op.has(line) || (RAGGED_K && k >= k_size))
                continue;
            if constexpr (Op::VECTOR == 1)
                held[i][0] = *op.at(line, k);
            else
                load_vector(op.at(line, k), held[i][0], held[i][1], held[i][2], held[i][3]);
        }
    }

    __device__ __forceinline__ void commit() {
#pragma unroll
        for (int i = 0; i < LOADS; i++) {
            const unsigned element = i * ROUND + threadIdx.x * Op::VECTOR;
            float *target = shared + element / RUN * PITCH + element % RUN;
            if (!holds(element))
                continue;
            if constexpr (Op::VECTOR == 1)
                *target = rounded(held[i][0]);
            else
                *(float4 *)target = make_float4(rounded(held[i][0]), rounded(held[i][1]),
                                                rounded(held[i][2]), rounded(held[i][3]));
        }
    }

    __device__ __forceinline__ const float *at(int line, int k) const {
        return shared + (Op::ALONG_K ? line * PITCH + k : k * PITCH + line);
    }

    DEVICE bool holds(unsigned element) {
        return ELEMENTS % ROUND == 0 || element < ELEMENTS;
    }

    DEVICE float rounded(float value) {
        if constexpr (TF32) {
            unsigned bits;
            asm("cvt.rna.tf32.f32 %0, %1;" : "=r"(bits) : "f"(value));
            return __uint_as_float(bits);
        }
        return value;
    }
};

// Each thread multiplies ROWS lines of a by 4 of b, with float32 FMAs.
template <class A, class B, int ROWS> struct ScalarCores {
    static constexpr int DOWN = A::TILE / ROWS, ACROSS = B::TILE / 4;
    static constexpr int GROUPS = THREADS / (DOWN * ACROSS), STEP = 4;
    static constexpr int PITCH = B::TILE + (B::ALONG_K ? ACROSS : 0);

    float sums[ROWS][4] = {};

    DEVICE int group() {
        return threadIdx.x / (DOWN * ACROSS);
    }

    // Thread `peer` of PEERS takes every PEERS-th line if lines run along k, else runs of four.
    template <class Op, int PEERS, int COUNT, class P>
    DEVICE void load(float (&to)[COUNT][4], const P &panel, int peer, int k) {
#pragma unroll
        for (int i = 0; i < COUNT; i++) {
            const int run = i / 4 * 4, d = i % 4;
            if constexpr (Op::ALONG_K)
                load_vector(panel.at(i * PEERS + peer, k), to[i][0], to[i][1], to[i][2], to[i][3]);
            else
                load_vector(panel.at(run * PEERS + peer * 4, k + d), to[run][d], to[run + 1][d],
                            to[run + 2][d], to[run + 3][d]);
        }
    }

    template <class PanelA, class PanelB>
    __device__ __forceinline__ void multiply(const PanelA &a, const PanelB &b, int k) {
        float from_a[ROWS][4], from_b[4][4];
        load<A, DOWN>(from_a, a, threadIdx.x / ACROSS % DOWN, k);
        load<B, ACROSS>(from_b, b, threadIdx.x % ACROSS, k);
#pragma unroll
        for (int d = 0; d < 4; d++) {
#pragma unroll
            for (int i = 0; i < ROWS * 4; i++)
                sums[i / 4][i % 4] = fmaf(from_a[i / 4][d], from_b[i % 4][d], sums[i / 4][i % 4]);
        }
    }

    // The row of the workspace that holds a group's sums for a line of a.
    DEVICE unsigned row_of(int group, unsigned line) {
        const unsigned i = A::ALONG_K ? line / DOWN : line / (4 * DOWN) * 4 + line % 4;
        const unsigned peer = A::ALONG_K ? line % DOWN : line / 4 % DOWN;
        return (i * GROUPS + group) * DOWN + peer;
    }

    __device__ __forceinline__ void store(float *workspace) const {
        const int peer = threadIdx.x % ACROSS;
#pragma unroll
        for (int i = 0; i < ROWS; i++) {
            float *row = workspace + (i * GROUPS * DOWN + threadIdx.x / ACROSS) * PITCH;
            if constexpr (B::ALONG_K) {
#pragma unroll
                for (int j = 0; j < 4; j++)
                    row[j * ACROSS + peer] = sums[i][j];
            } else {
                ((float4 *)row)[peer] = make_float4(sums[i][0], sums[i][1], sums[i][2], sums[i][3]);
            }
        }
    }
};

// Each warp multiplies 4 * ROWS lines of a by 32 of b, in TF32. The fragments are those of
// mma.m16n8k8 in the PTX ISA, where a lane's `quad` is its groupID.
template <class A, class B, int ROWS> struct TensorCores {
    static constexpr int DOWN = A::TILE / (4 * ROWS), ACROSS = B::TILE / 32;
    static constexpr int GROUPS = THREADS / WARP / (DOWN * ACROSS), STEP = 8;
    static constexpr int PITCH = B::TILE + 8;

    float sums[ROWS / 4][4][4] = {};

    DEVICE int group() {
        return threadIdx.x / WARP / (DOWN * ACROSS);
    }
    DEVICE int quad() {
        return threadIdx.x % WARP / 4;
    }
    DEVICE int in_quad() {
        return threadIdx.x % 4;
    }
    DEVICE int first_of_a() {
        return threadIdx.x / WARP / ACROSS % DOWN * 4 * ROWS;
    }
    DEVICE int first_of_b() {
        return threadIdx.x / WARP % ACROSS * 32;
    }

    template <class PanelA, class PanelB>
    __device__ __forceinline__ void multiply(const PanelA &a, const PanelB &b, int first) {
        const int k = first + in_quad();
        const auto bits = [](const float *element) { return __float_as_uint(*element); };
#pragma unroll
        for (int i = 0; i < ROWS / 4; i++) {
#pragma unroll
            for (int j = 0; j < 4; j++) {
                const int m = first_of_a() + 16 * i + quad(), n = first_of_b() + 8 * j + quad();
                float(&sum)[4] = sums[i][j];
                asm("mma.sync.aligned.m16n8k8.row.col.f32.tf32.tf32.f32 {%0, %1, %2, %3}, "
                    "{%4, %5, %6, %7}, {%8, %9}, {%0, %1, %2, %3};"
                    : "+f"(sum[0]), "+f"(sum[1]), "+f"(sum[2]), "+f"(sum[3])
                    : "r"(bits(a.at(m, k))), "r"(bits(a.at(m + 8, k))), "r"(bits(a.at(m, k + 4))),
                      "r"(bits(a.at(m + 8, k + 4))), "r"(bits(b.at(n, k))),
                      "r"(bits(b.at(n, k + 4))));
            }
        }
    }

    DEVICE unsigned row_of(int group, unsigned line) {
        return group * A::TILE + line;
    }

    __device__ __forceinline__ void store(float *workspace) const {
#pragma unroll
        for (int i = 0; i < ROWS / 2; i++) {
            float *row = workspace + row_of(group(), first_of_a() + 8 * i + quad()) * PITCH;
#pragma unroll
            for (int j = 0; j < 4; j++) {
                const float *pair = sums[i / 2][j] + i % 2 * 2;
                *(float2 *)(row + first_of_b() + 8 * j + 2 * in_quad()) =
                    make_float2(pair[0], pair[1]);
            }
        }
    }
};

// The whole block computes a tile. For each of its elements, one thread calls fetch(line of a, line
// of b, early) and later finish(..., early, sum), BATCH elements at a time. RAGGED_K is whether
// DEPTH may fail to divide k_size.
template <class Early, template <class, class, int> class Cores, int DEPTH, bool RAGGED_K,
          int BATCH, class A, class B, class Fetch, class Finish>
DEVICE void staged_product(A a, B b, int k_size, float *workspace, Fetch fetch, Finish finish) {
    constexpr int ELEMENTS = A::TILE * B::TILE;
    typedef Cores<A, B, (ELEMENTS > 16 * THREADS ? 8 : 4)> C;
    constexpr bool TF32 = C::STEP == 8;
    static_assert(DEPTH % (C::GROUPS * C::STEP) == 0, "every group takes the same share of k");

    constexpr int OWNED = ELEMENTS / THREADS, LINES_APART = THREADS / B::TILE;
    const int first_line = threadIdx.x / B::TILE, j = threadIdx.x % B::TILE;
    Early early[BATCH];
    const auto fetch_batch = [&](int first) {
#pragma unroll
        for (int n = 0; n < BATCH; n++) {
            const int i = first_line + (first + n) * LINES_APART;
            if (a.has(i) && b.has(j))
                fetch(i, j, early[n]);
        }
    };
    if constexpr (BATCH == OWNED)
        fetch_batch(0);

    Panel<A, DEPTH, TF32> panel_a = {workspace};
    Panel<B, DEPTH, TF32> panel_b = {workspace + panel_a.FLOATS};
    C cores;
    panel_a.template fetch<RAGGED_K>(a, 0, k_size);
    panel_b.template fetch<RAGGED_K>(b, 0, k_size);
#pragma unroll 1
    for (int next = DEPTH; next - DEPTH < k_size; next += DEPTH) {
        __syncthreads();
        panel_a.commit();
        panel_b.commit();
        __syncthreads();
        if (next < k_size) {
            panel_a.template fetch<RAGGED_K>(a, next, k_size);
            panel_b.template fetch<RAGGED_K>(b, next, k_size);
        }
#pragma unroll 4
        for (int k = 0; k < DEPTH; k += C::GROUPS * C::STEP)
            cores.multiply(panel_a, panel_b, k + C::group() * C::STEP);
    }
    __syncthreads();
    cores.store(workspace);
    __syncthreads();

#pragma unroll 1
    for (int first = 0; first < OWNED; first += BATCH) {
        if constexpr (BATCH < OWNED)
            fetch_batch(first);
#pragma unroll
        for (int n = 0; n < BATCH; n++) {
            const int i = first_line + (first + n) * LINES_APART;
            float sum = workspace[C::row_of(0, i) * C::PITCH + j];
#pragma unroll
            for (int group = 1; group < C::GROUPS; group++)
                sum += workspace[C::row_of(group, i) * C::PITCH + j];
            if (a.has(i) && b.has(j))
                finish(i, j, early[n], sum);
        }
    }
}

// Kernels for the test GPU's own tests.

typedef unsigned long long u64;
#define KERNEL(name) extern "C" __global__ void name(int *out, int *in, int n)
#define THREAD (blockIdx.x * blockDim.x + threadIdx.x)
constexpr unsigned ALL = 0xffffffff;
extern __shared__ int dynamic[];

// Kernels that compute something.

__device__ unsigned bits(float value) {
    return value != value ? 1 : __float_as_uint(value);
}

KERNEL(expressions) {
    const long long a = ((long long *)in)[3 * THREAD], b = ((long long *)in)[3 * THREAD + 1];
    const float x = ((float *)in)[6 * THREAD + 4], y = ((float *)in)[6 * THREAD + 5];
    u64 *result = (u64 *)out + n * THREAD;
#define EXACT(expression) *result++ = (expression);
#define CLOSE(expression) *result++ = __float_as_uint(expression);
#include "tests/device/suites/expressions.def"
}

__device__ __noinline__ int2 collatz(int value) {
    int steps = 0, recent[5] = {};
    for (; value > 1; steps++) {
        recent[steps % 5] = value;
        if (value == 27)
            return make_int2(-1, steps);
        value = value % 2 ? 3 * value + 1 : value / 2;
    }
    return make_int2(steps, recent[2]);
}

KERNEL(diverge) {
    const int2 own = collatz(THREAD);
    const int other = threadIdx.x % 3 ? collatz(THREAD + n).x : 0;
    out[THREAD] = 1000 * __shfl_xor_sync(ALL, own.x, 1) + own.y + other;
}

KERNEL(exchange) {
    const int lane = threadIdx.x;
    out[lane] = __shfl_up_sync(ALL, lane, 3, 8);
    out[32 + lane] = __shfl_down_sync(ALL, lane, 3, 8);
    out[64 + lane] = __shfl_sync(ALL, lane, 9, 8);
    out[96 + lane] = __ballot_sync(ALL, lane % 4 == 0);
    out[128 + lane] = __any_sync(ALL, lane == n) + 2 * __all_sync(ALL, lane == n);
}

KERNEL(indices) {
    const int block = (blockIdx.z * gridDim.y + blockIdx.y) * gridDim.x + blockIdx.x;
    const int thread = (threadIdx.z * blockDim.y + threadIdx.y) * blockDim.x + threadIdx.x;
    out[block * blockDim.x * blockDim.y * blockDim.z + thread] = 1000 * block + thread;
}

// Registers in, registers out: the test does the placing of fragments.
#define MULTIPLY(types) \
    const int *r = in + 10 * threadIdx.x; \
    float *d = (float *)out + 4 * threadIdx.x; \
    asm("mma.sync.aligned." types " {%0, %1, %2, %3}, {%4, %5, %6, %7}, " \
        "{%8, %9}, {%10, %11, %12, %13};" \
        : "=f"(d[0]), "=f"(d[1]), "=f"(d[2]), "=f"(d[3]) \
        : "r"(r[0]), "r"(r[1]), "r"(r[2]), "r"(r[3]), "r"(r[4]), "r"(r[5]), "r"(r[6]), "r"(r[7]), \
          "r"(r[8]), "r"(r[9]))

KERNEL(multiply) {
    MULTIPLY("m16n8k8.row.col.f32.tf32.tf32.f32");
}

KERNEL(multiply_bf16) {
    MULTIPLY("m16n8k16.row.col.f32.bf16.bf16.f32");
}

__device__ void start_copy(int *target, const int *source, int bytes = 4) {
    asm volatile("cp.async.ca.shared.global [%0], [%1], 4, %2;" : : "r"((unsigned)__cvta_generic_to_shared(target)), "l"(source), "r"(bytes) : "memory");
}

__device__ void finish_copies() {
    asm volatile("cp.async.wait_all;" : : : "memory");
}

KERNEL(copy_first) {
    dynamic[threadIdx.x] = -1;
    start_copy(dynamic + threadIdx.x, in + threadIdx.x, threadIdx.x < n ? 4 : 0);
    finish_copies();
    out[threadIdx.x] = dynamic[threadIdx.x];
}

KERNEL(add) {
    out[THREAD] = in[THREAD] + n;
}

KERNEL(rotate_vectors) {
    const int4 v = ((int4 *)in)[THREAD ^ 5];
    ((int4 *)out)[THREAD] = make_int4(v.y, v.z, v.w, v.x);
}

KERNEL(take_tickets) {
    out[THREAD] = atomicAdd(in, 1);
}

KERNEL(strided) {
    __shared__ int tile[32 * 33];
    tile[threadIdx.x * n] = in[threadIdx.x * n];
    __syncthreads();
    out[threadIdx.x] = tile[0];
}

KERNEL(many_barriers) {
    for (int i = 0; i < n; i++)
        __syncthreads();
    out[THREAD] = in[THREAD] + 1;
}

// A dependent of a kernel that writes `in`. It is right if n is 0, and each other n is a fault.
#if __CUDA_ARCH__ >= 900
KERNEL(dependent) {
    int value = n == 1 ? *(volatile int *)in : 0;
    if (n == 2)
        return;
    if (n == 3)
        asm volatile("griddepcontrol.launch_dependents;");
    asm volatile("griddepcontrol.wait;" : : : "memory");
    asm volatile("griddepcontrol.launch_dependents;");
    if (n == 4)
        asm volatile("ld.global.nc.s32 %0, [%1];" : "=r"(value) : "l"(in));
    *out = *in + value;
}
#endif

// Kernels that are right if n is 0, and have a fault if it is 1. Each runs as two blocks of 64
// threads, with 128 ints at `out` that nothing has written and 128 cleared ones at `in`.

KERNEL(read_past_end) {
    out[THREAD] = in[THREAD + n];
}

KERNEL(write_before_start) {
    out[(int)THREAD - n] = 1;
}

KERNEL(overrun_static_shared) {
    __shared__ volatile int tile[64];
    tile[threadIdx.x + n] = 1;
}

KERNEL(overrun_dynamic_shared) {
    dynamic[threadIdx.x + n] = 1;
}

KERNEL(overrun_local) {
    int items[4];
    for (int i = 0; i < 4; i++)
        items[(i + in[THREAD]) % 4] = i;
    out[THREAD] = items[3 + n];
}

KERNEL(misaligned_vector) {
    const int4 vector = *(int4 *)(in + 2 * n * (threadIdx.x == 7));
    out[THREAD] = vector.x + vector.y + vector.z + vector.w;
}

KERNEL(uninitialised_global) {
    in[THREAD] = (n ? out : in)[THREAD] + 1;
}

KERNEL(uninitialised_byte) {
    for (int i = 0; i < 4 - n; i++)
        ((volatile char *)(out + THREAD))[i] = 1;
    in[THREAD] = ((volatile int *)out)[THREAD];
}

KERNEL(uninitialised_shared) {
    if (blockIdx.x == 0 || !n)
        dynamic[threadIdx.x] = 1;
    __syncthreads();
    out[THREAD] = dynamic[63 - threadIdx.x];
}

// The second word of each vector is never written, and the load is marked as ignoring it.
KERNEL(widened_load) {
    if (threadIdx.x % 4 != 1 && !(n && threadIdx.x % 4 == 2))
        out[THREAD] = 1;
    __syncthreads();
    int4 v;
    asm volatile(".pragma \"used_bytes_mask 0xff0f\"; ld.global.v4.u32 {%0, %1, %2, %3}, [%4];"
                 : "=r"(v.x), "=r"(v.y), "=r"(v.z), "=r"(v.w)
                 : "l"(out + THREAD / 4 * 4)
                 : "memory");
    in[THREAD] = v.x + v.z + v.w;
}

KERNEL(shared_read_after_write) {
    dynamic[threadIdx.x] = 0;
    __syncthreads();
    dynamic[threadIdx.x] = 1;
    if (!n)
        __syncthreads();
    out[THREAD] = dynamic[threadIdx.x ^ 32];
}

KERNEL(shared_write_after_reads) {
    dynamic[threadIdx.x] = 1;
    __syncthreads();
    out[THREAD] = dynamic[threadIdx.x / 2 * 2];
    if (!n)
        __syncthreads();
    dynamic[threadIdx.x] = 2;
}

KERNEL(shared_two_writers) {
    ((char *)dynamic)[threadIdx.x >> n] = 1;
}

KERNEL(race_in_warp) {
    dynamic[threadIdx.x] = 1;
    if (!n)
        __syncwarp();
    out[THREAD] = dynamic[threadIdx.x ^ 1];
}

KERNEL(race_past_warp_barrier) {
    dynamic[threadIdx.x] = 0;
    __syncthreads();
    dynamic[threadIdx.x] = 1;
    __syncwarp();
    out[THREAD] = dynamic[threadIdx.x ^ (n ? 32 : 1)];
}

KERNEL(global_race_in_block) {
    in[THREAD] = 1;
    if (!n)
        __syncthreads();
    out[THREAD] = in[THREAD ^ 1];
}

KERNEL(blocks_write_one_word) {
    out[n ? threadIdx.x : THREAD] = 1;
}

KERNEL(block_writes_what_another_reads) {
    out[THREAD] = in[threadIdx.x];
    __syncthreads();
    if (blockIdx.x == 0)
        in[threadIdx.x + (n ? 0 : 64)] = 1;
}

KERNEL(plain_read_among_atomics) {
    atomicOr(in, 1);
    __syncthreads();
    out[THREAD] = ((volatile int *)in)[1 - n];
}

KERNEL(write_after_read_only_load) {
    (n ? in : out)[THREAD] = __ldg(in + THREAD) + 1;
}

KERNEL(read_only_load_after_write) {
    (n ? in : out)[THREAD] = 1;
    __syncthreads();
    out[THREAD] += __ldg(in + THREAD);
}

KERNEL(read_before_copy_lands) {
    start_copy(dynamic + threadIdx.x, in + THREAD);
    if (!n)
        finish_copies();
    __syncthreads();
    out[THREAD] = dynamic[threadIdx.x];
    finish_copies();
}

KERNEL(barrier_before_copy_lands) {
    start_copy(dynamic + threadIdx.x, in + THREAD);
    __syncthreads();
    finish_copies();
    if (!n)
        __syncthreads();
    out[THREAD] = dynamic[threadIdx.x ^ 1];
}

KERNEL(copy_over_what_is_read) {
    dynamic[threadIdx.x] = 1;
    __syncthreads();
    out[THREAD] = dynamic[threadIdx.x ^ 1];
    if (!n)
        __syncthreads();
    start_copy(dynamic + threadIdx.x, in + THREAD);
    finish_copies();
}

KERNEL(exit_before_copy_lands) {
    start_copy(dynamic + threadIdx.x, in + THREAD);
    if (!n)
        finish_copies();
}

KERNEL(copy_from_past_end) {
    start_copy(dynamic + threadIdx.x, in + THREAD + 1, THREAD < 127 + n ? 4 : 0);
    finish_copies();
}

KERNEL(lanes_skip_barrier) {
    if (threadIdx.x < 64 - n)
        __syncthreads();
    out[THREAD] = 1;
}

KERNEL(warp_skips_barrier) {
    if (n && threadIdx.x >= 32)
        return;
    __syncthreads();
    out[THREAD] = 1;
}

KERNEL(warps_at_different_barriers) {
    if (n && threadIdx.x >= 32)
        asm volatile("bar.sync 0; // One.");
    else
        asm volatile("bar.sync 0; // Another.");
}

KERNEL(shuffle_from_absent_lane) {
    if (threadIdx.x % 32 < 16)
        out[THREAD] = __shfl_xor_sync(0xffff, in[THREAD], 8 << n);
}

KERNEL(member_misses_shuffle) {
    if (threadIdx.x % 32 < 16)
        out[THREAD] = __shfl_xor_sync(n ? ALL : 0xffff, in[THREAD], 1);
    __syncthreads();
}

KERNEL(traps) {
    if (n)
        __trap();
}

#include "codegen/cuda/schedule/cost.h"

#include <math.h>

enum {
    SCHEDULERS = 4,                          /* Warps that an SM issues for at once. */
    RESIDENT_BLOCKS = 2,                     /* At 128 registers a thread. */
    SM_BYTES_PER_CYCLE = 56,                 /* From L2 to one SM: a guess below its 64. */
    L2_BYTES_PER_CYCLE = 3000,               /* To all SMs together, about 5 TB/s. */
    COSTLY_INSTRUCTIONS = 30,                /* A polynomial with its range reduction. */
    DIVISION_INSTRUCTIONS = 10,              /* A reciprocal and its refinement. */
    LIBRARY_FMAS_PER_CYCLE = 100 * SM_COUNT, /* A guess at cuBLAS, of 128 an SM. */
    TF32_SPEEDUP = 5,                        /* A guess, of the data sheet's 7. */
    BF16_SPEEDUP = 2 * TF32_SPEEDUP,
    RANK_SUM_LATENCY = 15 * CYCLES_PER_US, /* A guess at a small all-reduce. */
    LINK_BYTES_PER_CYCLE = 100,            /* 175 GB/s, likewise. */
};

void cost_add(Cost *total, Cost part, double times) {
    total->waiting += part.waiting * times;
    total->busy += part.busy * times;
    total->bytes += part.bytes * times;
    total->holds_weights |= part.holds_weights;
}

double busy_cycles(double warps, double instructions, double wavefronts, double block_bytes) {
    double issuing = instructions * ceil(warps / SCHEDULERS);
    return fmax(issuing, fmax(warps * wavefronts, block_bytes / SM_BYTES_PER_CYCLE));
}

void load_add(Load *load, Cost block, int64_t blocks, double sms) {
    double alone = block.waiting + block.busy;
    double among_others = block.holds_weights ? alone : fmax(block.busy, alone / RESIDENT_BLOCKS);
    double busiest_sm = ceil((double)blocks / sms) * among_others;
    load->longest = fmax(load->longest, fmax(alone, busiest_sm));
    load->sm_cycles += (double)blocks * among_others;
    load->bytes += (double)blocks * block.bytes;
}

double load_cycles(const Load *load, double sms) {
    double moving = load->bytes / L2_BYTES_PER_CYCLE * SM_COUNT / sms;
    return fmax(load->longest, fmax(load->sm_cycles / sms, moving));
}

double grid_cycles(Cost block, int64_t blocks, double sms) {
    Load load = {0};
    load_add(&load, block, blocks, sms);
    return load_cycles(&load, sms);
}

static double instr_instructions(const Instr *instr) {
    if (instr->kind != INSTR_COMPUTE)
        return instr->access == NO_VALUE ? 0 : 2;
    if (op_is(instr->op, COSTLY))
        return COSTLY_INSTRUCTIONS;
    return instr->op == OP_DIV || instr->op == OP_SQRT ? DIVISION_INSTRUCTIONS : 1;
}

BodyCost body_cost(const Kernel *kernel) {
    BodyCost cost = {.instructions = 2};
    FOR_EACH (instr, kernel->body) {
        cost.instructions += instr_instructions(instr);
        if (instr->access == NO_VALUE || instr->kind == INSTR_INDEX || instr->kind == INSTR_REDUCE)
            continue;
        const Buffer *buffer = kernel->accesses.items[instr->access].buffer;
        bool is_local = is_in_shared_memory(buffer);
        cost.accesses++;
        if (!is_local && buffer->elements > 1)
            cost.bytes += dtype_bytes(buffer->dtype);
        if (instr->kind != INSTR_STORE)
            cost.load_latency = fmax(cost.load_latency, is_local ? SHARED_LATENCY : L2_LATENCY);
    }
    return cost;
}

int body_unroll(const BodyCost *body) {
    if (body->instructions <= 12)
        return 8;
    return body->instructions <= 100 ? 4 : 1;
}

double library_cycles(const CudaGemm *gemm) {
    static const int speedups[] = {
        [CUDA_FLOAT32] = 1, [CUDA_TF32] = TF32_SPEEDUP, [CUDA_BF16] = BF16_SPEEDUP};
    double m = gemm->m, n = gemm->n, k = gemm->k;
    double multiplying = m * n * k / LIBRARY_FMAS_PER_CYCLE / speedups[gemm->precision];
    double moving = sizeof(float) * (m * k + k * n + m * n) / L2_BYTES_PER_CYCLE;
    return LAUNCH_CYCLES + gemm->batch * fmax(multiplying, moving);
}

double rank_sum_cycles(int64_t elements) {
    return RANK_SUM_LATENCY + 2.0 * sizeof(float) * (double)elements / LINK_BYTES_PER_CYCLE;
}

/* Instructions in which a warp's lanes exchange values. */
#include "tests/device/machine/warp.h"

#include "tests/device/ptx/numerics.h"

static int shuffle_source(Shuffle mode, int lane, int distance, int segment) {
    switch (mode) {
    case SHUFFLE_UP: return lane - distance;
    case SHUFFLE_DOWN: return lane + distance;
    case SHUFFLE_BUTTERFLY: return lane ^ distance;
    case SHUFFLE_INDEX: break;
    }
    return (lane & segment) | (distance & ~segment);
}

bool warp_shuffle(Warp *warp, const Instruction *instruction, LaneMask lanes) {
    const uint32_t *members = row_at(&warp->banks, instruction->inputs[0]);
    const uint32_t *values = row_at(&warp->banks, instruction->inputs[1]);
    const int32_t *distances = row_at(&warp->banks, instruction->inputs[2]);
    const int32_t *clamps = row_at(&warp->banks, instruction->inputs[3]);
    const Shuffle mode = instruction->variant;
    uint32_t received[LANES], in_range[LANES], is_undefined[LANES];
    for (int lane = 0; lane < LANES; lane++) {
        int segment = clamps[lane] >> 8 & 31,
            bound = (lane & segment) | (clamps[lane] & 31 & ~segment);
        int source = shuffle_source(mode, lane, distances[lane] & 31, segment);
        in_range[lane] = mode == SHUFFLE_UP ? source >= bound : source <= bound;
        source = in_range[lane] ? source : lane;
        received[lane] = values[source];
        is_undefined[lane] = ~(lanes & members[lane]) >> source;
    }
    LaneMask undefined = lanes & true_lanes(is_undefined);
    if (undefined) {
        machine_fail(warp->block->machine, CUDA_ERROR_LAUNCH_FAILED,
                     "shuffle from a lane that takes no part");
        return blame(warp, first_lane(undefined));
    }
    write_lanes(row_at(&warp->banks, instruction->outputs[0]), received, lanes);
    write_lanes(row_at(&warp->banks, instruction->outputs[1]), in_range, lanes);
    return true;
}

void warp_vote(Warp *warp, const Instruction *instruction, LaneMask lanes) {
    const uint32_t *members = row_at(&warp->banks, instruction->inputs[0]);
    LaneMask ayes = true_lanes(row_at(&warp->banks, instruction->inputs[1]));
    uint32_t *results = row_at(&warp->banks, instruction->outputs[0]);
    FOR_LANES (lane, lanes) {
        LaneMask voters = members[lane] & lanes, ballot = ayes & voters;
        switch ((Vote)instruction->variant) {
        case VOTE_ALL: results[lane] = ballot == voters; break;
        case VOTE_ANY: results[lane] = ballot != 0; break;
        case VOTE_BALLOT: results[lane] = ballot; break;
        }
    }
}

static float register_element(Mma type, uint32_t bits, int index) {
    return type == MMA_BF16 ? float_of_bf16(bits >> 16 * index) : truncate_to_tf32(float_of(bits));
}

/* mma.m16n8k8 in TF32, with the fragments of the PTX ISA. For a lane in `group` = lane / 4 at
 * `place` = lane % 4, register i holds A[group + 8 * (i % 2)][place + 4 * (i / 2)],
 * B[place + 4 * i][group], and C[group + 8 * (i / 2)][2 * place + i % 2]. In bfloat16's m16n8k16,
 * the register that would hold k holds 2k in its low half and 2k + 1 in its high one. */
void warp_multiply(Warp *warp, const Instruction *instruction) {
    const Mma type = instruction->variant;
    const int packed = type == MMA_BF16 ? 2 : 1;
    float a[16][16], b[16][8], c[16][8];
    for (int i = 0; i < 4; i++) {
        const uint32_t *from_a = row_at(&warp->banks, instruction->inputs[i]);
        const uint32_t *from_b = row_at(&warp->banks, instruction->inputs[4 + i % 2]);
        const float *from_c = row_at(&warp->banks, instruction->inputs[6 + i]);
        for (int lane = 0; lane < LANES; lane++) {
            int group = lane / 4, place = lane % 4;
            for (int j = 0; j < packed; j++) {
                a[group + 8 * (i % 2)][packed * (place + 4 * (i / 2)) + j] =
                    register_element(type, from_a[lane], j);
                b[packed * (place + 4 * (i % 2)) + j][group] =
                    register_element(type, from_b[lane], j);
            }
            c[group + 8 * (i / 2)][2 * place + i % 2] = from_c[lane];
        }
    }
    for (int row = 0; row < 16; row++)
        for (int k = 0; k < 8 * packed; k++)
#pragma omp simd
            for (int column = 0; column < 8; column++)
                c[row][column] += a[row][k] * b[k][column];
    for (int i = 0; i < 4; i++) {
        float *results = row_at(&warp->banks, instruction->outputs[i]);
        for (int lane = 0; lane < LANES; lane++)
            results[lane] = c[lane / 4 + 8 * (i / 2)][2 * (lane % 4) + i % 2];
    }
    warp->block->launch->counters->mma++;
}

/* A warp's loads, stores and atomics. */
#include "tests/device/machine/warp.h"

#include "base/numbers.h"

#include <inttypes.h>
#include <stdalign.h>
#include <string.h>

#define INLINE static inline __attribute__((always_inline))

/* The part of an instruction's access that falls in one region. */
typedef struct {
    Warp *warp;
    const Instruction *instruction;
    Region *region;
    LaneMask lanes;
    unsigned bytes;
    uint32_t used_bytes; /* A bit for each. The others are not checked. */
    alignas(ROW_BYTES) uint64_t offsets[LANES];
} Request;

static void find_addresses(const Warp *warp, const Instruction *instruction,
                           uint64_t *restrict addresses) {
    const uint64_t *wide = row_at(&warp->banks, instruction->inputs[0]);
    const uint32_t *narrow = row_at(&warp->banks, instruction->inputs[0]);
    uint64_t offset = (uint64_t)instruction->offset, window = space_window(instruction->variant);
    uint64_t kept = window ? UINT32_MAX : UINT64_MAX;
    if (instruction->has_wide_address) {
        for (int lane = 0; lane < LANES; lane++)
            addresses[lane] = window + ((wide[lane] + offset) & kept);
    } else {
        for (int lane = 0; lane < LANES; lane++)
            addresses[lane] = window + (uint32_t)(narrow[lane] + offset);
    }
}

static Region *find_region(Block *block, uint64_t address) {
    Machine *m = block->machine;
    uint64_t window = address & ~(uint64_t)UINT32_MAX;
    if (window == space_window(SPACE_SHARED))
        return (uint32_t)address < DYNAMIC_SHARED_START / 2 ? &m->static_shared
                                                            : &m->dynamic_shared;
    if (window == space_window(SPACE_LOCAL))
        return &m->local;
    return window == space_window(SPACE_PARAM) ? &block->parameters : memory_find(m, address);
}

static bool may_use(const Machine *m, const Instruction *instruction, const Region *region) {
    if (instruction->variant != SPACE_GENERIC && instruction->variant != region->space)
        return false;
    if (region->space == SPACE_PARAM)
        return instruction->action == DO_LOAD;
    return region->space != SPACE_GLOBAL || region->is_pinned || region->device == m->device;
}

/* Fills in the request for the first of `lanes`, and for the others that use the same region. */
static bool locate(Request *request, const uint64_t *restrict addresses, LaneMask lanes) {
    Warp *warp = request->warp;
    Machine *m = warp->block->machine;
    unsigned lead = first_lane(lanes);
    uint64_t address = addresses[lead], bytes = request->bytes;
    uint64_t reach = 32 - (uint64_t)__builtin_clz(request->used_bytes);
    Region *region = request->region = find_region(warp->block, address);
    if (!memory_holds(region, address, reach) || !may_use(m, request->instruction, region)) {
        memory_fail_outside(m, region, address, reach);
        return blame(warp, lead);
    }
    if (address & (bytes - 1)) {
        machine_fail(m, CUDA_ERROR_MISALIGNED_ADDRESS,
                     "misaligned access of %" PRIu64 " bytes at offset %" PRIu64, bytes,
                     address - region->address);
        return blame(warp, lead);
    }
    uint64_t start = region->address, last = region->size - reach, fitting = 0;
#pragma omp simd reduction(| : fitting)
    for (uint64_t lane = 0; lane < LANES; lane++) {
        uint64_t offset = request->offsets[lane] = addresses[lane] - start;
        fitting |= (uint64_t)((offset <= last) & ((offset & (bytes - 1)) == 0)) << lane;
    }
    request->lanes = lanes & (LaneMask)fitting;
    if (region->space == SPACE_LOCAL) {
        uint64_t frame = (uint64_t)round_up((int64_t)region->size, FRAME_ALIGNMENT);
        for (unsigned lane = 0; lane < LANES; lane++)
            request->offsets[lane] += (warp->first_thread + lane) * frame;
    }
    return true;
}

static AccessKind kind_of(const Instruction *instruction) {
    if (instruction->action == DO_LOAD)
        return instruction->is_read_only ? ACCESS_READ_ONLY : ACCESS_READ;
    return instruction->action == DO_STORE ? ACCESS_WRITE : ACCESS_ATOMIC;
}

static bool check_in_full(const Request *request, unsigned lane) {
    Warp *warp = request->warp;
    Access access = {kind_of(request->instruction), warp->barrier + warp->first_thread + lane,
                     warp->barrier};
    for (uint32_t rest = request->used_bytes; rest;) {
        int start = __builtin_ctz(rest), length = __builtin_ctz(~(rest >> start));
        if (!shadow_access(warp->block->machine, request->region,
                           request->offsets[lane] + (uint64_t)start, (uint64_t)length, access))
            return blame(warp, lane);
        rest &= UINT32_MAX << (start + length);
    }
    return true;
}

/* Four words, or their stamps. */
typedef uint32_t Quad __attribute__((vector_size(16)));
typedef int32_t Truths __attribute__((vector_size(16)));

/* With fewer than four words, the rest repeat them. */
INLINE Quad load_quad(const void *source, int words) {
    const uint32_t *word = source;
    if (words < 4)
        return (Quad){word[0], word[words - 1], word[0], word[words - 1]};
    Quad all;
    memcpy(&all, source, sizeof all);
    return all;
}

INLINE bool is_zero(Quad quad, int words) {
    uint64_t halves[2];
    memcpy(halves, &quad, sizeof halves);
    return (words == 1 ? quad[0] : words == 2 ? halves[0] : halves[0] | halves[1]) == 0;
}

/* The quick check passes an access only if all that it follows is from an ordered task, from before
 * the block's last barrier, or from the same thread. It skips a read that would leave the reader's
 * stamp as it is: the reads that made that stamp were checked, and no write can have followed. */
INLINE bool check_quickly(const Request *request, AccessKind kind, int words) {
    const Timeline *timeline = &request->warp->block->machine->timeline;
    char *all_writers = (char *)request->region->shadow.writers;
    char *all_readers = (char *)request->region->shadow.readers;
    const bool is_global = request->region->space == SPACE_GLOBAL;
    const Stamp block = timeline->block, block_age = timeline->barrier - block;
    const Stamp task = is_global ? timeline->task : block;
    const Stamp ordered = is_global ? timeline->ordered_before : block;
    const Stamp readable =
        kind == ACCESS_READ_ONLY ? (Stamp)min_i64(ordered, timeline->settled_before) : ordered;
    const Stamp initialised = is_global ? readable - STAMP_ANCIENT : 0;
    const Stamp first = timeline->barrier + request->warp->first_thread;
    const Stamp settled = kind == ACCESS_READ ? timeline->barrier | STAMP_MANY : task;
    FOR_LANES (lane, request->lanes) {
        char *writers = all_writers + request->offsets[lane];
        char *readers = all_readers + request->offsets[lane];
        Quad reader = load_quad(readers, words);
        if (kind != ACCESS_WRITE && is_zero((reader ^ settled) & ~(Stamp)STAMP_THREAD, words))
            continue;
        Stamp own = first + lane;
        Quad writer = load_quad(writers, words);
        Truths passes =
            kind == ACCESS_WRITE ? writer < ordered : writer - STAMP_ANCIENT < initialised;
        Truths is_reader_past = (reader - block < block_age) | (reader == own);
        if (kind != ACCESS_READ_ONLY)
            passes |= (writer - block < block_age) | (writer == own);
        if (kind == ACCESS_WRITE)
            passes &= is_reader_past | (reader < ordered);
        if (!is_zero((Quad)~passes, words)) {
            if (!check_in_full(request, lane))
                return false;
            continue;
        }
        Quad stamps = (Quad){0} + (kind == ACCESS_READ_ONLY ? task : own);
        if (kind == ACCESS_READ) {
            Quad replaces = (Quad)(is_reader_past | (reader < task));
            stamps = (stamps & replaces) | ((reader | STAMP_MANY) & ~replaces);
        }
        memcpy(kind == ACCESS_WRITE ? writers : readers, &stamps, sizeof(Stamp) * (size_t)words);
    }
    return true;
}

INLINE bool check_words(const Request *request, AccessKind kind) {
    switch (request->bytes) {
    case 4: return check_quickly(request, kind, 1);
    case 8: return check_quickly(request, kind, 2);
    default: return check_quickly(request, kind, 4);
    }
}

static bool check(const Request *request) {
    const Timeline *timeline = &request->warp->block->machine->timeline;
    if (request->region->space == SPACE_PARAM)
        return true;
    if (request->region->space == SPACE_GLOBAL && !request->instruction->is_read_only &&
        !warp_has_awaited(request->warp, request->lanes, "global access"))
        return false;
    bool has_warp_barriers = timeline_now(timeline) != timeline->barrier;
    if (request->bytes >= 4 && !request->instruction->unused_bytes && !has_warp_barriers) {
        switch (kind_of(request->instruction)) {
        case ACCESS_READ: return check_words(request, ACCESS_READ);
        case ACCESS_READ_ONLY: return check_words(request, ACCESS_READ_ONLY);
        case ACCESS_WRITE: return check_words(request, ACCESS_WRITE);
        case ACCESS_ATOMIC: break;
        }
    }
    FOR_LANES (lane, request->lanes)
        if (!check_in_full(request, lane))
            return false;
    return true;
}

INLINE void move_elements(const Request *request, size_t bytes, int count) {
    const Instruction *instruction = request->instruction;
    const bool is_load = instruction->action == DO_LOAD;
    const size_t cell = bytes == 8 ? 8 : 4;
    char *rows[MAX_OUTPUTS], *data = request->region->data;
    for (int i = 0; i < count; i++)
        rows[i] = row_at(&request->warp->banks,
                         is_load ? instruction->outputs[i] : instruction->inputs[1 + i]);
    FOR_LANES (lane, request->lanes) {
        char *element = data + request->offsets[lane];
        for (int i = 0; i < count; i++, element += bytes) {
            if (!is_load) {
                memcpy(element, rows[i] + lane * cell, bytes);
                continue;
            }
            uint64_t value = 0;
            memcpy(&value, element, bytes);
            if (bytes < 4 && instruction->is_signed && value >> (8 * bytes - 1))
                value |= UINT64_MAX << 8 * bytes;
            memcpy(rows[i] + lane * cell, &value, cell);
        }
    }
}

INLINE Quad zip(Quad a, Quad b, int first) {
    return (Quad){a[first], b[first], a[first + 1], b[first + 1]};
}

/* Transposes the vectors of four lanes at a time. */
static void load_all_quads(const Request *request) {
    const char *data = request->region->data;
    Quad *rows[4];
    for (int i = 0; i < 4; i++)
        rows[i] = row_at(&request->warp->banks, request->instruction->outputs[i]);
    for (int group = 0; group < LANES / 4; group++) {
        Quad lanes[4];
        for (int i = 0; i < 4; i++)
            lanes[i] = load_quad(data + request->offsets[4 * group + i], 4);
        Quad xy_even = zip(lanes[0], lanes[2], 0), xy_odd = zip(lanes[1], lanes[3], 0);
        Quad zw_even = zip(lanes[0], lanes[2], 2), zw_odd = zip(lanes[1], lanes[3], 2);
        rows[0][group] = zip(xy_even, xy_odd, 0);
        rows[1][group] = zip(xy_even, xy_odd, 2);
        rows[2][group] = zip(zw_even, zw_odd, 0);
        rows[3][group] = zip(zw_even, zw_odd, 2);
    }
}

static void load_all_words(const Request *request) {
    const char *data = request->region->data;
    uint32_t *row = row_at(&request->warp->banks, request->instruction->outputs[0]);
#pragma omp simd
    for (int lane = 0; lane < LANES; lane++)
        row[lane] = *(const uint32_t *)(data + request->offsets[lane]);
}

static void move(const Request *request) {
    int bytes = request->instruction->element_bytes, count = request->instruction->element_count;
    bool is_whole_load = request->instruction->action == DO_LOAD && request->lanes == ALL_LANES;
    if (is_whole_load && bytes == 4 && count == 4)
        load_all_quads(request);
    else if (is_whole_load && bytes == 4 && count == 1)
        load_all_words(request);
    else if (bytes == 4 && count == 4)
        move_elements(request, 4, 4);
    else if (bytes == 4 && count == 1)
        move_elements(request, 4, 1);
    else if (bytes == 8 && count == 1)
        move_elements(request, 8, 1);
    else
        move_elements(request, (size_t)bytes, count);
}

/* Lanes take turns, each through lane 0 of a scratch row. */
static void combine_atomically(const Request *request) {
    const Instruction *instruction = request->instruction;
    const Banks *banks = &request->warp->banks;
    size_t bytes = request->bytes;
    alignas(ROW_BYTES) uint64_t operands[2][LANES] = {0}, result[LANES];
    const Banks scratch = {{(char *)operands}};
    FOR_LANES (lane, request->lanes) {
        char *element = request->region->data + request->offsets[lane];
        memcpy(operands[0], element, bytes);
        memcpy(operands[1], (char *)row_at(banks, instruction->inputs[1]) + lane * bytes, bytes);
        instruction->compute(result, &scratch, (Ref[4]){0, sizeof operands[0]});
        memcpy(element, result, bytes);
        memcpy((char *)row_at(banks, instruction->outputs[0]) + lane * bytes, operands[0], bytes);
    }
}

bool warp_access(Warp *warp, const Instruction *instruction, LaneMask lanes) {
    alignas(ROW_BYTES) uint64_t addresses[LANES];
    find_addresses(warp, instruction, addresses);
    Request request;
    request.warp = warp;
    request.instruction = instruction;
    request.bytes = instruction->element_bytes * instruction->element_count;
    request.used_bytes = ((1U << request.bytes) - 1) & ~instruction->unused_bytes;
    for (; lanes; lanes &= ~request.lanes) {
        if (!locate(&request, addresses, lanes) || !check(&request))
            return false;
        if (instruction->action == DO_ATOMIC)
            combine_atomically(&request);
        else
            move(&request);
        if (instruction->is_async)
            warp_start_copies(warp, request.region, request.offsets, request.bytes, request.lanes);
        if (warp->block->machine->counts_traffic)
            count_traffic(warp->block->launch->counters, instruction, request.region->space,
                          request.offsets, request.lanes);
    }
    return true;
}

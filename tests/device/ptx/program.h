/* A PTX module, decoded into instructions that each act on a whole warp. */
#ifndef POLC_TESTS_DEVICE_PTX_PROGRAM_H
#define POLC_TESTS_DEVICE_PTX_PROGRAM_H

#include "base/vec.h"

enum { LANES = 32, ROW_BYTES = 4 * LANES, MAX_OUTPUTS = 4, MAX_INPUTS = 10 };

/* A row holds one register of every lane, in cells of 4 bytes, or 8 for the 64-bit types. A Ref is
 * a row's byte offset in the warp's registers or, with CONSTANT_BANK set, in the kernel's
 * constants. Until registers are allocated it is twice the number of a virtual register. */
typedef uint32_t Ref;
enum { NO_REF = 0, CONSTANT_BANK = 1 };

typedef struct {
    char *start[2];
} Banks;

static inline void *row_at(const Banks *banks, Ref ref) {
    return banks->start[ref & CONSTANT_BANK] + (ref & ~(Ref)CONSTANT_BANK);
}

/* Computes all lanes of a row, active or not, and never traps. */
typedef void Compute(void *result, const Banks *banks, const Ref *inputs);

typedef enum {
    DO_COMPUTE,
    DO_SPECIAL, /* Reads a special register. */
    DO_LOAD,    /* The first input of a memory access is its address. */
    DO_STORE,
    DO_ATOMIC, /* Its `compute` combines the old value with the second input. */
    DO_FINISH_COPIES,
    DO_AWAIT_PREDECESSOR,
    DO_LAUNCH_DEPENDENTS,
    DO_BRANCH,
    DO_EXIT,
    DO_TRAP,
    DO_BARRIER,
    DO_WARP_BARRIER, /* The first input of this and the next two is the mask of members. */
    DO_SHUFFLE,
    DO_VOTE,
    DO_MMA,
} Action;

typedef enum { SPACE_GENERIC, SPACE_GLOBAL, SPACE_SHARED, SPACE_LOCAL, SPACE_PARAM } Space;
typedef enum { SHUFFLE_UP, SHUFFLE_DOWN, SHUFFLE_BUTTERFLY, SHUFFLE_INDEX } Shuffle;
typedef enum { VOTE_ALL, VOTE_ANY, VOTE_BALLOT } Vote;
typedef enum { MMA_TF32, MMA_BF16 } Mma;
/* Each of these takes three values in a row, for x, y and z. */
typedef enum { TID = 0, NTID = 3, CTAID = 6, NCTAID = 9, LANEID = 12 } Special;

/* Where the other spaces appear among generic addresses. */
static inline uint64_t space_window(Space space) {
    return space <= SPACE_GLOBAL ? 0 : UINT64_C(1) << 61 | (uint64_t)space << 32;
}

/* Dynamic shared memory lies apart from static, so that overrunning either is seen. */
enum { STATIC_SHARED_START = 1 << 10, DYNAMIC_SHARED_START = 1 << 17 };
enum { PLAIN_SHARED_LIMIT = 48 << 10 }; /* What a block may use without asking for more. */

typedef struct {
    uint8_t action;  /* An Action. */
    uint8_t variant; /* A Space, Shuffle, Vote, Mma or Special. */
    uint8_t element_bytes, element_count;
    bool is_guard_negated, has_wide_address, is_signed, is_read_only;
    bool is_async; /* A store that lands only at DO_FINISH_COPIES. */
    Compute *compute;
    Ref guard, outputs[MAX_OUTPUTS], inputs[MAX_INPUTS];
    int32_t line;
    uint32_t unused_bytes; /* Bit i is set if a load was widened over byte i, which it ignores. */
    int64_t offset;        /* Added to an address; or the index of a branch's target. */
} Instruction;

typedef struct {
    int offset, bytes;
} Parameter;

typedef struct {
    const char *name;
    VEC(Instruction) code;
    VEC(Parameter) parameters;
    char *constants;
    int parameter_bytes, register_bytes, local_bytes, shared_bytes;
    int max_threads; /* 0 if it declares no bound. */
} PtxKernel;

typedef struct {
    int version, target; /* Both as 10 * major + minor. */
    VEC(PtxKernel *) kernels;
    VEC(uint8_t) globals; /* The initial contents of its variables. */
} PtxModule;

/* Its variables will lie at `globals_address`. Fails through `c` on whatever it does not know. */
PtxModule *ptx_parse(Compiler *c, const char *text, uint64_t globals_address);

#endif

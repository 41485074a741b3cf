/* A plan as launches: what the schedule decides, and the printers read. */
#ifndef POLC_CODEGEN_CUDA_SCHEDULE_LAUNCH_H
#define POLC_CODEGEN_CUDA_SCHEDULE_LAUNCH_H

#include "codegen/cuda/schedule/intervals.h"
#include "codegen/cuda/schedule/machine.h"

/* A task's share of a launch. */
typedef struct {
    const Task *task;
    bool is_alone; /* Its one kernel has the blocks to itself; otherwise each takes a tile. */
    Tiling tiling; /* If it is alone. */
    bool needs_prologue;
    int64_t blocks;
    Cost cost;
} Part;

/* A branch around a launch. The kernel reads the condition, and leaves if it is not `wanted`. */
typedef struct Guard {
    const Access *condition;
    bool wanted;
    const struct Guard *outer;
} Guard;

typedef struct {
    CudaLaunch code;
    const Task *prologue; /* Or NULL. The parts that need it come first. */
    VEC(Part) parts;
    VEC(const Kernel *) kernels;
    const Guard *guard;
    unsigned loop_depths;     /* Bit d is set if a loop of stages at depth d encloses it. */
    unsigned replayed_depths; /* Likewise, if that loop replays its graphs. */
    int resident_blocks;      /* How many must fit the registers of one SM. */
    Uses unsettled; /* If it starts early, what the launch before it may still be writing. */
    int64_t repeats;
    double miss_rate; /* Of L2, in the innermost loop around it or else in the call. */
    double cycles;
} Launch;

typedef struct {
    const EntryPlan *plan;
    const CudaMachine *machine;
    CudaEntry code; /* All but its launches. */
    VEC(Launch) launches;
    bool overlaps;        /* Its kernels take part in programmatic dependent launch. */
    int64_t launch_count; /* In one call. */
    double cycles;
} LaunchList;

struct CudaProgram {
    Archs archs;
    VEC(LaunchList) entries; /* The program's, and then `init`. */
};

/* `name` starts the names of its kernels. */
LaunchList launch_list(Compiler *c, const EntryPlan *plan, const char *name,
                       const CudaMachine *machine);
/* Lets launches start early, if the schedule wants that. The cost model counts no gain. */
void overlap_launches(Compiler *c, LaunchList *list);

typedef struct {
    CudaMemory memory;
    int64_t offset;
    int64_t member_bytes; /* From one member's to the next's. 0 without a population. */
} Address;

/* All of an entry's code but its launches. */
CudaEntry lay_out_ports(Compiler *c, const EntryPlan *plan, int members);
/* Of a buffer that is not in shared memory. */
Address buffer_address(const LaunchList *list, const Buffer *buffer);
/* Of the entry's call words, or of its fault words. */
Address words_address(const LaunchList *list);
Address faults_address(const LaunchList *list);
/* A block's shared memory holds the prologue's buffers, the task's, and then a workspace. Without
 * a task, this is where the task's would start. */
int64_t workspace_offset(const Launch *launch, const Task *task);

/* Whether cuBLAS can take the operands of this matmul. */
bool library_accepts(const Kernel *matmul);
/* Whether it can then stride over a population too, for which it must have no batch of its own. */
bool library_takes_members(const Kernel *matmul);
/* The calls that a PLACE_LIBRARY kernel takes, and one of them. */
int64_t library_call_count(const Kernel *matmul);
CudaGemm library_call(const LaunchList *list, const Kernel *matmul, int64_t index);

#endif

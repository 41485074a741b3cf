/* How an entry runs on one target: stages of tasks of kernels, over buffers at fixed offsets.
 * It fixes what runs between which barriers, and where each buffer lies. A back end decides only
 * how a worker goes through its tile. */
#ifndef POLC_IR_PLAN_PLAN_H
#define POLC_IR_PLAN_PLAN_H

#include "ir/plan/constants.h"
#include "ir/plan/schedule.h"

enum {
    MAX_AXES = MAX_RANK + 2, /* A matmul adds its contraction, and a split sum its pieces. */
    BUFFER_ALIGNMENT = 256,  /* Of every space, and of each state. */
};

/* Inputs and outputs are row-major, laid out for the limit of each bound, and never overlap. */
typedef enum {
    SPACE_INPUT,    /* The entry's input `index`. */
    SPACE_OUTPUT,   /* The entry's output `index`. */
    SPACE_STATE,    /* All state, row-major, at state_offsets(). */
    SPACE_CONSTANT, /* The program's Constants. */
    SPACE_CALL,     /* The CallWords. */
    SPACE_SCRATCH,  /* Holds nothing between calls. */
    SPACE_CACHE,    /* Written by the entry's `prepare` stages, and kept between calls. */
    SPACE_LOCAL,    /* Private to one tile: a thread's own memory, or a block's shared memory. */
    SPACE_PROLOGUE, /* Private to a worker too, and filled by its stage's prologue. */
} Space;

typedef struct Buffer {
    int id; /* Unique in its entry, and its position among the entry's buffers. */
    Space space;
    int index;
    Dtype dtype;
    int64_t elements;
    int64_t offset;  /* In bytes, within the space. 0 for inputs and outputs. */
    bool is_mutable; /* Some element is written more than once. */
} Buffer;

/* The element offset + sum(strides[a] * index of axis a) + sum(loop_strides[d] * step of the
 * enclosing loop at depth d) + member_stride * the tile's member. In a local buffer, the row axis
 * counts from the tile's first row. */
typedef struct {
    Buffer *buffer; /* NULL for INSTR_INDEX. */
    int64_t offset;
    int64_t strides[MAX_AXES];
    int64_t loop_strides[MAX_LOOP_DEPTH];
    int64_t member_stride;
    /* For an instruction with an `at`: adds indirect_stride * that value, which must lie within
     * indirect_extent. If it does not, FAULT_INDEX is raised, and the load gives 0 or the store
     * does nothing. */
    int64_t indirect_stride;
    Dim indirect_extent;
} Access;

typedef enum {
    INSTR_CONST,      /* `value`. */
    INSTR_INDEX,      /* i64: the element number that `access` gives. */
    INSTR_LOAD,       /* From `access`. */
    INSTR_PRODUCT,    /* The finished element of a matmul. */
    INSTR_COMPUTE,    /* The element-wise `op` of `args`. */
    INSTR_STORE,      /* args[0], to `access`. */
    INSTR_ACCUMULATE, /* Combines args[0] with what `access` holds, by `op`. */
    INSTR_REDUCE,     /* Combines args[0] over the reduced axes with `op`; stores it to `access`. */
    INSTR_RUNNING,    /* args[0], combined with `op` over the one ordered axis so far. */
    INSTR_REQUIRE,    /* Raises the Fault `value.i` unless args[0] is true. */
} InstrKind;

enum { NO_VALUE = -1 };

typedef struct {
    InstrKind kind;
    Dtype dtype; /* Of the value made or stored. */
    Op op;
    int args[3]; /* Positions of earlier instructions, or NO_VALUE. */
    int at;      /* The position of an indirect access's index, or NO_VALUE. */
    int access;  /* Position in the kernel's accesses, or NO_VALUE. Each has one user. */
    Scalar value;
    int site;         /* Of the fault that it can raise. See ir/faults.h. */
    bool is_in_range; /* Its index is known to be good, so nothing checks it. */
} Instr;

typedef enum {
    AXIS_PARALLEL,
    AXIS_REDUCED, /* Combined by a tree that depends on shapes alone. */
    AXIS_ORDERED, /* Stores may collide along these axes, so they run in order, outermost first. */
} AxisRole;

typedef struct {
    Dim extent; /* Of a bounded one, only the part that this call uses is visited. */
    AxisRole role;
} Axis;

typedef enum {
    /* Runs `body` at each point of the axes. It has reduced axes or ordered ones, never both, and
     * with reduced axes it may still store at every point. */
    KERNEL_MAP,
    /* The axes end in m, n and the reduced k, after any batch axes. Accesses 0 and 1 are the left
     * and the right operand. `body` runs once for each element of the product. */
    KERNEL_MATMUL,
    /* Copies a right operand (access 0) into panels (access 1). The axes end in n and k. */
    KERNEL_PACK,
    /* The `op`, an argsort, a select or a shuffle, of access 0 into access 1. A select's ranks are
     * access 2. The axes end in two ordered ones: that of the positions, then that of the keys. */
    KERNEL_SORT,
} KernelKind;

typedef enum {
    PLACE_IN_ROWS, /* Shares row tiles with its neighbours. */
    PLACE_ALONE,   /* Is the only kernel of its task, so it can be divided along any axis. */
    PLACE_LIBRARY, /* Likewise, and its body only stores the product, row-major. */
} Placement;

typedef struct Kernel {
    int id; /* Unique in its entry. */
    KernelKind kind;
    Axis axes[MAX_AXES];
    int axis_count;
    int row_axis; /* The parallel axis that tiles divide. NO_VALUE only in a task of one row. */
    VEC(Access) accesses;
    VEC(Instr) body;
    Placement placement;
    Op op;             /* Of a sort. */
    bool reverse;      /* A sort puts the greatest first. An INSTR_RUNNING starts from the last. */
    bool is_rectified; /* A ReLU, or its gradient, makes about half of a left operand zeros. */
    /* If positive, access 1 is packed: its strides along n and k only give the footprint, and
     * element (k, n) is at (n / panel * the stride along n + k) * panel + n % panel. If that stride
     * exceeds k's size, a spare row follows: NaN where the column is not all finite, or else 0. */
    int panel;
    int64_t loop_counts[MAX_LOOP_DEPTH]; /* Of the loops around it, by depth; then 0. */
    VEC(const Span *) spans;             /* The source lines behind it, each once. */
    VEC(Purpose) work;                   /* What those are for, each once. */
} Kernel;

/* The last axes of a matmul. Those before m are its batch axes. A pack has n and k,
 * and so has a sort, which gives n positions among k keys. */
static inline int m_axis(const Kernel *kernel) {
    return kernel->axis_count - 3;
}

static inline int n_axis(const Kernel *kernel) {
    return kernel->axis_count - 2;
}

static inline int k_axis(const Kernel *kernel) {
    return kernel->axis_count - 1;
}

static inline int64_t m_size(const Kernel *kernel) {
    return kernel->axes[m_axis(kernel)].extent.size;
}

static inline int64_t n_size(const Kernel *kernel) {
    return kernel->axes[n_axis(kernel)].extent.size;
}

static inline int64_t k_size(const Kernel *kernel) {
    return kernel->axes[k_axis(kernel)].extent.size;
}

/* Whether it has no body, and only makes access 1 from its other accesses. */
static inline bool kernel_is_bare(const Kernel *kernel) {
    return kernel->kind == KERNEL_PACK || kernel->kind == KERNEL_SORT;
}

/* How many of its first accesses belong to no instruction. */
static inline int kernel_operand_count(const Kernel *kernel) {
    return kernel_is_bare(kernel) ? kernel->accesses.count : kernel->kind == KERNEL_MATMUL ? 2 : 0;
}

/* Control flow is alike within a tile and between stages. */
typedef struct {
    int64_t count; /* A loop's steps run from 0 up, or from count - 1 down if `reverse`. */
    bool reverse;
    int depth; /* The index of this loop in loop_strides. */
    /* If positive, the loop is of stages, and the call pauses after every so many steps: the state
     * is then whole, so the call can report its progress or stop. */
    int64_t pause_every;
    int64_t counted_steps; /* What each pause adds to that progress. */
    Access condition;      /* A branch's bool. Nothing within the branch writes it. */
} Control;

typedef struct Step Step;
typedef VEC(Step *) Steps;

typedef enum { STEP_KERNEL, STEP_LOOP, STEP_IF, STEP_RANK_SUM } StepKind;

struct Step {
    StepKind kind;
    Kernel *kernel;
    Control control;
    Steps bodies[2]; /* A loop's body, or a branch's two arms. */
    Buffer *summed;  /* STEP_RANK_SUM, which never ends up in a task. */
    int id;          /* Unique among the entry's steps that are not kernels, until it is staged. */
};

/* `rows` rows of each of `members`, cut into tiles that are independent of each other. A tile has
 * rows of one member, and runs the steps in order. Tiles are numbered member by member.
 * A kernel whose row axis has the size f * rows visits f indices of it for each row of the tile. */
typedef struct {
    Steps steps;
    int64_t members;
    int64_t rows, tile_rows; /* A member's last tile may be shorter. */
    int64_t local_bytes;
    int64_t workspace_offset; /* From here on, local memory is the back end's own. */
} Task;

typedef struct Stage Stage;
typedef VEC(Stage *) Stages;

typedef enum {
    STAGE_TASKS, /* Independent tasks. A barrier, or the end of a launch, follows. */
    STAGE_LOOP,
    STAGE_IF,
    STAGE_RANK_SUM, /* Sums all of `summed`, in place, over the ranks. */
} StageKind;

struct Stage {
    StageKind kind;
    VEC(Task *) tasks;
    /* If not NULL, a task of one row, which each worker runs before a tile that reads its results.
     * It writes only SPACE_PROLOGUE, whose size is its local_bytes. */
    Task *prologue;
    Control control;
    Stages bodies[2];
    Buffer *summed;
};

/* Until it is staged, each of its two lists is one task of one row: a plan, if a slow one. */
typedef struct {
    const Entry *entry;
    Schedule schedule; /* That it was made with. */
    Stages prepare; /* Fills the cache from state. Due when state has changed since it last ran. */
    Stages stages;
    VEC(Buffer *) buffers;
    int kernel_count;
    bool is_placed; /* Whether scratch and cache have their offsets yet. */
    int64_t scratch_bytes, cache_bytes;
    int64_t local_bytes;   /* The most that any task needs. */
    bool writes_state;     /* Other than call counts and logs, which no cache depends on. */
    int64_t counted_steps; /* By all the pauses of a call. */
} EntryPlan;

typedef struct {
    const Program *program;
    const Constants *constants;
    EntryPlan *entries; /* One for each of the program's. */
    EntryPlan init;
} Plan;

/* The byte offset of each state, and after them the size of the space. All targets share it. */
const int64_t *state_offsets(Compiler *c, const Program *program);

static inline int64_t tiles_per_member(const Task *task) {
    return (task->rows + task->tile_rows - 1) / task->tile_rows;
}

static inline int64_t task_tiles(const Task *task) {
    return task->members * tiles_per_member(task);
}

static inline bool instr_can_fault(const Instr *instr) {
    return instr->kind == INSTR_REQUIRE || (instr->at != NO_VALUE && !instr->is_in_range);
}

static inline bool instr_writes(const Instr *instr) {
    return instr->kind == INSTR_STORE || instr->kind == INSTR_ACCUMULATE ||
           instr->kind == INSTR_REDUCE;
}

/* So that a product that leaves the range of f32 can come back. */
static inline bool instr_multiplies_in_double(const Instr *instr) {
    return instr->kind == INSTR_RUNNING && instr->op == OP_MUL && is_float(instr->dtype);
}

/* Such a write has an `at`, and is made only where args[1] is true. No two points that make it have
 * the same place, so its axes may be parallel. Only a target that `divides_ordered_work` gets one.
 */
static inline bool instr_writes_alone(const Instr *instr) {
    return instr_writes(instr) && instr->args[1] != NO_VALUE;
}

/* One with no other operand, no index and no access yet. */
static inline Instr instr_of(InstrKind kind, Dtype dtype, int argument) {
    return (Instr){.kind = kind,
                   .dtype = dtype,
                   .args = {argument, NO_VALUE, NO_VALUE},
                   .at = NO_VALUE,
                   .access = NO_VALUE};
}

/* A task of one tile. */
Task *task_new(Compiler *c, int64_t rows);
Step *kernel_step(Compiler *c, Kernel *kernel);

const char *kernel_kind_word(KernelKind kind);
/* Its INSTR_RUNNING, or NULL. */
const Instr *kernel_running(const Kernel *kernel);
/* Whether the kernel writes through its access at `position`. */
bool kernel_writes(const Kernel *kernel, int position);
bool kernel_writes_buffer(const Kernel *kernel, const Buffer *buffer);
/* Points of all axes, at their largest. Of a sort, its keys. */
int64_t kernel_points(const Kernel *kernel);
/* Roughly the scalar operations that it takes, a multiply-add being one. */
int64_t kernel_work(const Kernel *kernel);

/* Calls `visit` on each kernel in order, with the number of times that loops and members repeat it.
 */
typedef void KernelVisitor(Kernel *kernel, int64_t repeats, void *context);
void steps_visit(const Steps *steps, KernelVisitor *visit, void *context);
void stages_visit(const Stages *stages, KernelVisitor *visit, void *context);
/* Calls `visit` on each buffer that a step names, nested steps included, once for each time. */
typedef void BufferVisitor(Buffer *buffer, bool writes, void *context);
void step_visit_buffers(const Step *step, BufferVisitor *visit, void *context);
void stages_visit_buffers(const Stages *stages, BufferVisitor *visit, void *context);
/* Calls `visit` on each task but the prologues. */
typedef void TaskVisitor(Task *task, void *context);
void stages_visit_tasks(const Stages *stages, TaskVisitor *visit, void *context);

#endif

/* A plan as each buffer's uses in order, which is the form that the checks want. */
#ifndef POLC_IR_PLAN_VERIFY_USES_H
#define POLC_IR_PLAN_VERIFY_USES_H

#include "ir/plan/verify/footprint.h"

/* Stages run one after the other, and so do the steps of a task. */
typedef struct {
    int stage, step;
} Moment;

/* A loop's body, or an arm of a branch. */
typedef struct Scope {
    const struct Scope *outer;
    const Control *loop, *branch; /* One of them is NULL. */
    bool is_in_task;
    Moment first, last;
} Scope;

typedef struct {
    const Access *access;
    bool reads, writes;
    const Kernel *kernel;    /* NULL for a branch's condition, and for a sum over the ranks. */
    const Task *task;        /* NULL between stages. */
    const Scope *scope;      /* NULL at the top. */
    const Instr *takes_part; /* The condition of a write that is made alone, or NULL. */
    const Stage *stage;
    Moment moment;
} BufferUse;

typedef VEC(BufferUse) BufferUses;

typedef struct {
    Compiler *compiler;
    const EntryPlan *plan;
    const char *step;
    BufferUses *uses; /* By buffer id. */
    const Stage *stage;
    Moment now;
} Verifier;

/* Fills in the uses, and checks the form of each kernel on the way. */
void list_uses(Verifier *v);
/* Over all tiles and all steps of loops; of a local buffer, within one tile. */
Footprint use_footprint(const BufferUse *use);
/* `kernel` may be NULL. */
_Noreturn void fail_plan(const Verifier *v, const Kernel *kernel, const char *format, ...)
    PRINTF(3, 4);

/* races.c */
void check_races(const Verifier *v, const BufferUses *uses);
/* memory.c */
void check_bounds(const Verifier *v, const BufferUses *uses);
void check_written(const Verifier *v, const BufferUses *uses);
void check_overlaps(const Verifier *v);

#endif

/* The dependences among the steps of one block, and the level at which each can run. */
#ifndef POLC_PASSES_PLAN_DEPEND_H
#define POLC_PASSES_PLAN_DEPEND_H

#include "passes/plan/context.h"

/* How a step uses one buffer. */
typedef struct {
    Buffer *buffer;
    bool writes;
    int64_t period; /* The row_period of all its accesses, or 0 if they have none in common. */
} Touch;

typedef struct {
    int unit;
    bool needs_barrier; /* False if the two can follow each other within a tile. */
} Edge;

/* A step, seen from outside. */
struct Unit {
    Step *step;
    VEC(Touch) touches;
    int64_t rows; /* 1 if it is not to be cut. */
    int64_t work;
    bool is_alone; /* It shares a task with nothing. */
    Stage *stage;  /* Set if it cannot run within a task at all. */
    VEC(Edge) before, after;
    int level; /* Steps of one level run between the same two barriers. */
};

typedef struct {
    Unit *items;
    int count;
    bool has_lone_unit;  /* Then the block has barriers, whatever else it holds. */
    bool has_bulky_loop; /* Likewise. */
} Units;

typedef VEC(int) Indices;

/* Before fusion, a matmul that will stand alone still lines up with its epilogue. */
typedef enum { BEFORE_FUSION, AFTER_FUSION } Phase;

/* Comes before any analysis, and again whenever a loop or a branch that has been described changes.
 */
void forget_controls(Planner *p);
/* One unit for each step, in their order, with edges and levels. */
Units analyse_steps(Planner *p, const Steps *steps, Phase phase);

/* Merges touches of one buffer. */
void merge_touches(Unit *unit);

/* levels.c */
void assign_levels(Planner *p, const Units *units, Phase phase);

/* stages.c: describes a loop or a branch, which is a single step if its rows stay apart. */
void describe_control(Planner *p, Unit *unit, Phase phase);

#endif

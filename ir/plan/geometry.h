/* Arithmetic on strides: reshaping accesses and kernels, and telling where a row lies. */
#ifndef POLC_IR_PLAN_GEOMETRY_H
#define POLC_IR_PLAN_GEOMETRY_H

#include "ir/plan/plan.h"

bool access_equal(const Access *a, const Access *b);
bool access_moves_in_loops(const Access *access);

/* Restrides `access` from the dims `from` to the dims `to`, which visit the same points in the same
 * order. Fails, and leaves it alone, if no strides do that. */
bool access_reshape(Access *access, const Dim *from, int from_count, const Dim *to, int to_count);

/* Access and row axis see a buffer as [outer, rows, inner]. This gives rows * inner, or 0 if the
 * access fits no such picture. Two accesses with one period keep each tile to the same elements. */
int64_t row_period(const Kernel *kernel, const Access *access, int row_axis);
/* Moves periods that lie `from` elements apart closer together, to `to`. */
void access_shrink_period(Access *access, int64_t from, int64_t to);

/* A copy that shares nothing that can change. */
Kernel *kernel_clone(Compiler *c, const Kernel *kernel);
/* Adds an instruction, with its access if it has one. Returns its position. */
int kernel_append(Compiler *c, Kernel *kernel, Instr instr, const Access *access);
void kernel_add_span(Compiler *c, Kernel *kernel, const Span *span);
void kernel_add_work(Compiler *c, Kernel *kernel, Purpose work);
bool kernel_has_role(const Kernel *kernel, AxisRole role);
/* Whether it is a matmul with a transposed left operand, as a weight gradient is. */
bool matmul_crosses_rows(const Kernel *kernel);
/* The product of the sizes of the axes that have this role. */
int64_t kernel_role_points(const Kernel *kernel, AxisRole role);
/* New axis i is old axis order[i]. Those left out stay at index 0. */
void kernel_select_axes(Kernel *kernel, const int *order, int count);
void kernel_remove_axis(Kernel *kernel, int removed);
/* Adds an axis that no access moves along yet. */
void kernel_insert_axis(Kernel *kernel, int position, Axis axis);
/* Makes two axes of the last: its pieces, and then `piece` indices within each. */
void kernel_split_last_axis(Kernel *kernel, int64_t piece);
/* Takes a map's next axis into its row axis, if every access goes on evenly from one to the other.
 */
bool kernel_refine_rows(Kernel *map);

#endif

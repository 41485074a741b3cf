/* How one call meets the GPU: on which stream, whether it waits, and what becomes of its arrays.
 *
 * With a PyTorch CUDA tensor among its arrays, a call behaves as one of PyTorch's operations: it is
 * queued on the current stream, and makes CUDA tensors. With `stream=` it is queued there. */
#ifndef POLC_PYTHON_ROUTE_H
#define POLC_PYTHON_ROUTE_H

#include "python/native/borrow.h"

typedef struct {
    Instance *instance;
    bool is_queued;
    void *stream;          /* Where its GPU arrays are ready. */
    PyObject *torch;       /* The instance's hooks, if this is a call on PyTorch's CUDA tensors. */
    void *torch_stream;    /* PyTorch's current one. */
    bool has_other_arrays; /* On the GPU, and not PyTorch's. */
} Route;

/* `outputs` and `stream` may be NULL. */
bool route_choose(Route *route, Instance *instance, PyObject *inputs, PyObject *outputs,
                  PyObject *stream);
/* As `borrow`, for memory on either side. */
bool route_borrow(Route *route, PyObject *value, const Request *request);
PyObject *route_new_output(const Route *route, const polc_tensor_info *info, const npy_intp *shape);
/* Just before the call, and just after it. The second may take the loans over. */
bool route_begin(const Route *route);
bool route_end(const Route *route, Loan *loans, int count);

#endif

/* What the extension asks of CUDA's driver itself, so that arrays and streams keep in step. All of
 * it needs the GIL, and raises on failure. */
#ifndef POLC_PYTHON_STREAMS_H
#define POLC_PYTHON_STREAMS_H

#include "python/native/borrow.h"

typedef struct Streams Streams;

Streams *streams_open(int device);
/* Takes NULL too. The work that held arrays were kept for must be over. */
void streams_close(Streams *streams);

/* Makes what `waiter` gets from now on come after all that `stream` has got so far. */
bool streams_order(Streams *streams, void *stream, void *waiter);
/* Takes the loans over, until the stream has done all that it has got so far: their allocators know
 * nothing of that work. If it is capturing, they last as long as `streams`. */
bool streams_hold(Streams *streams, void *stream, Loan *loans, int count);
/* Lets go of arrays whose work is done, or waits until all is. Takes NULL too. */
void streams_release(Streams *streams, bool waits);
/* Copies to the host, after the stream's work so far. */
bool streams_download(Streams *streams, void *stream, void *target, const void *source,
                      size_t size);

#endif

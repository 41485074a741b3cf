/* Shares a large loop of the eager reference among threads. */
#ifndef POLC_IR_REFERENCE_THREADS_H
#define POLC_IR_REFERENCE_THREADS_H

#include <stdint.h>

enum { MAX_REFERENCE_THREADS = 32 };

/* Does the items from `first` up to `end`. It must not fail, nor use the compiler. */
typedef void Share(const void *context, int thread, int64_t first, int64_t end);

/* How many threads `work` is worth, in units of one element of an element-wise op. */
int threads_for(int available, int64_t work);
void share_out(int threads, int64_t items, Share *share, const void *context);

#endif

/* The safetensors format: the length of a JSON header, that header, and the tensors' bytes. */
#ifndef POLC_RUNTIME_FILE_SAFETENSORS_H
#define POLC_RUNTIME_FILE_SAFETENSORS_H

#include "runtime/file/atomic.h"
#include "runtime/heap.h"
#include "runtime/operand.h"

typedef struct {
    const char *name;
    polc_dtype dtype;
    int32_t ndim;
    int64_t shape[DIMENSION_LIMIT];
    const char *data; /* Row-major, and of any alignment. */
    int64_t bytes;
} StoredTensor;

typedef struct {
    const char *key, *value;
} Note;

typedef struct {
    StoredTensor *tensors; /* A file that was read has them sorted by name. */
    int32_t count;
    /* The metadata "polc.format" and "polc.checksum" of a checkpoint; otherwise NULL. */
    const char *format, *checksum;
    Note *notes; /* The start of any other metadata. */
    int32_t note_count;
} TensorFile;

/* The result points into `bytes`, whose header it overwrites, and into the heap. */
bool tensor_file_parse(char *bytes, size_t size, Heap *heap, TensorFile *out_file,
                       polc_status *status);
bool tensor_file_read(const char *path, Heap *heap, TensorFile *out_file, polc_status *status);
/* Or NULL. */
const StoredTensor *tensor_file_find(const TensorFile *file, const char *name);

/* Of the type and the full shape that `info` gives. */
StoredTensor stored_tensor_of(const polc_tensor_info *info, const void *data);
bool tensor_file_write(const TensorFile *file, AtomicFile *out, Heap *heap, polc_status *status);
/* Atomically, and through to the disk. */
bool tensor_file_save(const TensorFile *file, const char *path, Heap *heap, polc_status *status);

/* Fails, with advice if the first bytes of the file are those of a known format. */
bool refuse_other_format(const char *start, size_t size, polc_status *status);
bool is_source_path(const char *path);
/* Fails if a model is at `path`, as source or as an artifact. */
bool tensor_file_may_replace(const char *path, polc_status *status);

/* The format's name for a type, and the reverse. They give NULL and false for an unknown one. */
const char *stored_dtype_name(polc_dtype dtype);
bool stored_dtype_named(const char *name, polc_dtype *out_dtype);

/* Whether one of a model's types can hold every element: f32 any number, and the others only whole
 * ones within their range. If not, gives the first that it cannot. */
bool stored_tensor_fits(const StoredTensor *tensor, polc_dtype dtype, double *out_misfit);
/* Its elements in a type that they fit: its own bytes where they serve, or else a copy in the heap.
 * NULL if there is no memory for one. */
const void *stored_tensor_as(const StoredTensor *tensor, polc_dtype dtype, Heap *heap,
                             polc_status *status);

#endif

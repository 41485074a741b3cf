/* Writes safetensors files. */
#include "runtime/file/safetensors.h"

#include <inttypes.h>
#include <stdarg.h>

enum { LENGTH_BYTES = 8, WIDEST_ELEMENT = 8 };

StoredTensor stored_tensor_of(const polc_tensor_info *info, const void *data) {
    StoredTensor tensor = {info->name, info->dtype, info->ndim, .data = data, .bytes = info->bytes};
    for (int axis = 0; axis < info->ndim; axis++)
        tensor.shape[axis] = info->shape[axis];
    return tensor;
}

/* Text with no buffer yet is only measured. */
typedef struct {
    char *text;
    size_t size, capacity;
} Header;

__attribute__((format(printf, 2, 3))) static void put(Header *header, const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    char *end = header->text ? header->text + header->size : NULL;
    header->size +=
        (size_t)vsnprintf(end, end ? header->capacity - header->size : 0, format, arguments);
    va_end(arguments);
}

static void put_tensor(Header *header, const StoredTensor *tensor, int64_t offset) {
    put(header, "%s\"", header->size > 1 ? "," : "");
    for (const unsigned char *at = (const unsigned char *)tensor->name; *at; at++)
        put(header, *at < ' ' || *at == '"' || *at == '\\' ? "\\u%04x" : "%c", *at);
    put(header, "\":{\"dtype\":\"%s\",\"shape\":[", stored_dtype_name(tensor->dtype));
    for (int axis = 0; axis < tensor->ndim; axis++)
        put(header, "%s%" PRId64, axis ? "," : "", tensor->shape[axis]);
    put(header, "],\"data_offsets\":[%" PRId64 ",%" PRId64 "]}", offset, offset + tensor->bytes);
}

static void put_header(Header *header, const TensorFile *file, const StoredTensor *const *order) {
    put(header, "{");
    if (file->format)
        put(header, "\"__metadata__\":{\"polc.format\":\"%s\",\"polc.checksum\":\"%s\"}",
            file->format, file->checksum);
    int64_t offset = 0;
    for (int32_t i = 0; i < file->count; i++) {
        put_tensor(header, order[i], offset);
        offset += order[i]->bytes;
    }
    put(header, "}");
    put(header, "%*s", (int)(-header->size % WIDEST_ELEMENT), "");
}

/* The widest elements go first, which aligns every tensor. */
static const StoredTensor **order_tensors(const TensorFile *file, Heap *heap, polc_status *status) {
    const StoredTensor **order = heap_allocate(heap, (size_t)file->count * sizeof *order, status);
    int32_t count = 0;
    for (int width = WIDEST_ELEMENT; order && width > 0; width /= 2)
        for (int32_t i = 0; i < file->count; i++)
            if (element_bytes(file->tensors[i].dtype) == width)
                order[count++] = &file->tensors[i];
    return order;
}

bool tensor_file_write(const TensorFile *file, AtomicFile *out, Heap *heap, polc_status *status) {
    const StoredTensor **order = order_tensors(file, heap, status);
    if (!order)
        return false;
    Header measured = {0};
    put_header(&measured, file, order);
    Header header = {heap_allocate(heap, measured.size + 1, status), 0, measured.size + 1};
    if (!header.text)
        return false;
    put_header(&header, file, order);
    uint64_t length = header.size;
    bool ok = atomic_file_write(out, &length, LENGTH_BYTES, status) &&
              atomic_file_write(out, header.text, header.size, status);
    for (int32_t i = 0; ok && i < file->count; i++)
        ok = atomic_file_write(out, order[i]->data, (size_t)order[i]->bytes, status);
    return ok;
}

bool tensor_file_save(const TensorFile *file, const char *path, Heap *heap, polc_status *status) {
    AtomicFile out;
    if (!tensor_file_may_replace(path, status) || !atomic_file_open(&out, path, 0666, status))
        return false;
    bool ok = tensor_file_write(file, &out, heap, status) && atomic_file_commit(&out, true, status);
    atomic_file_close(&out);
    return ok;
}

/* libFuzzer's target for the safetensors reader: parses, then touches all that the result names. */
#include "runtime/file/safetensors.h"

#include "runtime/file/checksum.h"

#include <stdlib.h>

/* Exact sizes from malloc, so that AddressSanitizer sees the ends of the runtime's blocks. */
static void *allocate(void *context, size_t size) {
    (void)context;
    return malloc(size);
}

static void release(void *context, void *memory, size_t size) {
    (void)context, (void)size;
    free(memory);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    char *bytes = malloc(size + !size);
    if (!bytes)
        return 0;
    memcpy(bytes, data, size);
    Heap heap = {.allocator = {NULL, allocate, release}};
    TensorFile file;
    polc_status status = {POLC_OK};
    if (tensor_file_parse(bytes, size, &heap, &file, &status)) {
        checksum_of(&file);
        for (const StoredTensor *each = file.tensors; each < file.tensors + file.count; each++)
            if (tensor_file_find(&file, each->name) != each ||
                !stored_tensor_as(each, (polc_dtype){POLC_FLOAT, 32, 1}, &heap, &status))
                abort();
    } else if (status.code != POLC_BAD_FILE || !status.message[0]) {
        abort();
    }
    heap_clear(&heap);
    free(bytes);
    return 0;
}

/* Reads safetensors files, trusting nothing in them. */
#include "runtime/file/json.h"
#include "runtime/file/safetensors.h"

#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

enum {
    LENGTH_BYTES = 8,
    HEADER_LIMIT = 100000000, /* The format's own. */
    SHORTEST_DESCRIPTION = 48,
    PROBE_BYTES = 256,
    NOTE_LIMIT = 1024,
};

/* `start` holds the first `available` bytes of a file of `size`. */
static bool check_start(const char *start, size_t available, size_t size, uint64_t *out_length,
                        polc_status *status) {
    if (available <= LENGTH_BYTES || start[LENGTH_BYTES] != '{')
        return refuse_other_format(start, available < PROBE_BYTES ? available : PROBE_BYTES,
                                   status);
    memcpy(out_length, start, LENGTH_BYTES);
    if (*out_length > HEADER_LIMIT)
        return FAIL(status, POLC_BAD_FILE, "the header is longer than the limit of %d bytes",
                    HEADER_LIMIT);
    return *out_length <= size - LENGTH_BYTES ||
           FAIL(status, POLC_BAD_FILE, "the file is cut short, within its header");
}

static void parse_metadata(JsonReader *reader, TensorFile *file) {
    if (json_accept(reader, "null"))
        return;
    json_expect(reader, "{");
    for (int i = 0; json_has_item(reader, i, "}"); i++) {
        const char *key = json_string(reader);
        json_expect(reader, ":");
        const char *value = json_string(reader);
        if (strcmp(key, "polc.format") == 0)
            file->format = value;
        else if (strcmp(key, "polc.checksum") == 0)
            file->checksum = value;
        else if (file->note_count < NOTE_LIMIT)
            file->notes[file->note_count++] = (Note){key, value};
    }
}

/* Gives the length of the list, which may be more than it has kept. */
static int parse_counts(JsonReader *reader, int64_t *counts, int capacity) {
    json_expect(reader, "[");
    int length = 0;
    for (; json_has_item(reader, length, "]"); length++) {
        int64_t count = json_count(reader);
        if (length < capacity)
            counts[length] = count;
    }
    return length;
}

/* A tensor as the header has it. */
typedef struct {
    const char *dtype;
    int64_t offsets[2];
    int offset_count;
} Description;

static Description parse_description(JsonReader *reader, StoredTensor *tensor) {
    Description description = {0};
    tensor->ndim = -1;
    json_expect(reader, "{");
    for (int i = 0; json_has_item(reader, i, "}"); i++) {
        const char *key = json_string(reader);
        json_expect(reader, ":");
        if (strcmp(key, "dtype") == 0)
            description.dtype = json_string(reader);
        else if (strcmp(key, "shape") == 0)
            tensor->ndim = parse_counts(reader, tensor->shape, DIMENSION_LIMIT);
        else if (strcmp(key, "data_offsets") == 0)
            description.offset_count = parse_counts(reader, description.offsets, 2);
        else
            reader->has_failed = true;
    }
    reader->has_failed |= !description.dtype || tensor->ndim < 0 || description.offset_count != 2;
    return description;
}

static bool locate_tensor(StoredTensor *tensor, const Description *description, const char *data,
                          size_t data_size, polc_status *status) {
    if (!stored_dtype_named(description->dtype, &tensor->dtype))
        return FAIL(status, POLC_BAD_FILE, "'%s' has the type %s, which polc cannot read",
                    tensor->name, description->dtype);
    if (tensor->ndim > DIMENSION_LIMIT)
        return FAIL(status, POLC_BAD_FILE, "'%s' has %d dimensions, and the limit is %d",
                    tensor->name, tensor->ndim, DIMENSION_LIMIT);
    bool overflows = false;
    tensor->bytes = element_bytes(tensor->dtype);
    for (int axis = 0; axis < tensor->ndim; axis++)
        overflows |= __builtin_mul_overflow(tensor->bytes, tensor->shape[axis], &tensor->bytes);
    if (overflows || description->offsets[1] - description->offsets[0] != tensor->bytes)
        return FAIL(status, POLC_BAD_FILE, "the size of '%s' does not match its shape",
                    tensor->name);
    if ((uint64_t)description->offsets[1] > data_size)
        return FAIL(status, POLC_BAD_FILE, "the file is cut short, within '%s'", tensor->name);
    tensor->data = data + description->offsets[0];
    return true;
}

static bool parse_header(JsonReader *reader, size_t data_size, TensorFile *file,
                         polc_status *status) {
    json_expect(reader, "{");
    for (int i = 0; json_has_item(reader, i, "}"); i++) {
        StoredTensor tensor = {.name = json_string(reader)};
        json_expect(reader, ":");
        if (strcmp(tensor.name, "__metadata__") == 0) {
            parse_metadata(reader, file);
            continue;
        }
        Description description = parse_description(reader, &tensor);
        if (reader->has_failed)
            break;
        if (!locate_tensor(&tensor, &description, reader->end, data_size, status))
            return false;
        file->tensors[file->count++] = tensor;
    }
    json_expect_end(reader);
    return !reader->has_failed || FAIL(status, POLC_BAD_FILE, "the header is damaged");
}

static int compare_places(const void *left, const void *right) {
    const StoredTensor *a = left, *b = right;
    if (a->data != b->data)
        return a->data < b->data ? -1 : 1;
    return (a->bytes > b->bytes) - (a->bytes < b->bytes);
}

static int compare_names(const void *left, const void *right) {
    return strcmp(((const StoredTensor *)left)->name, ((const StoredTensor *)right)->name);
}

static bool check_coverage(TensorFile *file, const char *data, const char *end,
                           polc_status *status) {
    qsort(file->tensors, (size_t)file->count, sizeof *file->tensors, compare_places);
    for (int32_t i = 0; i < file->count; i++) {
        if (file->tensors[i].data != data)
            return FAIL(status, POLC_BAD_FILE, "'%s' overlaps another tensor, or follows a gap",
                        file->tensors[i].name);
        data += file->tensors[i].bytes;
    }
    return data == end || FAIL(status, POLC_BAD_FILE, "the file goes on after its last tensor");
}

static bool sort_by_name(TensorFile *file, polc_status *status) {
    qsort(file->tensors, (size_t)file->count, sizeof *file->tensors, compare_names);
    for (int32_t i = 1; i < file->count; i++)
        if (compare_names(&file->tensors[i - 1], &file->tensors[i]) == 0)
            return FAIL(status, POLC_BAD_FILE, "'%s' appears twice", file->tensors[i].name);
    return true;
}

bool tensor_file_parse(char *bytes, size_t size, Heap *heap, TensorFile *out_file,
                       polc_status *status) {
    uint64_t length = 0;
    if (!check_start(bytes, size, size, &length, status))
        return false;
    size_t capacity = length / SHORTEST_DESCRIPTION + 1;
    *out_file = (TensorFile){heap_allocate(heap, capacity * sizeof(StoredTensor), status)};
    if (out_file->tensors)
        out_file->notes = heap_allocate(heap, NOTE_LIMIT * sizeof(Note), status);
    JsonReader reader = {bytes + LENGTH_BYTES, bytes + LENGTH_BYTES + length};
    return out_file->notes &&
           parse_header(&reader, size - LENGTH_BYTES - length, out_file, status) &&
           check_coverage(out_file, reader.end, bytes + size, status) &&
           sort_by_name(out_file, status);
}

const StoredTensor *tensor_file_find(const TensorFile *file, const char *name) {
    StoredTensor key = {.name = name};
    return bsearch(&key, file->tensors, (size_t)file->count, sizeof key, compare_names);
}

static bool read_start(int descriptor, char *bytes, size_t size, polc_status *status) {
    for (size_t done = 0; done < size;) {
        ssize_t count = pread(descriptor, bytes + done, size - done, (off_t)done);
        if (count == 0)
            return FAIL(status, POLC_IO_ERROR, "the file shrank while it was read");
        if (count < 0 && errno != EINTR)
            return FAIL(status, POLC_IO_ERROR, "%s", strerror(errno));
        done += count > 0 ? (size_t)count : 0;
    }
    return true;
}

/* Looks at the start first, so that a huge file of another kind is refused at once. */
static bool read_open_file(int descriptor, Heap *heap, TensorFile *out_file, polc_status *status) {
    struct stat facts;
    if (fstat(descriptor, &facts) != 0 || !S_ISREG(facts.st_mode))
        return FAIL(status, POLC_IO_ERROR, "this is not a regular file");
    char probe[PROBE_BYTES];
    size_t size = (size_t)facts.st_size, probed = size < sizeof probe ? size : sizeof probe;
    uint64_t length = 0;
    if (!read_start(descriptor, probe, probed, status) ||
        !check_start(probe, probed, size, &length, status))
        return false;
    char *bytes = heap_allocate(heap, size, status);
    return bytes && read_start(descriptor, bytes, size, status) &&
           tensor_file_parse(bytes, size, heap, out_file, status);
}

bool tensor_file_read(const char *path, Heap *heap, TensorFile *out_file, polc_status *status) {
    int descriptor = open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK);
    if (descriptor < 0)
        return FAIL(status, POLC_IO_ERROR, "cannot read %s: %s", path, strerror(errno));
    bool ok = read_open_file(descriptor, heap, out_file, status);
    close(descriptor);
    return ok || FAIL(status, status->code, "%s: %s", path, status->message);
}

/* The tables that polc generates for a model, as the runtime linked beside them reads them. */
#ifndef POLC_RUNTIME_ARTIFACT_H
#define POLC_RUNTIME_ARTIFACT_H

#include "runtime/polc.h"

#include <stdbool.h>

/* The i64 words that the runtime and an entry exchange on each call. */
enum {
    WORD_BAD_INDEX, /* 0, until the entry raises the fault; then a mark. */
    WORD_NOT_FINITE,
    WORD_ASSERTION,
    WORD_RANK,
    WORD_RANK_COUNT,
    WORD_BOUNDS,
    BOUND_LIMIT = 8,
    WORD_COUNT = WORD_BOUNDS + BOUND_LIMIT,
};

enum { FAULT_WORDS = WORD_RANK };
enum { DIMENSION_LIMIT = 8 };
enum { POPULATION_LIMIT = 65535 }; /* The rows of a CUDA grid. */

static inline int32_t member_count(const polc_info *info) {
    return info->features & POLC_POPULATION ? info->population : 1;
}

static inline bool is_random_state(const polc_tensor_info *state) {
    return state->role == POLC_SEED || state->role == POLC_CALL_COUNT;
}

/* One member's part of a tensor of the model that `info` describes. */
static inline polc_tensor_info member_tensor(const polc_info *info, const polc_tensor_info *whole) {
    polc_tensor_info part = *whole;
    if (info->features & POLC_POPULATION) {
        part.ndim--, part.shape++, part.bounds++;
        part.bytes /= info->population;
    }
    return part;
}

/* A mark is (MARK_SITE_LIMIT - site) << MARK_INDEX_BITS, plus the bad index if there is one. */
enum { MARK_INDEX_BITS = 44, MARK_SITE_LIMIT = (1 << (63 - MARK_INDEX_BITS)) - 1 };

/* Somewhere that a call can go wrong. */
typedef struct {
    const char *place;   /* As in model.ir:12:5. */
    const char *message; /* Of an assertion. */
    int64_t size;        /* Of the dimension that is indexed, with its bound at the limit. */
    int64_t bound_limit;
    int32_t bound; /* Or -1. */
} Site;

typedef struct {
    const Site *sites;
    /* By entry and input: the place of the use that gives it an index_limit. */
    const char *const *const *index_places;
} FaultTables;

#define PRINTED_VALUE "\x1f"

/* Part of a log: a row for each line. Offsets are in a member's state space. */
typedef struct {
    int64_t offset, row_bytes;
    polc_dtype dtype;
    int32_t ndim;
    int64_t shape[DIMENSION_LIMIT]; /* Of a row. A longer axis has kept its two ends. */
} LogRing;

/* Of one `print`. See PrintLog in ir/graph.h. */
typedef struct {
    const char *message;
    int64_t count_offset, lines;
    LogRing headers;
    const LogRing *values;
    int64_t entry; /* Or -1, for `init`. */
} LogSite;

/* The logs end the state space. First among them is the count of all lines. */
typedef struct {
    int64_t bytes;
    int32_t site_count;
    const LogSite *sites;
} LogTables;

typedef struct DeviceApi DeviceApi;

/* The code for one kind of device. Both are NULL if the artifact has none. */
typedef struct {
    const DeviceApi *api;
    const void *program; /* That device's own tables. */
} DeviceCode;

typedef struct {
    polc_api api; /* First, so that the table leads back to its artifact. */
    /* Where each state lies in a member's state space, and after them where its logs start. The
     * members' spaces follow each other. */
    const int64_t *state_offsets;
    DeviceCode cpu, cuda;
    FaultTables faults;
    LogTables logs;
} Artifact;

/* The generated tables link only to names that start with polc_. Every other name of the runtime is
 * made local first, so that none can collide with one made from the model's name. */
extern const DeviceApi polc_cpu_device, polc_cuda_device;

/* The functions of a polc_api. */
polc_status polc_runtime_create(const polc_api *api, const polc_options *options,
                                size_t options_size, polc_model **out_model);
void polc_runtime_destroy(polc_model *handle);
polc_status polc_runtime_call(polc_model *handle, int32_t entry, const polc_tensor *inputs,
                              int32_t input_count, const polc_tensor *outputs,
                              int32_t output_count);
polc_status polc_runtime_call_async(polc_model *handle, int32_t entry, const polc_tensor *inputs,
                                    int32_t input_count, const polc_tensor *outputs,
                                    int32_t output_count, void *stream);
polc_status polc_runtime_call_dense(polc_model *handle, int32_t entry, const void *const *inputs,
                                    void *const *outputs, const int64_t *bounds);
polc_status polc_runtime_synchronize(polc_model *handle);
polc_status polc_runtime_view(polc_model *handle, int32_t entry, polc_role role, int32_t index,
                              polc_tensor *out_tensor);
polc_status polc_runtime_read_state(polc_model *handle, const polc_named_tensor *tensors,
                                    int32_t count);
polc_status polc_runtime_write_state(polc_model *handle, const polc_named_tensor *tensors,
                                     int32_t count);
polc_status polc_runtime_copy_state(polc_model *target, polc_model *source, const char *names);
polc_status polc_runtime_save(polc_model *handle, const char *path);
polc_status polc_runtime_load(polc_model *handle, const char *path, uint32_t flags);
polc_status polc_runtime_seed(polc_model *handle, uint64_t seed);
polc_status polc_runtime_time_stages(polc_model *handle, int32_t entry, double *seconds);
polc_status polc_runtime_save_inputs(polc_model *handle, int32_t entry, const polc_tensor *inputs,
                                     int32_t input_count, const char *path);
polc_status polc_runtime_read_member(polc_model *handle, int32_t member,
                                     const polc_named_tensor *tensors, int32_t count);
polc_status polc_runtime_write_member(polc_model *handle, int32_t member,
                                      const polc_named_tensor *tensors, int32_t count);
polc_status polc_runtime_copy_member(polc_model *target, int32_t target_member, polc_model *source,
                                     int32_t source_member, const char *names);
polc_status polc_runtime_member_status(polc_model *handle, int32_t member);
polc_status polc_runtime_set_callbacks(polc_model *handle, const polc_callbacks *callbacks,
                                       size_t size);
void polc_runtime_cancel(polc_model *handle);

/* clang-format off */
#define API_FUNCTIONS(X)                                                                           \
    X(create) X(destroy) X(call) X(call_async) X(call_dense) X(synchronize) X(view) X(read_state)  \
    X(write_state) X(copy_state) X(save) X(load) X(seed) X(time_stages) X(save_inputs)             \
    X(read_member) X(write_member) X(copy_member) X(member_status) X(set_callbacks) X(cancel)
/* clang-format on */
#define API_MEMBER(name) .name = polc_runtime_##name,
#define ARTIFACT_API(info) {POLC_ABI_VERSION, sizeof(polc_api), info, API_FUNCTIONS(API_MEMBER)}

typedef struct {
    const polc_api *api;
    int32_t index;
} TypedEntry;

/* Each function that an artifact exports is one of these, with its last argument supplied. The
 * typed ones refuse a header, or a model, with other signatures. */
const polc_api *polc_runtime_get_api(uint32_t version, const polc_api *api);
polc_status polc_runtime_create_typed(uint64_t signature, const polc_options *options,
                                      size_t options_size, polc_model **out_model,
                                      const polc_api *api);
/* The header's struct of inputs is their pointers, followed by the bounds. */
polc_status polc_runtime_call_typed(polc_model *model, const void *const *inputs,
                                    void *const *outputs, const TypedEntry *entry);

#endif

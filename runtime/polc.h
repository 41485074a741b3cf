/* polc's C API: load a compiled model, call its entries, and read, write, save and load its state.
 *
 * There is no library to link. Each function calls through the table of the model's own artifact,
 * so artifacts of any releases can share a process. Nothing here exits or prints, and a call with
 * bad arguments has no effect. */
#ifndef POLC_H
#define POLC_H

#include <dlfcn.h>
#include <stddef.h>
#include <stdint.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>

#ifdef __cplusplus
extern "C" {
#endif

/* Changes only when old programs cannot go on. Until then, structs grow at their ends. */
#define POLC_ABI_VERSION 1

/* ---- Status ---------------------------------------------------------------------------------- */

typedef enum polc_code {
    POLC_OK = 0,
    POLC_INVALID_ARGUMENT = 1, /* A wrong name, type, shape, size or pointer. */
    POLC_OUT_OF_MEMORY = 2,
    POLC_IO_ERROR = 3,     /* A file cannot be read or written. */
    POLC_BAD_FILE = 4,     /* A file is damaged, or of another kind. */
    POLC_INCOMPATIBLE = 5, /* Another ABI version, other signatures, or ranks that differ. */
    POLC_UNAVAILABLE = 6,  /* No such device, or a CPU that lacks the instructions. */
    POLC_DEVICE_ERROR = 7,
    POLC_INDEX_OUT_OF_RANGE = 8,
    POLC_NOT_FINITE = 9, /* From a model compiled with --guard, whose state is as it was. */
    POLC_COLLECTIVE_FAILED = 10,
    POLC_ASSERTION_FAILED = 11, /* An `assert` on a tensor, the model's own or the library's. */
    POLC_CANCELLED = 12 /* A long call stopped at the end of a step. Its outputs mean nothing. */
} polc_code;

/* A plain value, with nothing to free. The message is empty when the code is POLC_OK. */
typedef struct polc_status {
    polc_code code;
    char message[380];
} polc_status;

/* ---- Tensors, laid out as DLPack's, so a DLTensor pointer can be cast to one ----------------- */

enum { POLC_DEFAULT_DEVICE = 0, POLC_CPU = 1, POLC_CUDA = 2 };
enum { POLC_INT = 0, POLC_UINT = 1, POLC_FLOAT = 2, POLC_BFLOAT = 4, POLC_BOOL = 6 };

typedef struct polc_device {
    int32_t type; /* POLC_CUDA, or POLC_CPU (or 0) for host memory. */
    int32_t id;
} polc_device;

/* f32 is {POLC_FLOAT, 32, 1}, i64 {POLC_INT, 64, 1}, u8 {POLC_UINT, 8, 1}, and bool
 * {POLC_BOOL, 8, 1}, holding 0 or 1. */
typedef struct polc_dtype {
    uint8_t code, bits;
    uint16_t lanes;
} polc_dtype;

typedef struct polc_tensor {
    void *data;
    polc_device device;
    int32_t ndim;
    polc_dtype dtype;
    const int64_t *shape;
    const int64_t *strides; /* In elements, of any sign. NULL means row-major. */
    uint64_t byte_offset;
} polc_tensor;

typedef struct polc_named_tensor {
    const char *name;
    polc_tensor tensor;
} polc_named_tensor;

/* ---- What an artifact holds. It is all constant, and lives until the artifact is closed ------ */

typedef enum polc_role {
    POLC_INPUT = 0,
    POLC_OUTPUT = 1,
    POLC_PARAM = 2,
    POLC_BUFFER = 3,
    POLC_OPTIMIZER = 4,
    POLC_SEED = 5,       /* "polc.seed" */
    POLC_CALL_COUNT = 6, /* "polc.calls.ENTRY", for an entry that draws random numbers. */
    POLC_SUPPLEMENT = 7  /* Refines other state. It is zero if a checkpoint lacks it. */
} polc_role;

/* An input, an output or a piece of state. */
typedef struct polc_tensor_info {
    const char *name;
    polc_role role;
    polc_dtype dtype;
    int32_t ndim;
    const int64_t *shape; /* With each bound at its limit. */
    /* For each dimension, -1 or the index of its bound. In a call that gives the bound the value
     * n, the dimension's size is shape[i] / limit * n. */
    const int32_t *bounds;
    int64_t bytes;       /* With each bound at its limit. */
    int64_t index_limit; /* If positive, the input's elements must lie in [0, index_limit). */
} polc_tensor_info;

typedef struct polc_bound_info {
    const char *name;
    int64_t limit;
} polc_bound_info;

typedef struct polc_entry_info {
    const char *name;
    int32_t input_count, output_count, bound_count;
    const polc_tensor_info *const *inputs;
    const polc_tensor_info *const *outputs;
    const polc_bound_info *const *bounds;
    /* The source lines behind each stage that polc_time_stages reports. */
    int32_t cpu_stage_count, cuda_stage_count;
    const char *const *cpu_stages;
    const char *const *cuda_stages;
    /* What each is for, such as "forward actor; backward q". Only with POLC_STAGE_WORK. */
    const char *const *cpu_work;
    const char *const *cuda_work;
} polc_entry_info;

enum { POLC_STAGE_WORK = 1 << 16 }; /* Among `features`. Older artifacts lack it. */

typedef struct polc_source_info {
    const char *path, *text;
} polc_source_info;

enum {
    POLC_HAS_CPU = 1,
    POLC_HAS_CUDA = 2,
    POLC_DATA_PARALLEL = 4,
    POLC_GUARD = 8,
    POLC_TF32 = 16, /* On CUDA, a matmul may round its operands to TF32, */
    POLC_BF16 = 32, /* or to bfloat16 as well. */
    POLC_POPULATION = 64
};

typedef struct polc_info {
    const char *name;
    const char *compiler_version;
    uint32_t features;    /* POLC_HAS_CPU and so on. */
    uint64_t signature;   /* A hash of the entries' names and types. */
    uint64_t fingerprint; /* A hash of the source and the options. */
    int32_t entry_count, state_count, source_count, define_count;
    const polc_entry_info *const *entries;
    const polc_tensor_info *const *states;
    const polc_source_info *const *sources; /* The model's file, then those that it imports. */
    const char *const *defines;             /* "NAME=VALUE" */
    const char *explain_text, *explain_json, *explain_dot;
    int32_t population; /* Older artifacts lack this, so ask polc_population. */
} polc_info;

/* The N of --population, which is the first dimension of every tensor; or 0 for a single model. */
static inline int32_t polc_population(const polc_info *info) {
    return info->features & POLC_POPULATION ? info->population : 0;
}

/* ---- Options --------------------------------------------------------------------------------- */

/* How the ranks of a --data-parallel model reach each other. The functions take host memory, block
 * until they are done, and return 0 on success. On CUDA they only set up NCCL and share state. */
typedef struct polc_collectives {
    int32_t rank, rank_count;
    void *context;
    /* Sums in place, and leaves the same bits on every rank. */
    int (*all_reduce)(void *context, float *values, int64_t count);
    int (*broadcast)(void *context, void *bytes, int64_t size, int32_t root);
} polc_collectives;

/* Replaces the source of host memory. `allocate` aligns as malloc does, or returns NULL. */
typedef struct polc_allocator {
    void *context;
    void *(*allocate)(void *context, size_t size);
    void (*release)(void *context, void *memory, size_t size);
} polc_allocator;

enum { POLC_NO_GRAPH = 1 }; /* Launch CUDA kernels one by one. The bits are the same. */

/* Zero is the default of every field. What the pointers point to is copied. */
typedef struct polc_options {
    uint64_t seed;
    int32_t device;    /* The default is the CPU, or CUDA in an artifact without CPU code. */
    int32_t device_id; /* Which GPU. */
    int32_t threads;   /* The default is what affinity and cgroup limits allow. */
    uint32_t flags;
    const polc_collectives *collectives;
    const polc_allocator *allocator;
} polc_options;

/* For polc_load: the file may leave tensors out, or be of a model that has more. */
enum { POLC_PARTIAL = 1 };

/* What a model tells of its calls. Either function may be NULL. They are called one at a time. They
 * may cancel the call, and read or save the state unless threads are running other members. */
typedef struct polc_callbacks {
    void *context;
    /* A line from `print`, without its newline. It may come on any of the model's threads. */
    void (*print)(void *context, int32_t member, const char *text);
    /* About 20 times a second in a long call, on the thread that made it. It counts the steps of
     * the outermost long scans, over all members. A result other than 0 cancels the call. */
    int (*progress)(void *context, int64_t steps_done, int64_t step_count);
} polc_callbacks;

/* ---- The table behind the functions below ---------------------------------------------------- */

typedef struct polc_api polc_api;

/* An instance: one copy of the state, on one device. Only its start is public. Calls on one
 * instance from several threads take turns. */
typedef struct polc_model {
    const polc_api *api;
    polc_device device;
    int32_t threads;
} polc_model;

struct polc_api {
    uint32_t version, size;
    const polc_info *info;
    polc_status (*create)(const polc_api *api, const polc_options *options, size_t options_size,
                          polc_model **out_model);
    void (*destroy)(polc_model *model);
    polc_status (*call)(polc_model *model, int32_t entry, const polc_tensor *inputs,
                        int32_t input_count, const polc_tensor *outputs, int32_t output_count);
    polc_status (*call_async)(polc_model *model, int32_t entry, const polc_tensor *inputs,
                              int32_t input_count, const polc_tensor *outputs, int32_t output_count,
                              void *stream);
    polc_status (*call_dense)(polc_model *model, int32_t entry, const void *const *inputs,
                              void *const *outputs, const int64_t *bounds);
    polc_status (*synchronize)(polc_model *model);
    polc_status (*view)(polc_model *model, int32_t entry, polc_role role, int32_t index,
                        polc_tensor *out_tensor);
    polc_status (*read_state)(polc_model *model, const polc_named_tensor *tensors, int32_t count);
    polc_status (*write_state)(polc_model *model, const polc_named_tensor *tensors, int32_t count);
    polc_status (*copy_state)(polc_model *target, polc_model *source, const char *names);
    polc_status (*save)(polc_model *model, const char *path);
    polc_status (*load)(polc_model *model, const char *path, uint32_t flags);
    polc_status (*seed)(polc_model *model, uint64_t seed);
    polc_status (*time_stages)(polc_model *model, int32_t entry, double *seconds);
    polc_status (*save_inputs)(polc_model *model, int32_t entry, const polc_tensor *inputs,
                               int32_t input_count, const char *path);
    /* Artifacts of release 0.1 end here. */
    polc_status (*read_member)(polc_model *model, int32_t member, const polc_named_tensor *tensors,
                               int32_t count);
    polc_status (*write_member)(polc_model *model, int32_t member, const polc_named_tensor *tensors,
                                int32_t count);
    polc_status (*copy_member)(polc_model *target, int32_t target_member, polc_model *source,
                               int32_t source_member, const char *names);
    polc_status (*member_status)(polc_model *model, int32_t member);
    polc_status (*set_callbacks)(polc_model *model, const polc_callbacks *callbacks, size_t size);
    void (*cancel)(polc_model *model);
};

/* Each artifact exports this as polc_get_api. It gives NULL for a version that it does not have. */
typedef const polc_api *polc_get_api_function(uint32_t version);

static inline polc_status polc_make_status(polc_code code, const char *subject, const char *text) {
    polc_status status;
    snprintf(status.message, sizeof status.message, "%.180s%.190s", subject, text);
    status.code = code;
    return status;
}

#define POLC_DISPATCH(model, call)                                                                 \
    ((model) ? (model)->api->call                                                                  \
             : polc_make_status(POLC_INVALID_ARGUMENT, "the model", " is NULL"))
#define POLC_HAS(model, function) ((model)->api->size > offsetof(polc_api, function))
#define POLC_DISPATCH_NEWER(model, function, arguments)                                            \
    ((model) && !POLC_HAS(model, function)                                                         \
         ? polc_make_status(POLC_INCOMPATIBLE, "polc_" #function,                                  \
                            " is newer than this artifact; compile it again")                      \
         : POLC_DISPATCH(model, function arguments))

/* ---- Artifacts ------------------------------------------------------------------------------- */

typedef struct polc_artifact {
    const polc_api *api;
    const polc_info *info;
    void *handle;
} polc_artifact;

#ifdef __aarch64__
#define POLC_ELF_MACHINE 183
#else
#define POLC_ELF_MACHINE 62
#endif

/* Refuses what the loader would misread. It maps whatever the headers describe, for one, and so
 * crashes on a file that is cut short. */
static inline polc_status polc_check_file(const char *path) {
    if (strstr(path, "$LIB") || strstr(path, "$ORIGIN") || strstr(path, "$PLATFORM") ||
        strstr(path, "${"))
        return polc_make_status(POLC_INVALID_ARGUMENT, path,
                                ": the loader would take the $ for a variable; rename the file");
    unsigned char header[64];
    FILE *file = fopen(path, "rb");
    if (!file)
        return polc_make_status(POLC_IO_ERROR, path, ": no such file, or no permission to read it");
    int is_elf = fread(header, sizeof header, 1, file) == 1 && !memcmp(header, "\177ELF\2", 5);
    uint64_t size = is_elf && fseek(file, 0, SEEK_END) == 0 ? (uint64_t)ftell(file) : 0;
    fclose(file);
    if (!is_elf)
        return polc_make_status(POLC_BAD_FILE, path, " is not a polc artifact");
    uint64_t sections_at;
    uint16_t machine, section_count;
    memcpy(&machine, header + 18, sizeof machine);
    memcpy(&sections_at, header + 40, sizeof sections_at);
    memcpy(&section_count, header + 60, sizeof section_count);
    if (sections_at > size || size - sections_at < (uint64_t)section_count * 64)
        return polc_make_status(POLC_BAD_FILE, path, " is cut short");
    if (machine != POLC_ELF_MACHINE)
        return polc_make_status(POLC_UNAVAILABLE, path, " was compiled for another kind of CPU");
    return polc_make_status(POLC_OK, "", "");
}

/* The loader knows a library by its name, so it would answer with an older artifact that is still
 * open from the same path. In that case "./" and "/" before the file's name spell out its inode. */
static inline void *polc_load_library(const char *path) {
    enum { PATH_BYTES = 4096, INODE_BITS = 64 };
    char name[PATH_BYTES + 2 * INODE_BITS + 4], steps[2 * INODE_BITS + 1] = "";
    const char *slash = strrchr(path, '/'), *base = slash ? slash + 1 : path;
    const char *start = slash ? "" : "./"; /* A bare name would be looked for on a search path. */
    snprintf(name, sizeof name, "%s%s", start, path);
    void *older = dlopen(name, RTLD_NOW | RTLD_NOLOAD);
    struct stat facts;
    if (older && stat(path, &facts) == 0) {
        size_t used = 0;
        for (uint64_t bits = facts.st_ino; bits; bits >>= 1)
            used += (size_t)snprintf(steps + used, sizeof steps - used, bits & 1 ? "./" : "/");
        snprintf(name, sizeof name, "%s%.*s%s%s", start, (int)(base - path), path, steps, base);
    }
    if (older)
        dlclose(older);
    return dlopen(name, RTLD_NOW | RTLD_LOCAL);
}

/* Loads the artifact at `path`, which runs its code: open only files that you trust. */
static inline polc_status polc_open(const char *path, polc_artifact *out_artifact) {
    if (out_artifact)
        memset(out_artifact, 0, sizeof *out_artifact);
    if (!path || !out_artifact)
        return polc_make_status(POLC_INVALID_ARGUMENT, "polc_open", " was given NULL");
    polc_status status = polc_check_file(path);
    if (status.code != POLC_OK)
        return status;
    void *handle = polc_load_library(path);
    if (!handle)
        return polc_make_status(POLC_BAD_FILE, "not a polc artifact for this machine: ", dlerror());
    void *symbol = dlsym(handle, "polc_get_api");
    polc_get_api_function *get_api;
    memcpy(&get_api, &symbol, sizeof get_api);
    const polc_api *api = symbol ? get_api(POLC_ABI_VERSION) : NULL;
    if (!api) {
        dlclose(handle);
        return symbol ? polc_make_status(POLC_INCOMPATIBLE, path,
                                         " has another ABI version; compile it again")
                      : polc_make_status(POLC_BAD_FILE, path, " is not a polc artifact");
    }
    out_artifact->api = api;
    out_artifact->info = api->info;
    out_artifact->handle = handle;
    return status;
}

/* Destroy its models first. */
static inline void polc_close(polc_artifact *artifact) {
    if (artifact && artifact->handle) {
        dlclose(artifact->handle);
        memset(artifact, 0, sizeof *artifact);
    }
}

/* The index of an entry, or -1. */
static inline int32_t polc_find_entry(const polc_info *info, const char *name) {
    for (int32_t i = 0; name && i < info->entry_count; i++)
        if (strcmp(info->entries[i]->name, name) == 0)
            return i;
    return -1;
}

/* The index of a name among an entry's inputs or outputs, or among the states; or -1. */
static inline int32_t polc_find_tensor(const polc_tensor_info *const *tensors, int32_t count,
                                       const char *name) {
    for (int32_t i = 0; name && i < count; i++)
        if (strcmp(tensors[i]->name, name) == 0)
            return i;
    return -1;
}

/* Row-major host memory of the type and the full shape that `info` gives. */
static inline polc_tensor polc_host_tensor(const polc_tensor_info *info, void *data) {
    polc_tensor tensor = {data, {POLC_CPU, 0}, info->ndim, info->dtype, info->shape, NULL, 0};
    return tensor;
}

/* ---- Models ---------------------------------------------------------------------------------- */

/* `options` may be NULL. With collectives, every rank calls this and gets rank 0's state. A forked
 * child creates its own models. */
static inline polc_status polc_create(const polc_artifact *artifact, const polc_options *options,
                                      polc_model **out_model) {
    if (!artifact || !artifact->api)
        return polc_make_status(POLC_INVALID_ARGUMENT, "the artifact", " is not open");
    return artifact->api->create(artifact->api, options, sizeof *options, out_model);
}

static inline void polc_destroy(polc_model *model) {
    if (model)
        model->api->destroy(model);
}

static inline const polc_info *polc_model_info(const polc_model *model) {
    return model->api->info;
}

/* Runs an entry and waits for it. Tensors are in the entry's order, and the inputs' shapes give the
 * bounds. An output may alias an input. An output whose `data` is NULL stays in the entry's own
 * buffer, as all do if `outputs` is NULL. */
static inline polc_status polc_call_index(polc_model *model, int32_t entry,
                                          const polc_tensor *inputs, int32_t input_count,
                                          const polc_tensor *outputs, int32_t output_count) {
    return POLC_DISPATCH(model, call(model, entry, inputs, input_count, outputs, output_count));
}

static inline polc_status polc_call(polc_model *model, const char *entry, const polc_tensor *inputs,
                                    int32_t input_count, const polc_tensor *outputs,
                                    int32_t output_count) {
    int32_t index = model ? polc_find_entry(model->api->info, entry) : 0;
    if (index < 0)
        return polc_make_status(POLC_INVALID_ARGUMENT, "no entry is named ",
                                entry ? entry : "NULL");
    return polc_call_index(model, index, inputs, input_count, outputs, output_count);
}

/* The same on row-major host arrays, with a value for each of the entry's bounds. */
static inline polc_status polc_call_dense(polc_model *model, int32_t entry,
                                          const void *const *inputs, void *const *outputs,
                                          const int64_t *bounds) {
    return POLC_DISPATCH(model, call_dense(model, entry, inputs, outputs, bounds));
}

/* Queues an entry, on device tensors, on the caller's CUstream (NULL is the default stream), and
 * does not wait. The stream may be capturing. polc_synchronize reports what went wrong meanwhile.
 * On the CPU it just calls. */
static inline polc_status polc_call_async(polc_model *model, int32_t entry,
                                          const polc_tensor *inputs, int32_t input_count,
                                          const polc_tensor *outputs, int32_t output_count,
                                          void *stream) {
    return POLC_DISPATCH(
        model, call_async(model, entry, inputs, input_count, outputs, output_count, stream));
}

static inline polc_status polc_synchronize(polc_model *model) {
    return POLC_DISPATCH(model, synchronize(model));
}

/* The entry's own buffer for a POLC_INPUT or a POLC_OUTPUT, on the model's device, with each bound
 * at its limit. Passing it to a call copies nothing. It holds good until the entry's next call.
 * With the role and index of a piece of state, that state itself, which never moves; a population's
 * has strides. After writing to it, call polc_seed or polc_write_state, so that nothing derived
 * from the old values is used. */
static inline polc_status polc_view(polc_model *model, int32_t entry, polc_role role, int32_t index,
                                    polc_tensor *out_tensor) {
    return POLC_DISPATCH(model, view(model, entry, role, index, out_tensor));
}

/* Copies state out, all of it from between the same two calls. */
static inline polc_status polc_read_state(polc_model *model, const polc_named_tensor *tensors,
                                          int32_t count) {
    return POLC_DISPATCH(model, read_state(model, tensors, count));
}

/* Copies state in: all of the tensors, or none if one is wrong. */
static inline polc_status polc_write_state(polc_model *model, const polc_named_tensor *tensors,
                                           int32_t count) {
    return POLC_DISPATCH(model, write_state(model, tensors, count));
}

/* Copies the state of `target` that lies under `names` ("actor", or "actor,norm.mean") from the
 * same names in `source`; NULL means all of the target's params and buffers. Other threads may be
 * calling either model: neither ever shows half an update. */
static inline polc_status polc_copy_state(polc_model *target, polc_model *source,
                                          const char *names) {
    return POLC_DISPATCH(target, copy_state(target, source, names));
}

/* Writes all state as a safetensors file, atomically. Ranks other than 0 write nothing. */
static inline polc_status polc_save(polc_model *model, const char *path) {
    return POLC_DISPATCH(model, save(model, path));
}

/* Reads a checkpoint or a file of weights: all of it, or nothing. `flags` is 0 or POLC_PARTIAL.
 * With collectives, every rank calls this and rank 0 reads the file. */
static inline polc_status polc_load(polc_model *model, const char *path, uint32_t flags) {
    return POLC_DISPATCH(model, load(model, path, flags));
}

/* Writes the inputs of a call as a safetensors file, from which `polc run --inputs` repeats it. */
static inline polc_status polc_save_inputs(polc_model *model, int32_t entry,
                                           const polc_tensor *inputs, int32_t input_count,
                                           const char *path) {
    return POLC_DISPATCH(model, save_inputs(model, entry, inputs, input_count, path));
}

/* Restarts the random streams. The rest of the state stays. */
static inline polc_status polc_seed(polc_model *model, uint64_t seed) {
    return POLC_DISPATCH(model, seed(model, seed));
}

/* Makes later calls of the entry add the time of each stage to `seconds`, which has an element for
 * each of the entry's cpu_stages or cuda_stages. NULL stops it. */
static inline polc_status polc_time_stages(polc_model *model, int32_t entry, double *seconds) {
    return POLC_DISPATCH(model, time_stages(model, entry, seconds));
}

/* ---- Members. A single model counts as having one, which is member 0 ------------------------- */

/* As polc_read_state and polc_write_state, on tensors without the population's dimension. */
static inline polc_status polc_read_member(polc_model *model, int32_t member,
                                           const polc_named_tensor *tensors, int32_t count) {
    return POLC_DISPATCH_NEWER(model, read_member, (model, member, tensors, count));
}

static inline polc_status polc_write_member(polc_model *model, int32_t member,
                                            const polc_named_tensor *tensors, int32_t count) {
    return POLC_DISPATCH_NEWER(model, write_member, (model, member, tensors, count));
}

/* As polc_copy_state, from one member to another, of the same model or not. NULL `names` means all
 * state, except that a member of a population keeps its own random streams. */
static inline polc_status polc_copy_member(polc_model *target, int32_t target_member,
                                           polc_model *source, int32_t source_member,
                                           const char *names) {
    return POLC_DISPATCH_NEWER(target, copy_member,
                               (target, target_member, source, source_member, names));
}

/* What the latest call, or polc_synchronize, met in this member: a bad index, a failed assertion or
 * a value that is not finite. The call's own status names only one member. */
static inline polc_status polc_member_status(polc_model *model, int32_t member) {
    return POLC_DISPATCH_NEWER(model, member_status, (model, member));
}

/* ---- Long calls ------------------------------------------------------------------------------ */

/* They are copied. NULL removes them. */
static inline polc_status polc_set_callbacks(polc_model *model, const polc_callbacks *callbacks) {
    return POLC_DISPATCH_NEWER(model, set_callbacks, (model, callbacks, sizeof *callbacks));
}

/* Asks the call that is under way, if any, to stop at the end of a step and give POLC_CANCELLED.
 * It does not wait, and may be called from any thread or from a signal handler. */
static inline void polc_cancel(polc_model *model) {
    if (model && POLC_HAS(model, cancel))
        model->api->cancel(model);
}

#ifdef __cplusplus
}
#endif

#endif

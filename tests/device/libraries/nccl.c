/* A stand-in for NCCL, for processes on one machine.
 *
 * The ranks share a memory file, named by the unique id. Each holds a lock on one of its bytes,
 * which tells the others that it lives. For a sum, each writes its values to its own part of the
 * file, and adds up all the parts in rank order once they are there. A rank is never more than one
 * sum ahead of another, so two parts each are enough. */
#include "tests/device/libraries/nccl.h"

#include "tests/device/driver/services.h"

#include <fcntl.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <time.h>
#include <unistd.h>

enum { MAX_RANKS = 64, PART_BITS = 32, PAUSE_NANOSECONDS = 200000, JOIN_SECONDS = 120 };
#define ID_PREFIX "/polc-test-nccl-"

typedef struct {
    uint64_t count;
    bool is_captured;
} Signature;

typedef struct {
    atomic_int claims;
    int rank_count, device;
    atomic_long sums_posted;
    Signature signatures[2];
} Rank;

typedef struct {
    atomic_int arrivals;
    atomic_bool has_failed;
    Rank ranks[MAX_RANKS];
} Group;

typedef struct {
    int file, rank, rank_count;
    Group *group;
    long sums_done;
    const void *posted_sum; /* The one in progress. */
    bool has_run;           /* Outside a capture. */
} Communicator;

typedef struct {
    ncclComm_t handle;
    const void *source;
    void *target;
    Signature signature;
} Sum;

static ncclResult_t finish_call(const Services *gpu) {
    switch (gpu->end()) {
    case CUDA_SUCCESS: return ncclSuccess;
    case CUDA_ERROR_INVALID_VALUE:
    case CUDA_ERROR_INVALID_HANDLE: return ncclInvalidArgument;
    case CUDA_ERROR_ILLEGAL_STATE: return ncclInvalidUsage;
    case CUDA_ERROR_OPERATING_SYSTEM: return ncclSystemError;
    default: return ncclUnhandledCudaError;
    }
}

const char *ncclGetErrorString(ncclResult_t result) {
    static const char *const texts[] = {
        "no error",         "unhandled cuda error", "unhandled system error", "internal error",
        "invalid argument", "invalid usage",        "a remote process exited"};
    return result <= ncclRemoteError ? texts[result] : "unknown result code";
}

static void pause_briefly(void) {
    nanosleep(&(struct timespec){.tv_nsec = PAUSE_NANOSECONDS}, NULL);
}

ncclResult_t ncclGetUniqueId(ncclUniqueId *id) {
    const Services *gpu = test_gpu_services();
    if (gpu->begin(__func__, BEFORE_INIT)) {
        struct timespec now;
        clock_gettime(CLOCK_REALTIME, &now);
        *id = (ncclUniqueId){0};
        snprintf(id->internal, sizeof id->internal, ID_PREFIX "%d-%ld-%ld", getpid(), now.tv_sec,
                 now.tv_nsec);
    }
    return finish_call(gpu);
}

static struct flock life_lock(int rank) {
    return (struct flock){.l_type = F_WRLCK, .l_whence = SEEK_SET, .l_start = rank, .l_len = 1};
}

static bool is_alive(const Communicator *self, int rank) {
    struct flock lock = life_lock(rank);
    return rank == self->rank || (fcntl(self->file, F_GETLK, &lock) == 0 && lock.l_type != F_UNLCK);
}

static void leave(void *contents) {
    const Communicator *self = contents;
    if (self->group)
        munmap(self->group, sizeof *self->group);
    if (self->file >= 0)
        close(self->file);
}

static bool open_group(Communicator *self, const char *name) {
    self->file = shm_open(name, O_RDWR | O_CREAT, 0600);
    if (self->file < 0 || posix_fallocate(self->file, 0, sizeof(Group)) != 0)
        return false;
    void *group = mmap(NULL, sizeof(Group), PROT_READ | PROT_WRITE, MAP_SHARED, self->file, 0);
    self->group = group == MAP_FAILED ? NULL : group;
    return self->group;
}

static void arrive(const Communicator *self, const char *name) {
    if (atomic_fetch_add(&self->group->arrivals, 1) + 1 >= self->rank_count)
        shm_unlink(name);
}

static bool check_group(const Services *gpu, const Communicator *self) {
    const CUresult misuse = CUDA_ERROR_ILLEGAL_STATE;
    const Rank *ranks = self->group->ranks;
    for (int i = 0; i < self->rank_count; i++) {
        if (!gpu->require(ranks[i].claims == 1 && ranks[i].rank_count == self->rank_count, misuse,
                          "the ranks disagree on who is rank %d, or on how many they are", i))
            return false;
        for (int j = 0; j < i; j++)
            if (!gpu->require(ranks[i].device != ranks[j].device, misuse,
                              "ranks %d and %d use the same GPU", j, i))
                return false;
    }
    return true;
}

static bool join_group(const Services *gpu, Communicator *self, const char *name) {
    if (!open_group(self, name))
        return gpu->require(false, CUDA_ERROR_OPERATING_SYSTEM, "cannot open %s", name);
    Group *group = self->group;
    Rank *own = &group->ranks[self->rank];
    struct flock lock = life_lock(self->rank);
    fcntl(self->file, F_SETLK, &lock);
    own->rank_count = self->rank_count;
    own->device = gpu->physical_device();
    own->claims++;
    arrive(self, name);
    time_t deadline = time(NULL) + JOIN_SECONDS;
    while (group->arrivals < self->rank_count && !group->has_failed && time(NULL) < deadline)
        pause_briefly();
    if (!gpu->require(!group->has_failed, CUDA_ERROR_OPERATING_SYSTEM, "another rank has failed"))
        return false;
    if (group->arrivals >= self->rank_count)
        return check_group(gpu, self);
    shm_unlink(name);
    return gpu->require(false, CUDA_ERROR_OPERATING_SYSTEM,
                        "some rank never joined; each needs a process of its own");
}

/* Lets the others fail too, and not wait. */
static void withdraw(int rank_count, const char *name) {
    Communicator self = {.rank_count = rank_count};
    if (open_group(&self, name)) {
        self.group->has_failed = true;
        arrive(&self, name);
    }
    leave(&self);
}

ncclResult_t ncclCommInitRank(ncclComm_t *comm, int rank_count, ncclUniqueId id, int rank) {
    const Services *gpu = test_gpu_services();
    bool is_id = strncmp(id.internal, ID_PREFIX, strlen(ID_PREFIX)) == 0 &&
                 !id.internal[sizeof id.internal - 1];
    *comm = NULL;
    if (gpu->begin(__func__, IN_CONTEXT | UNSAFE) &&
        gpu->require(is_id, CUDA_ERROR_INVALID_VALUE, "the id is not from ncclGetUniqueId") &&
        gpu->require(rank >= 0 && rank < rank_count && rank_count <= MAX_RANKS,
                     CUDA_ERROR_INVALID_VALUE, "there is no rank %d of %d", rank, rank_count)) {
        Communicator *self = gpu->create(OBJECT_COMMUNICATOR, sizeof *self, leave, comm);
        *self = (Communicator){.rank = rank, .rank_count = rank_count};
        if (!join_group(gpu, self, id.internal)) {
            gpu->destroy(*comm);
            *comm = NULL;
        }
    } else if (is_id) {
        withdraw(rank_count, id.internal);
    }
    return finish_call(gpu);
}

/* Ranks on one machine talk through memory, so NCCL does not learn that one has died. */
ncclResult_t ncclCommGetAsyncError(ncclComm_t comm, ncclResult_t *error) {
    const Services *gpu = test_gpu_services();
    const Communicator *self =
        gpu->begin(__func__, 0) ? gpu->find(OBJECT_COMMUNICATOR, comm) : NULL;
    if (self)
        *error = ncclSuccess;
    return finish_call(gpu);
}

/* Destroying finishes the sums in flight, and aborting drops them. */
static ncclResult_t end_communicator(const char *function, ncclComm_t comm, bool waits) {
    const Services *gpu = test_gpu_services();
    if (gpu->begin(function, IN_CONTEXT | RELEASES | UNSAFE) &&
        gpu->find(OBJECT_COMMUNICATOR, comm)) {
        gpu->require(!gpu->is_in_graph(comm), CUDA_ERROR_ILLEGAL_STATE,
                     "graphs must be destroyed before their communicator");
        if (waits)
            gpu->wait_for_device();
        gpu->destroy(comm);
    }
    return finish_call(gpu);
}

ncclResult_t ncclCommDestroy(ncclComm_t comm) {
    return end_communicator(__func__, comm, true);
}

ncclResult_t ncclCommAbort(ncclComm_t comm) {
    return end_communicator(__func__, comm, false);
}

static off_t part_of(const Communicator *self, int rank) {
    return (off_t)(1 + 2 * rank + self->sums_done % 2) << PART_BITS;
}

static WorkResult post(const Services *gpu, Communicator *self, const Sum *sum) {
    size_t bytes = sum->signature.count * sizeof(float);
    const void *values = gpu->access(sum->source, bytes, false, "the send buffer");
    if (!values)
        return WORK_FAULTED;
    if (pwrite(self->file, values, bytes, part_of(self, self->rank)) != (ssize_t)bytes)
        return gpu->fault("the ranks' memory file is full");
    Rank *own = &self->group->ranks[self->rank];
    own->signatures[self->sums_done % 2] = sum->signature;
    own->sums_posted++;
    self->posted_sum = sum;
    return WORK_DONE;
}

static WorkResult await_ranks(const Services *gpu, Communicator *self, const Sum *sum,
                              bool is_awaited) {
    WorkResult result = WORK_DONE;
    bool is_hopeless = false;
    for (int i = 0; i < self->rank_count; i++) {
        const Rank *rank = &self->group->ranks[i];
        bool lives = is_alive(self, i); /* First, since it may post and then leave. */
        const Signature *theirs = &rank->signatures[self->sums_done % 2];
        if (rank->sums_posted <= self->sums_done) {
            result = WORK_NOT_READY;
            is_hopeless |= !lives;
        } else if (theirs->count != sum->signature.count) {
            return gpu->fault("the ranks disagree on the count");
        } else if (theirs->is_captured != sum->signature.is_captured) {
            return gpu->fault("some ranks have captured this operation, and some have not");
        }
    }
    if (result == WORK_DONE)
        return result;
    if (is_hopeless && is_awaited)
        return gpu->fault(
            "a rank has gone, so this wait would never end; poll until a deadline, and abort");
    pause_briefly();
    return result;
}

static WorkResult add_parts(const Services *gpu, Communicator *self, const Sum *sum) {
    size_t count = sum->signature.count, bytes = count * sizeof(float);
    float *total = gpu->access(sum->target, bytes, true, "the receive buffer");
    if (!total)
        return WORK_FAULTED;
    float *part = malloc(bytes);
    bool is_read = part != NULL;
    for (int rank = 0; rank < self->rank_count && is_read; rank++) {
        is_read = pread(self->file, part, bytes, part_of(self, rank)) == (ssize_t)bytes;
        for (size_t i = 0; i < count && is_read; i++)
            total[i] = rank == 0 ? part[i] : total[i] + part[i];
    }
    free(part);
    self->sums_done++;
    self->posted_sum = NULL;
    gpu->counters->collectives_run++;
    return is_read ? WORK_DONE : gpu->fault("cannot read the ranks' memory file");
}

static WorkResult run_sum(void *arguments, bool is_awaited) {
    const Services *gpu = test_gpu_services();
    const Sum *sum = arguments;
    Communicator *self = gpu->find_if_alive(OBJECT_COMMUNICATOR, sum->handle);
    if (!self)
        return WORK_DONE; /* It was aborted. */
    if (self->posted_sum && self->posted_sum != sum)
        return gpu->fault("two operations of one communicator are unordered");
    WorkResult result = self->posted_sum ? WORK_DONE : post(gpu, self, sum);
    if (result == WORK_DONE)
        result = await_ranks(gpu, self, sum, is_awaited);
    return result == WORK_DONE ? add_parts(gpu, self, sum) : result;
}

ncclResult_t ncclAllReduce(const void *source, void *target, size_t count, ncclDataType_t type,
                           ncclRedOp_t operation, ncclComm_t comm, CUstream stream) {
    const Services *gpu = test_gpu_services();
    Communicator *self =
        gpu->begin(__func__, IN_CONTEXT) ? gpu->find(OBJECT_COMMUNICATOR, comm) : NULL;
    if (!self)
        return finish_call(gpu);
    Sum sum = {comm, source, target, {count, gpu->is_capturing(stream)}};
    uintptr_t distance = (uintptr_t)source - (uintptr_t)target, bytes = count * sizeof(float);
    if (gpu->require(type == ncclFloat32 && operation == ncclSum, CUDA_ERROR_INVALID_VALUE,
                     "only sums of float32 are modelled") &&
        gpu->require(distance == 0 || (distance >= bytes && -distance >= bytes),
                     CUDA_ERROR_INVALID_VALUE, "the buffers overlap, but not exactly") &&
        gpu->require(self->has_run || !sum.signature.is_captured, CUDA_ERROR_ILLEGAL_STATE,
                     "an operation must run once before it is captured") &&
        count > 0)
        self->has_run |=
            gpu->enqueue(stream, &(WorkOrder){"ncclAllReduce", run_sum, &sum, sizeof sum, comm});
    return finish_call(gpu);
}

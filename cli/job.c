#include "cli/job.h"

#include "base/numbers.h"
#include "cli/mpi/bridge.h"
#include "codegen/artifact/embedded.h"

#include <stdlib.h>

#ifdef POLC_MPI_BRIDGE
INCLUDE_BYTES(bridge, POLC_MPI_BRIDGE);

/* MPI's own plug-ins look for its symbols among the global ones. */
static const MpiBridge *load_bridge(Session *session) {
    const char *path =
        session_file_in_memory(session, bridge_start, (size_t)(bridge_end - bridge_start));
    void *handle = dlopen(path, RTLD_NOW | RTLD_GLOBAL);
    if (!handle)
        fail_at(session->compiler, NULL,
                "--mpi needs the MPI that polc was built with (on Debian, install openmpi-bin): %s",
                dlerror());
    return dlsym(handle, "polc_mpi_bridge");
}
#else
static const MpiBridge *load_bridge(Session *session) {
    fail_at(session->compiler, NULL,
            "this polc was built without MPI; install libopenmpi-dev and build polc again");
}
#endif

static const char *with_rank(Session *session, const char *path) {
    static const char mark[] = "{rank}";
    const char *at = path ? strstr(path, mark) : NULL;
    if (!at)
        return path;
    return string_format(session->compiler, "%.*s%d%s", (int)(at - path), path,
                         session->ranks->rank, with_rank(session, at + strlen(mark)));
}

static bool is_as_on_rank_0(const polc_collectives *ranks, const char *text) {
    uint64_t own = hash_bytes(HASH_START, text, strlen(text)), first = own;
    ranks->broadcast(ranks->context, &first, sizeof first, 0);
    return own == first;
}

/* One GPU for each rank on this machine, unless the launcher has shared them out already. */
static int32_t own_gpu(int place) {
    const char *visible = getenv("CUDA_VISIBLE_DEVICES");
    return visible && !strchr(visible, ',') ? 0 : place;
}

void job_join(Session *session) {
    Compiler *c = session->compiler;
    Options *options = &session->options;
    polc_collectives ranks;
    int place;
    session->mpi = load_bridge(session);
    if (!session->mpi->join(&ranks, &place))
        fail_at(c, NULL, "MPI could not start");
    session->ranks = COPY_ARRAY(c, &ranks, 1);
    session->gpu = own_gpu(place);

    long long calls = options->repeat ? options->repeat : 1;
    if (!is_as_on_rank_0(&ranks,
                         string_format(c, "%s %lld %d", options->entry, calls, !options->load)))
        fail_at(c, NULL, "rank %d differs from rank 0 in its entry, --repeat or --load",
                ranks.rank);
    options->inputs = with_rank(session, options->inputs);
    options->outputs = with_rank(session, options->outputs);
    if (is_as_on_rank_0(&ranks, options->outputs ? options->outputs : "") && ranks.rank != 0)
        options->outputs = NULL;
}

void job_leave(const Session *session) {
    session->mpi->leave();
}

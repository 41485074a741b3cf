#include "cli/job.h"

#include "base/numbers.h"
#include "runtime/polc_mpi.h"

#include <stdlib.h>

static const char *with_rank(Session *session, const char *path) {
    static const char mark[] = "{rank}";
    const char *at = path ? strstr(path, mark) : NULL;
    if (!at)
        return path;
    return string_format(session->compiler, "%.*s%d%s", (int)(at - path), path,
                         session->ranks->rank, with_rank(session, at + strlen(mark)));
}

static bool is_as_on_rank_0(const char *text) {
    uint64_t own = hash_bytes(HASH_START, text, strlen(text)), first = own;
    MPI_Bcast(&first, 1, MPI_UINT64_T, 0, MPI_COMM_WORLD);
    return own == first;
}

/* One GPU for each rank on this machine, unless the launcher has shared them out already. */
static int32_t own_gpu(void) {
    MPI_Comm machine;
    int place = 0;
    MPI_Comm_split_type(MPI_COMM_WORLD, MPI_COMM_TYPE_SHARED, 0, MPI_INFO_NULL, &machine);
    MPI_Comm_rank(machine, &place);
    MPI_Comm_free(&machine);
    const char *visible = getenv("CUDA_VISIBLE_DEVICES");
    return visible && !strchr(visible, ',') ? 0 : place;
}

void job_join(Session *session) {
    Compiler *c = session->compiler;
    Options *options = &session->options;
    int granted;
    if (MPI_Init_thread(NULL, NULL, MPI_THREAD_FUNNELED, &granted) != MPI_SUCCESS)
        fail_at(c, NULL, "MPI could not start");
    MPI_Comm *world = compiler_alloc(c, 1, sizeof(MPI_Comm));
    *world = MPI_COMM_WORLD;
    polc_collectives ranks = polc_mpi_collectives(world);
    session->ranks = COPY_ARRAY(c, &ranks, 1);
    session->gpu = own_gpu();

    long long calls = options->repeat ? options->repeat : 1;
    if (!is_as_on_rank_0(string_format(c, "%s %lld %d", options->entry, calls, !options->load)))
        fail_at(c, NULL, "rank %d differs from rank 0 in its entry, --repeat or --load",
                ranks.rank);
    options->inputs = with_rank(session, options->inputs);
    options->outputs = with_rank(session, options->outputs);
    if (is_as_on_rank_0(options->outputs ? options->outputs : "") && ranks.rank != 0)
        options->outputs = NULL;
}

void job_leave(void) {
    MPI_Finalize();
}

/* Graphs. A launch makes a task of each node, so only the edges order them. */
#include "tests/device/driver/driver.h"

#include "base/numbers.h"

#include <stdlib.h>

/* An executable graph is the same, with its last launch. The last node waits for all others. */
typedef struct {
    Task *last_launch;
    int count;
    Task *nodes[];
} Graph;

static void destroy_graph(void *contents) {
    Graph *graph = contents;
    task_release(graph->last_launch);
    for (int i = 0; i < graph->count; i++)
        task_release(graph->nodes[i]);
}

static void create(ObjectKind kind, Task *const *nodes, int count, void *out_handle) {
    Graph *graph =
        object_create(kind, sizeof *graph + count * sizeof *nodes, destroy_graph, out_handle);
    graph->count = count;
    for (int i = 0; i < count; i++)
        graph->nodes[i] = task_retain(nodes[i]);
}

/* True unless one path passes through all of the work. */
static bool has_parallel_work(Task *const *nodes, int count) {
    int64_t *depths = allocate_zeroed(count * sizeof *depths), total = 0;
    for (int i = 0; i < count; i++) {
        for (int j = 0; j < COUNT(nodes[i]->awaited); j++)
            if (nodes[i]->awaited[j])
                depths[i] = max_i64(depths[i], depths[nodes[i]->awaited[j]->node]);
        depths[i] += nodes[i]->work != NULL;
        total += nodes[i]->work != NULL;
    }
    bool is_parallel = depths[count - 1] < total;
    free(depths);
    return is_parallel;
}

void graph_create(Task *const *nodes, int count, CUgraph *out_graph) {
    driver.counters.parallel_graphs += has_parallel_work(nodes, count);
    create(OBJECT_GRAPH, nodes, count, out_graph);
}

bool graphs_use(const void *owner) {
    for (const Object *object = driver.objects; object; object = object->next) {
        if (object->kind != OBJECT_GRAPH && object->kind != OBJECT_EXECUTABLE)
            continue;
        const Graph *graph = object->contents;
        for (int i = 0; i < graph->count; i++)
            if (work_owner(graph->nodes[i]->work) == owner)
                return true;
    }
    return false;
}

CUresult cuGraphInstantiateWithFlags(CUgraphExec *phGraphExec, CUgraph hGraph,
                                     unsigned long long flags) {
    const Graph *graph =
        call_begin(__func__, IN_CONTEXT | ALLOCATES) ? object_find(OBJECT_GRAPH, hGraph) : NULL;
    if (graph && require_pointer(phGraphExec) &&
        require(flags == 0, CUDA_ERROR_NOT_SUPPORTED, "no flags are modelled"))
        create(OBJECT_EXECUTABLE, graph->nodes, graph->count, phGraphExec);
    return call_end();
}

static void launch(Graph *graph, Stream *stream) {
    stream_append(stream, NULL, graph->last_launch);
    Task **tasks = allocate_zeroed(graph->count * sizeof *tasks);
    for (int i = 0; i < graph->count; i++) {
        Task *const *awaited = graph->nodes[i]->awaited;
        tasks[i] =
            task_create(graph->nodes[i]->work, awaited[0] ? tasks[awaited[0]->node] : stream->last,
                        awaited[1] ? tasks[awaited[1]->node] : NULL);
    }
    stream_append(stream, NULL, tasks[graph->count - 1]);
    task_replace(&graph->last_launch, task_retain(stream->last));
    for (int i = 0; i < graph->count; i++)
        task_release(tasks[i]);
    free(tasks);
    driver.counters.graph_launches++;
}

CUresult cuGraphLaunch(CUgraphExec hGraphExec, CUstream hStream) {
    Stream *stream = call_begin(__func__, IN_CONTEXT) ? stream_find(hStream) : NULL;
    Graph *graph = stream ? object_find(OBJECT_EXECUTABLE, hGraphExec) : NULL;
    if (graph && capture_forbid(stream, CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED,
                                "a graph cannot be launched into a capture"))
        launch(graph, stream);
    return call_end();
}

CUresult cuGraphDestroy(CUgraph hGraph) {
    if (call_begin(__func__, RELEASES) && object_find(OBJECT_GRAPH, hGraph))
        object_destroy(hGraph);
    return call_end();
}

CUresult cuGraphExecDestroy(CUgraphExec hGraphExec) {
    if (call_begin(__func__, RELEASES) && object_find(OBJECT_EXECUTABLE, hGraphExec))
        object_destroy(hGraphExec);
    return call_end();
}

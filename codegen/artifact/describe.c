#include "codegen/artifact/describe.h"

#include "base/numbers.h"
#include "base/text.h"
#include "ir/faults.h"
#include "ir/plan/plan.h"
#include "runtime/cpu_code.h"

/* The runtime sees nothing of ir/, so it has its own names for what the two share. */
#define SAME(ours, theirs) _Static_assert((int)(ours) == (int)(theirs), #ours " is " #theirs)
SAME(CALL_FAULTS + FAULT_INDEX, WORD_BAD_INDEX);
SAME(CALL_FAULTS + FAULT_NOT_FINITE, WORD_NOT_FINITE);
SAME(CALL_FAULTS + FAULT_ASSERTION, WORD_ASSERTION);
SAME(FAULT_INDEX_BITS, MARK_INDEX_BITS);
SAME(CALL_RANK, WORD_RANK);
SAME(CALL_RANK_COUNT, WORD_RANK_COUNT);
SAME(CALL_BOUNDS, WORD_BOUNDS);
SAME(CALL_WORD_COUNT, WORD_COUNT);
SAME(MAX_RANK, DIMENSION_LIMIT);
SAME(MAX_LOOP_DEPTH, CPU_LOOP_DEPTH);

polc_dtype describe_dtype(Dtype dtype) {
    static const polc_dtype dtypes[] = {
        [F32] = {POLC_FLOAT, 32, 1},
        [I64] = {POLC_INT, 64, 1},
        [BOOL] = {POLC_BOOL, 8, 1},
        [U8] = {POLC_UINT, 8, 1},
    };
    return dtypes[dtype];
}

static const polc_role roles[] = {
    [STATE_PARAM] = POLC_PARAM,         [STATE_BUFFER] = POLC_BUFFER,
    [STATE_OPTIMIZER] = POLC_OPTIMIZER, [STATE_SEED] = POLC_SEED,
    [STATE_CALLS] = POLC_CALL_COUNT,    [STATE_SUPPLEMENT] = POLC_SUPPLEMENT,
};

Type public_type(Compiler *c, const char *name, Type type, int population) {
    Shape *shape = &type.shape;
    if (!population)
        return type;
    if (shape->rank == MAX_RANK)
        fail_at(c, NULL, "'%s' has %d dimensions, which leaves none for a population", name,
                MAX_RANK);
    memmove(shape->dims + 1, shape->dims, (size_t)shape->rank++ * sizeof *shape->dims);
    shape->dims[0] = (Dim){population};
    return type;
}

static polc_tensor_info *describe_tensor(Compiler *c, const char *name, polc_role role, Type member,
                                         int population) {
    Type whole = public_type(c, name, member, population);
    const Type *type = &whole;
    int rank = type->shape.rank;
    int64_t *shape = NEW_ARRAY(c, int64_t, rank);
    int32_t *bounds = NEW_ARRAY(c, int32_t, rank);
    for (int axis = 0; axis < rank; axis++) {
        shape[axis] = type->shape.dims[axis].size;
        bounds[axis] = type->shape.dims[axis].bound - 1;
    }
    polc_tensor_info *info = NEW(c, polc_tensor_info);
    *info = (polc_tensor_info){name, role, describe_dtype(type->dtype), rank, shape, bounds};
    info->bytes = shape_elements(&type->shape) * dtype_bytes(type->dtype);
    return info;
}

static const polc_tensor_info **describe_ports(Compiler *c, const Port *ports, int count,
                                               polc_role role, int population) {
    const polc_tensor_info **infos = NEW_ARRAY(c, const polc_tensor_info *, count);
    for (int i = 0; i < count; i++) {
        polc_tensor_info *info = describe_tensor(c, ports[i].name, role, ports[i].type, population);
        info->index_limit = ports[i].index_limit;
        infos[i] = info;
    }
    return infos;
}

static const polc_entry_info *describe_entry(Compiler *c, const Entry *entry, int population) {
    const polc_bound_info **bounds = NEW_ARRAY(c, const polc_bound_info *, entry->bounds.count);
    for (int i = 0; i < entry->bounds.count; i++) {
        polc_bound_info bound = {entry->bounds.items[i].name, entry->bounds.items[i].limit};
        bounds[i] = COPY_ARRAY(c, &bound, 1);
    }
    polc_entry_info info = {entry->name, entry->inputs.count, entry->outputs.count,
                            entry->bounds.count};
    info.inputs =
        describe_ports(c, entry->inputs.items, entry->inputs.count, POLC_INPUT, population);
    info.outputs =
        describe_ports(c, entry->outputs.items, entry->outputs.count, POLC_OUTPUT, population);
    info.bounds = bounds;
    return COPY_ARRAY(c, &info, 1);
}

static uint64_t hash_tensors(uint64_t hash, const polc_tensor_info *const *tensors, int32_t count) {
    for (int32_t i = 0; i < count; i++) {
        const polc_tensor_info *tensor = tensors[i];
        hash = hash_bytes(hash, tensor->name, strlen(tensor->name) + 1);
        hash = hash_int(hash_int(hash, tensor->dtype.code), tensor->ndim);
        for (int axis = 0; axis < tensor->ndim; axis++)
            hash = hash_int(hash_int(hash, tensor->shape[axis]), tensor->bounds[axis]);
    }
    return hash_int(hash, count);
}

/* Programs built with a generated header hold this, so it never changes. */
uint64_t signature_of(const polc_info *info) {
    uint64_t hash = HASH_START;
    for (int32_t i = 0; i < info->entry_count; i++) {
        const polc_entry_info *entry = info->entries[i];
        hash = hash_bytes(hash, entry->name, strlen(entry->name) + 1);
        hash = hash_tensors(hash, entry->inputs, entry->input_count);
        hash = hash_tensors(hash, entry->outputs, entry->output_count);
    }
    return hash;
}

polc_info *describe_program(Compiler *c, const Program *program, const char *name) {
    const polc_entry_info **entries = NEW_ARRAY(c, const polc_entry_info *, program->entries.count);
    for (int i = 0; i < program->entries.count; i++)
        entries[i] = describe_entry(c, program->entries.items[i], program->population);
    int state_count =
        program->printed_lines ? program->printed_lines->index : program->states.count;
    const polc_tensor_info **states = NEW_ARRAY(c, const polc_tensor_info *, state_count);
    for (int i = 0; i < state_count; i++) {
        const State *state = program->states.items[i];
        states[i] =
            describe_tensor(c, state->name, roles[state->role], state->type, program->population);
    }
    polc_info *info = NEW(c, polc_info);
    *info = (polc_info){.name = name,
                        .compiler_version = POLC_VERSION,
                        .entry_count = program->entries.count,
                        .state_count = state_count,
                        .entries = entries,
                        .states = states,
                        .features = program->population ? POLC_POPULATION : 0,
                        .population = program->population};
    info->signature = signature_of(info);
    return info;
}

/* A status has room for a few hundred characters in all. */
static const char *short_path(const Span *span) {
    enum { LONGEST_PATH = 120 };
    const char *path = span->source->path;
    return strlen(path) > LONGEST_PATH ? basename(path) : path;
}

const char *describe_place(Compiler *c, const Span *span) {
    if (!span)
        return "no particular line";
    const Span *place = span_in_user_source(span), *outermost = place;
    while (outermost->caller)
        outermost = outermost->caller;
    Text text = {c};
    text_printf(&text, "%s:%d:%d", short_path(place), place->line, place->column);
    if (outermost->source != place->source || outermost->line != place->line)
        text_printf(&text, " (called from %s:%d)", basename(outermost->source->path),
                    outermost->line);
    return text_string(&text);
}

const Site *describe_sites(Compiler *c, const Program *program) {
    Site *sites = NEW_ARRAY(c, Site, program->fault_sites.count);
    FOR_EACH (site, program->fault_sites) {
        const Node *node = site->node;
        Dim dim = indexed_dim(node);
        int64_t limit = dim.bound ? site->entry->bounds.items[dim.bound - 1].limit : 0;
        sites[node->attrs.site] = (Site){describe_place(c, node->span), node->attrs.message,
                                         dim.size, limit, dim.bound - 1};
    }
    return sites;
}

static LogRing describe_ring(const int64_t *offsets, const State *state) {
    const Shape *shape = &state->type.shape;
    int64_t row_elements = shape_elements(shape) / shape->dims[0].size;
    LogRing ring = {offsets[state->index], row_elements * dtype_bytes(state->type.dtype),
                    describe_dtype(state->type.dtype), shape->rank - 1};
    for (int axis = 0; axis < ring.ndim; axis++)
        ring.shape[axis] = shape->dims[axis + 1].size;
    return ring;
}

LogTables describe_logs(Compiler *c, const Program *program) {
    if (!program->printed_lines)
        return (LogTables){0};
    const int64_t *offsets = state_offsets(c, program);
    VEC(LogSite) sites = {0};
    FOR_EACH (log, program->logs) {
        VEC(LogRing) values = {0};
        FOR_EACH (value, log->values)
            PUSH(c, values, describe_ring(offsets, *value));
        PUSH(c, sites,
             (LogSite){log->message, offsets[log->count->index],
                       log->headers->type.shape.dims[0].size, describe_ring(offsets, log->headers),
                       values.items, log->entry});
    }
    return (LogTables){offsets[program->states.count] - offsets[program->printed_lines->index],
                       sites.count, sites.items};
}

const char *path_stem(Compiler *c, const char *path) {
    const char *name = basename(path), *dot = strrchr(name, '.');
    return dot && dot != name ? string_format(c, "%.*s", (int)(dot - name), name) : name;
}

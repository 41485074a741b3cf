/* Copies state between instances. The source may be of another release, so it is reached only
 * through its table. The two locks are never held together, so opposite copies cannot deadlock. */
#include "runtime/model.h"

enum { TENSOR_ALIGNMENT = 8 };

/* One of the comma-separated names. */
typedef struct {
    const char *start;
    size_t length;
} Prefix;

/* Gives the first name of the list, and moves the list on, to NULL after its last. */
static Prefix next_prefix(const char **names) {
    const char *start = *names + strspn(*names, " ");
    const char *comma = strchr(start, ',');
    size_t length = comma ? (size_t)(comma - start) : strlen(start);
    while (length && start[length - 1] == ' ')
        length--;
    *names = comma ? comma + 1 : NULL;
    return (Prefix){start, length};
}

static bool lies_under(const char *name, Prefix prefix) {
    return strncmp(name, prefix.start, prefix.length) == 0 &&
           (name[prefix.length] == '\0' || name[prefix.length] == '.');
}

typedef struct {
    polc_model *target, *source;
    int32_t target_member, source_member; /* Or both ALL_MEMBERS. */
    const char *names;
} Copy;

static bool is_selected(const Copy *copy, const polc_tensor_info *state) {
    if (!copy->names && copy->target_member == ALL_MEMBERS)
        return state->role == POLC_PARAM || state->role == POLC_BUFFER;
    /* A clone that drew what its original draws would never differ from it. */
    if (!copy->names)
        return !is_random_state(state) || !polc_population(polc_model_info(copy->target));
    for (const char *names = copy->names; names;)
        if (lies_under(state->name, next_prefix(&names)))
            return true;
    return false;
}

static bool check_names(const polc_info *info, const char *names, polc_status *status) {
    while (names) {
        Prefix prefix = next_prefix(&names);
        int32_t i = 0;
        while (i < info->state_count && !lies_under(info->states[i]->name, prefix))
            i++;
        if (i == info->state_count)
            return FAIL(status, POLC_INVALID_ARGUMENT, "%s has no state under '%.*s'", info->name,
                        (int)prefix.length, prefix.start);
    }
    return true;
}

static polc_tensor_info copied_part(const Copy *copy, int32_t index) {
    const polc_info *info = polc_model_info(copy->target);
    const polc_tensor_info *state = info->states[index];
    return copy->target_member == ALL_MEMBERS ? *state : member_tensor(info, state);
}

static size_t padded(int64_t bytes) {
    return ((size_t)bytes + TENSOR_ALIGNMENT - 1) / TENSOR_ALIGNMENT * TENSOR_ALIGNMENT;
}

static bool reserve(CopyBuffer *buffer, const Copy *copy, polc_status *status) {
    const polc_info *info = polc_model_info(copy->target);
    size_t table = (size_t)info->state_count * sizeof *buffer->tensors, needed = table;
    for (int32_t i = 0; i < info->state_count; i++)
        needed += is_selected(copy, info->states[i]) ? padded(copied_part(copy, i).bytes) : 0;
    if (needed <= buffer->capacity)
        return true;
    heap_clear(&buffer->heap);
    buffer->capacity = 0;
    buffer->tensors = heap_allocate(&buffer->heap, needed, status);
    if (!buffer->tensors)
        return false;
    buffer->bytes = (char *)buffer->tensors + table;
    buffer->capacity = needed;
    return true;
}

/* An older source has fewer supplements, and one with other entries has other counts of calls. */
static bool may_be_left_out(const Copy *copy, const polc_tensor_info *state) {
    const polc_info *source = polc_model_info(copy->source);
    return (state->role == POLC_SUPPLEMENT || (!copy->names && is_random_state(state))) &&
           polc_find_tensor(source->states, source->state_count, state->name) < 0;
}

static int32_t lay_out(CopyBuffer *buffer, const Copy *copy) {
    int32_t count = 0;
    char *next = buffer->bytes;
    for (int32_t i = 0; i < polc_model_info(copy->target)->state_count; i++) {
        polc_tensor_info state = copied_part(copy, i);
        if (!is_selected(copy, &state) || may_be_left_out(copy, &state))
            continue;
        buffer->tensors[count++] = (polc_named_tensor){state.name, polc_host_tensor(&state, next)};
        next += padded(state.bytes);
    }
    return count;
}

static polc_status copy_through(CopyBuffer *buffer, const Copy *copy) {
    polc_status status;
    if (!reserve(buffer, copy, &status))
        return status;
    int32_t count = lay_out(buffer, copy);
    const polc_named_tensor *tensors = buffer->tensors;
    bool is_whole = copy->target_member == ALL_MEMBERS;
    status = is_whole || !polc_population(polc_model_info(copy->source))
                 ? polc_read_state(copy->source, tensors, count)
                 : polc_read_member(copy->source, copy->source_member, tensors, count);
    if (status.code == POLC_OK)
        return is_whole ? polc_write_state(copy->target, tensors, count)
                        : polc_write_member(copy->target, copy->target_member, tensors, count);
    status_set(&status, status.code, "in the source of the copy, %s", status.message);
    return status;
}

static polc_status make_copy(const Copy *copy) {
    Model *model = (Model *)copy->target;
    polc_status status;
    if (!copy->source)
        return polc_make_status(POLC_INVALID_ARGUMENT, "in the source of the copy, the model",
                                " is NULL");
    if (!model_is_usable(model, &status) || !check_names(model->info, copy->names, &status))
        return status;
    lock_take(&model->copies.lock);
    status = copy_through(&model->copies, copy);
    lock_give(&model->copies.lock);
    return status;
}

polc_status polc_runtime_copy_state(polc_model *target, polc_model *source, const char *names) {
    return make_copy(&(Copy){target, source, ALL_MEMBERS, ALL_MEMBERS, names});
}

polc_status polc_runtime_copy_member(polc_model *target, int32_t target_member, polc_model *source,
                                     int32_t source_member, const char *names) {
    polc_status status;
    if (!check_member(polc_model_info(target), target_member, &status) ||
        (source && !check_member(polc_model_info(source), source_member, &status)))
        return status;
    return make_copy(&(Copy){target, source, target_member, source_member, names});
}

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

static bool is_selected(const polc_tensor_info *state, const char *names) {
    if (!names)
        return state->role == POLC_PARAM || state->role == POLC_BUFFER;
    while (names)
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

static size_t padded_bytes(const polc_tensor_info *state) {
    return ((size_t)state->bytes + TENSOR_ALIGNMENT - 1) / TENSOR_ALIGNMENT * TENSOR_ALIGNMENT;
}

static bool reserve(CopyBuffer *buffer, const polc_info *info, const char *names,
                    polc_status *status) {
    size_t table = (size_t)info->state_count * sizeof *buffer->tensors, needed = table;
    for (int32_t i = 0; i < info->state_count; i++)
        needed += is_selected(info->states[i], names) ? padded_bytes(info->states[i]) : 0;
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

static int32_t lay_out(CopyBuffer *buffer, const polc_info *info, const polc_info *source,
                       const char *names) {
    int32_t count = 0;
    char *next = buffer->bytes;
    for (int32_t i = 0; i < info->state_count; i++) {
        const polc_tensor_info *state = info->states[i];
        if (!is_selected(state, names) ||
            (state->role == POLC_SUPPLEMENT &&
             polc_find_tensor(source->states, source->state_count, state->name) < 0))
            continue;
        buffer->tensors[count++] = (polc_named_tensor){state->name, polc_host_tensor(state, next)};
        next += padded_bytes(state);
    }
    return count;
}

static polc_status copy_through(CopyBuffer *buffer, polc_model *target, polc_model *source,
                                const char *names) {
    polc_status status;
    if (!reserve(buffer, target->api->info, names, &status))
        return status;
    const polc_info *info = target->api->info;
    int32_t count = lay_out(buffer, info, source ? polc_model_info(source) : info, names);
    status = polc_read_state(source, buffer->tensors, count);
    if (status.code == POLC_OK)
        return polc_write_state(target, buffer->tensors, count);
    status_set(&status, status.code, "in the source of the copy, %s", status.message);
    return status;
}

polc_status polc_runtime_copy_state(polc_model *target, polc_model *source, const char *names) {
    Model *model = (Model *)target;
    polc_status status;
    if (!model_is_usable(model, &status) || !check_names(model->info, names, &status))
        return status;
    lock_take(&model->copies.lock);
    status = copy_through(&model->copies, target, source, names);
    lock_give(&model->copies.lock);
    return status;
}

#include "runtime/weights.h"

#include "runtime/arguments.h"

enum { NO_STATE = -1 };

typedef struct {
    const polc_info *info;
    const TensorFile *file;
    Heap *heap;
    polc_status *status;
    /* The file is the state_dict of the module whose name, with its dot, this starts with. */
    const char *module;
    size_t module_length;
    const StoredTensor **sources; /* By state. */
} Matcher;

static bool starts_with(const char *text, const char *start) {
    return strncmp(text, start, strlen(start)) == 0;
}

/* torch.compile and DistributedDataParallel each add a step to the names of what they wrap. */
static bool is_named(const char *state, const char *key) {
    for (;;) {
        size_t step = strcspn(key, ".") + 1;
        bool is_wrapper = starts_with(key, "_orig_mod.") || starts_with(key, "module.");
        if (strncmp(state, key, step) == 0 && !key[step - 1])
            return true;
        if (strncmp(state, key, step) == 0)
            state += step;
        else if (!is_wrapper)
            return false;
        key += step;
    }
}

/* PyTorch counts an optimizer's steps beside each param, as in opt.actor.0.weight.step. */
static bool is_step_of(const polc_tensor_info *state, const char *key) {
    const char *last = strrchr(state->name, '.'), *key_last = strrchr(key, '.');
    return state->role == POLC_OPTIMIZER && last && strcmp(last, ".step") == 0 && key_last &&
           strcmp(key_last, ".step") == 0 &&
           strncmp(state->name, key, (size_t)(last - state->name) + 1) == 0;
}

static int32_t find_state(const Matcher *m, const char *key) {
    int32_t found = NO_STATE;
    for (int32_t i = 0; i < m->info->state_count; i++) {
        const polc_tensor_info *state = m->info->states[i];
        if (strncmp(state->name, m->module, m->module_length) != 0)
            continue;
        if (strcmp(state->name + m->module_length, key) == 0)
            return i;
        if (found == NO_STATE &&
            (is_named(state->name + m->module_length, key) || is_step_of(state, key)))
            found = i;
    }
    return found;
}

/* Under its own name, or one that is tied to it. */
static int32_t find_state_of(const Matcher *m, const StoredTensor *tensor) {
    int32_t state = find_state(m, tensor->name);
    for (int32_t i = 0; state == NO_STATE && i < m->file->note_count; i++)
        if (strcmp(m->file->notes[i].value, tensor->name) == 0)
            state = find_state(m, m->file->notes[i].key);
    return state;
}

static int32_t count_known(const Matcher *m, int32_t enough) {
    int32_t known = 0;
    for (int32_t i = 0; known < enough && i < m->file->count; i++)
        known += find_state_of(m, &m->file->tensors[i]) != NO_STATE;
    return known;
}

/* A module's own state_dict lacks the module's name. It is the one that has most of the file. */
static bool choose_module(Matcher *m) {
    if (m->file->format || count_known(m, 1))
        return true;
    Matcher best = *m, rival = *m;
    int32_t most = 0;
    for (int32_t i = 0; i < m->info->state_count; i++) {
        const char *name = m->info->states[i]->name,
                   *previous = i ? m->info->states[i - 1]->name : "";
        for (const char *dot = strchr(name, '.'); dot; dot = strchr(dot + 1, '.')) {
            Matcher here = *m;
            here.module = name;
            here.module_length = (size_t)(dot + 1 - name);
            bool is_new = strncmp(name, previous, here.module_length) != 0 &&
                          strncmp(name, best.module, here.module_length) != 0;
            int32_t known = is_new ? count_known(&here, INT32_MAX) : 0;
            if (known && known >= most) {
                rival = known == most ? best : *m;
                best = here;
                most = known;
            }
        }
    }
    *m = best;
    return !rival.module_length ||
           FAIL(m->status, POLC_INVALID_ARGUMENT,
                "%s has no state named '%s'; start each name with its module's, such as '%.*s' or "
                "'%.*s'",
                m->info->name, m->file->tensors->name, (int)rival.module_length, rival.module,
                (int)best.module_length, best.module);
}

static bool are_equal(const StoredTensor *a, const StoredTensor *b) {
    return dtype_equal(a->dtype, b->dtype) && a->bytes == b->bytes &&
           memcmp(a->data, b->data, (size_t)a->bytes) == 0;
}

static bool set_source(Matcher *m, int32_t state, const StoredTensor *tensor) {
    const StoredTensor *earlier = m->sources[state];
    m->sources[state] = tensor;
    return !earlier || are_equal(earlier, tensor) ||
           FAIL(m->status, POLC_INVALID_ARGUMENT, "'%s' and '%s' are both state '%s', but differ",
                earlier->name, tensor->name, m->info->states[state]->name);
}

/* Of tensors that are tied, safetensors saves one, and notes that the others are the same. */
static void add_tied_sources(Matcher *m) {
    for (int32_t i = 0; i < m->file->note_count; i++) {
        const StoredTensor *kept = tensor_file_find(m->file, m->file->notes[i].value);
        int32_t state = kept ? find_state(m, m->file->notes[i].key) : NO_STATE;
        if (state != NO_STATE && !m->sources[state])
            m->sources[state] = kept;
    }
}

/* Weights from elsewhere know nothing of polc's random state. */
static const polc_tensor_info *first_missing(const Matcher *m, bool needs_random) {
    for (int32_t i = 0; i < m->info->state_count; i++) {
        const polc_tensor_info *state = m->info->states[i];
        if (!m->sources[i] && state->role != POLC_SUPPLEMENT &&
            (needs_random || !is_random_state(state)))
            return state;
    }
    return NULL;
}

/* As tied weights are, when each has been saved. Equal zeros prove nothing. */
static bool is_repeat(const Matcher *m, const StoredTensor *tensor) {
    bool is_zero =
        !tensor->data[0] && memcmp(tensor->data, tensor->data + 1, (size_t)tensor->bytes - 1) == 0;
    for (int32_t i = 0; !is_zero && !m->file->format && i < m->info->state_count; i++)
        if (m->sources[i] && are_equal(m->sources[i], tensor))
            return true;
    return false;
}

static bool has_any_source(const Matcher *m) {
    for (int32_t i = 0; i < m->info->state_count; i++)
        if (m->sources[i] && !is_random_state(m->info->states[i]))
            return true;
    return false;
}

/* A name that the model lacks is probably misspelt, unless polc wrote it or nothing is missing. */
static bool check_extras(const Matcher *m, const bool *is_used, bool is_partial) {
    bool is_complete = !first_missing(m, false);
    bool may_be_left = has_any_source(m) && (is_complete || m->file->format);
    for (int32_t i = 0; !(is_partial && may_be_left) && i < m->file->count; i++)
        if (!is_used[i] && !(is_complete && is_repeat(m, &m->file->tensors[i])))
            return FAIL(m->status, POLC_INVALID_ARGUMENT, "%s has no state named '%s'%s",
                        m->info->name, m->file->tensors[i].name,
                        may_be_left ? "; a partial load (--partial, POLC_PARTIAL) would take only "
                                      "what it has"
                                    : "");
    return true;
}

static bool find_sources(Matcher *m, bool is_partial) {
    const TensorFile *file = m->file;
    bool *is_used = heap_allocate(m->heap, (size_t)file->count, m->status);
    if (!is_used || !choose_module(m))
        return false;
    for (int32_t i = 0; i < m->info->state_count; i++) {
        m->sources[i] = tensor_file_find(file, m->info->states[i]->name);
        if (m->sources[i])
            is_used[m->sources[i] - file->tensors] = true;
    }
    for (int32_t i = 0; i < file->count; i++) {
        int32_t state = is_used[i] ? NO_STATE : find_state_of(m, &file->tensors[i]);
        is_used[i] |= state != NO_STATE || file->tensors[i].bytes == 0;
        if (state != NO_STATE && !set_source(m, state, &file->tensors[i]))
            return false;
    }
    add_tied_sources(m);
    if (!check_extras(m, is_used, is_partial))
        return false;
    const polc_tensor_info *missing = is_partial ? NULL : first_missing(m, file->format);
    return !missing || FAIL(m->status, POLC_INVALID_ARGUMENT,
                            "state '%s' is missing; a partial load (--partial, POLC_PARTIAL) would "
                            "keep its value",
                            missing->name);
}

static const void *value_of(const Matcher *m, const polc_tensor_info *state,
                            const StoredTensor *tensor) {
    bool fits = tensor->ndim == state->ndim &&
                (!m->file->format || dtype_equal(tensor->dtype, state->dtype));
    for (int axis = 0; fits && axis < state->ndim; axis++)
        fits = tensor->shape[axis] == state->shape[axis];
    double misfit = 0;
    bool holds_misfit = fits && !stored_tensor_fits(tensor, state->dtype, &misfit);
    if (fits && !holds_misfit)
        return stored_tensor_as(tensor, state->dtype, m->heap, m->status);
    status_set(m->status, POLC_INVALID_ARGUMENT, "state '%s' must be %s, but is %s", state->name,
               info_text(state, NULL).text,
               type_text(tensor->dtype, tensor->ndim, tensor->shape).text);
    if (!fits && polc_population(m->info) && tensor->ndim == state->ndim - 1)
        status_set(m->status, m->status->code,
                   "%s; load a single model's file into a single model, and copy that to a member",
                   m->status->message);
    if (!fits && state->role == POLC_SEED && tensor->ndim > state->ndim)
        status_set(m->status, m->status->code,
                   "%s; load a population's file into a population, and copy a member out of that",
                   m->status->message);
    if (holds_misfit)
        status_set(m->status, m->status->code, "%s and holds %.17g", m->status->message, misfit);
    return NULL;
}

const void **match_states(const polc_info *info, const TensorFile *file, bool is_partial,
                          Heap *heap, polc_status *status) {
    size_t count = (size_t)info->state_count;
    Matcher m = {info, file, heap, status, ""};
    m.sources = heap_allocate(heap, count * sizeof(const StoredTensor *), status);
    const void **values = m.sources ? heap_allocate(heap, count * sizeof *values, status) : NULL;
    if (!values || !find_sources(&m, is_partial))
        return NULL;
    for (int32_t i = 0; i < info->state_count; i++) {
        const polc_tensor_info *state = info->states[i];
        if (m.sources[i])
            values[i] = value_of(&m, state, m.sources[i]);
        else if (state->role == POLC_SUPPLEMENT && !is_partial)
            values[i] = heap_allocate(heap, (size_t)state->bytes, status);
        else
            continue;
        if (!values[i])
            return NULL;
    }
    return values;
}

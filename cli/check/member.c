#include "cli/check/member.h"

#include "cli/batch.h"
#include "codegen/artifact/describe.h"
#include "runtime/operand.h"

typedef struct {
    polc_model handle; /* First, so that the checker's pointer is one to this. */
    polc_api api;
    polc_model *population;
    int32_t member;
    Batch *batches; /* The population's, by entry. */
} Member;

static const polc_tensor_info *const *member_tensors(Compiler *c, const polc_info *info,
                                                     const polc_tensor_info *const *wholes,
                                                     int32_t count) {
    const polc_tensor_info **parts = NEW_ARRAY(c, const polc_tensor_info *, count);
    for (int32_t i = 0; i < count; i++) {
        polc_tensor_info part = member_tensor(info, wholes[i]);
        parts[i] = COPY_ARRAY(c, &part, 1);
    }
    return parts;
}

static const polc_info *member_info(Compiler *c, const polc_info *whole) {
    const polc_entry_info **entries = NEW_ARRAY(c, const polc_entry_info *, whole->entry_count);
    for (int32_t i = 0; i < whole->entry_count; i++) {
        polc_entry_info entry = *whole->entries[i];
        entry.inputs = member_tensors(c, whole, entry.inputs, entry.input_count);
        entry.outputs = member_tensors(c, whole, entry.outputs, entry.output_count);
        entries[i] = COPY_ARRAY(c, &entry, 1);
    }
    polc_info *info = COPY_ARRAY(c, whole, 1);
    info->features &= ~(uint32_t)POLC_POPULATION;
    info->entries = entries;
    info->states = member_tensors(c, whole, whole->states, whole->state_count);
    info->signature = signature_of(info);
    return info;
}

static size_t tensor_bytes(const polc_tensor *tensor) {
    return (size_t)(tensor_elements(tensor) * element_bytes(tensor->dtype));
}

static void take_shape(polc_tensor *whole, const polc_tensor *part) {
    memcpy((int64_t *)whole->shape + 1, part->shape, (size_t)part->ndim * sizeof *part->shape);
}

/* The others get the same elements, moved round by one: still valid, and unlike the member's. */
static void spread_input(const Member *self, const polc_tensor *part, polc_tensor *whole) {
    size_t bytes = tensor_bytes(part);
    take_shape(whole, part);
    for (int64_t member = 0; member < whole->shape[0]; member++) {
        size_t shift = member == self->member ? 0 : (size_t)element_bytes(part->dtype);
        char *target = (char *)whole->data + (size_t)member * bytes;
        memcpy(target, (char *)part->data + shift, bytes - shift);
        memcpy(target + bytes - shift, part->data, shift);
    }
}

static bool has_any_fault(polc_model *population) {
    for (int32_t member = 0; member < polc_model_info(population)->population; member++)
        if (polc_member_status(population, member).code != POLC_OK)
            return true;
    return false;
}

static polc_status call(polc_model *handle, int32_t entry, const polc_tensor *inputs,
                        int32_t input_count, const polc_tensor *outputs, int32_t output_count) {
    const Member *self = (Member *)handle;
    const Batch *all = &self->batches[entry];
    for (int32_t i = 0; i < input_count; i++)
        spread_input(self, &inputs[i], &all->inputs[i]);
    for (int32_t i = 0; i < output_count; i++)
        take_shape(&all->outputs[i], &outputs[i]);
    polc_status status = polc_call_index(self->population, entry, all->inputs, input_count,
                                         all->outputs, output_count);
    if (status.code != POLC_OK && !has_any_fault(self->population))
        return status;
    for (int32_t i = 0; i < output_count; i++) {
        size_t bytes = tensor_bytes(&outputs[i]);
        memcpy(outputs[i].data, (char *)all->outputs[i].data + (size_t)self->member * bytes, bytes);
    }
    return polc_member_status(self->population, self->member);
}

static polc_status read_state(polc_model *handle, const polc_named_tensor *tensors, int32_t count) {
    const Member *self = (Member *)handle;
    return polc_read_member(self->population, self->member, tensors, count);
}

static polc_status write_state(polc_model *handle, const polc_named_tensor *tensors,
                               int32_t count) {
    const Member *self = (Member *)handle;
    return polc_write_member(self->population, self->member, tensors, count);
}

Session member_session(const Session *session, int32_t member) {
    Compiler *c = session->compiler;
    const polc_info *info = session->artifact.info;
    Session own = {c, session->options, .colour = session->colour, .artifact = session->artifact,
                   .model = session->model};
    if (!polc_population(info))
        return own;
    Member *self = NEW(c, Member);
    *self = (Member){*session->model, .population = session->model, .member = member,
                     .batches = NEW_ARRAY(c, Batch, info->entry_count)};
    for (int32_t i = 0; i < info->entry_count; i++)
        self->batches[i] = batch_new(&own, i);
    self->api = (polc_api){.info = member_info(c, info),
                           .call = call,
                           .read_state = read_state,
                           .write_state = write_state};
    self->handle.api = &self->api;
    own.artifact.info = self->api.info;
    own.model = &self->handle;
    own.options.seed += (uint64_t)member;
    return own;
}

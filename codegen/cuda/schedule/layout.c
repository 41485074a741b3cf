/* Where things lie: an entry's ports, each member's part of a buffer, and a block's shared memory.
 */
#include "codegen/cuda/schedule/launch.h"

enum { PORT_ALIGNMENT = 128, SHARED_ALIGNMENT = 128 };
enum {
    WORDS_BYTES = CALL_WORD_COUNT * sizeof(int64_t),
    FAULTS_BYTES = FAULT_COUNT * sizeof(int64_t)
};

static Address member_address(const LaunchList *list, CudaMemory memory, int64_t offset,
                              int64_t member_bytes) {
    return (Address){memory, offset, list->machine->members > 1 ? member_bytes : 0};
}

Address words_address(const LaunchList *list) {
    return member_address(list, CUDA_PORTS, list->code.words_offset, WORDS_BYTES);
}

Address faults_address(const LaunchList *list) {
    return member_address(list, CUDA_PORTS, list->code.faults_offset, FAULTS_BYTES);
}

static int64_t port_bytes(const Port *port) {
    return shape_elements(&port->type.shape) * dtype_bytes(port->type.dtype);
}

Address buffer_address(const LaunchList *list, const Buffer *buffer) {
    const Entry *entry = list->plan->entry;
    int index = buffer->index;
    switch (buffer->space) {
    case SPACE_INPUT:
        return member_address(list, CUDA_PORTS, list->code.input_offsets[index],
                              port_bytes(&entry->inputs.items[index]));
    case SPACE_OUTPUT:
        return member_address(list, CUDA_PORTS, list->code.output_offsets[index],
                              port_bytes(&entry->outputs.items[index]));
    case SPACE_CALL:
        return member_address(list, CUDA_PORTS, list->code.words_offset + buffer->offset,
                              WORDS_BYTES);
    case SPACE_STATE:
        return member_address(list, CUDA_STATE, buffer->offset, list->machine->state_bytes);
    case SPACE_CONSTANT: return (Address){CUDA_CONSTANTS, buffer->offset};
    case SPACE_LOCAL:
    case SPACE_PROLOGUE: return (Address){CUDA_SCRATCH, buffer->offset};
    case SPACE_SCRATCH:
    case SPACE_CACHE: break;
    }
    return member_address(list, CUDA_SCRATCH, buffer->offset, member_scratch_bytes(list->plan));
}

int64_t workspace_offset(const Launch *launch, const Task *task) {
    return round_up(launch->prologue ? launch->prologue->local_bytes : 0, SHARED_ALIGNMENT) +
           round_up(task ? task->local_bytes : 0, SHARED_ALIGNMENT);
}

static const int64_t *place_ports(Compiler *c, const Port *ports, int count, int members,
                                  int64_t *end) {
    int64_t *offsets = NEW_ARRAY(c, int64_t, count + 1);
    for (int i = 0; i < count; i++) {
        offsets[i] = round_up(*end, PORT_ALIGNMENT);
        *end = offsets[i] + members * port_bytes(&ports[i]);
    }
    return offsets;
}

static void note_words(Kernel *kernel, int64_t repeats, void *context) {
    (void)repeats;
    CudaEntry *code = context;
    FOR_EACH (access, kernel->accesses) {
        const Buffer *buffer = access->buffer;
        bool is_word = buffer && buffer->space == SPACE_CALL;
        code->reads_words |= is_word;
        code->reads_faults |= is_word && buffer->index < CALL_FAULTS + FAULT_COUNT;
    }
    code->can_fault |= kernel_can_fault(kernel);
}

CudaEntry lay_out_ports(Compiler *c, const EntryPlan *plan, int members) {
    const Entry *entry = plan->entry;
    CudaEntry code = {.reads_words = entry->bounds.count > 0, .counted_steps = plan->counted_steps};
    int64_t end = 0;
    code.input_offsets = place_ports(c, entry->inputs.items, entry->inputs.count, members, &end);
    code.words_offset = round_up(end, PORT_ALIGNMENT);
    end = code.words_offset + (int64_t)members * WORDS_BYTES;
    code.faults_offset = round_up(end, PORT_ALIGNMENT);
    end = code.faults_offset + (int64_t)members * FAULTS_BYTES;
    code.output_offsets = place_ports(c, entry->outputs.items, entry->outputs.count, members, &end);
    code.port_bytes = end;
    stages_visit(&plan->stages, note_words, &code);
    return code;
}

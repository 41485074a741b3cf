/* State is constant arrays, and all else that a call needs is on its stack. Outputs are made there
 * too, and copied out last, so that one may be NULL or lie where an input does. */
#include "codegen/c/printer.h"

#include "base/numbers.h"
#include "ir/print.h"

#include <inttypes.h>
#include <stdlib.h>

typedef struct {
    const Buffer *buffer;
    int64_t start; /* In bytes, as if scratch, local memory and the outputs followed each other. */
} Placed;

typedef VEC(Placed) PlacedBuffers;

static void note_used(Buffer *buffer, bool writes, void *is_used) {
    (void)writes;
    ((bool *)is_used)[buffer->id] = true;
}

static int by_type_and_start(const void *first, const void *second) {
    const Placed *a = first, *b = second;
    if (a->buffer->dtype != b->buffer->dtype)
        return (int)a->buffer->dtype - (int)b->buffer->dtype;
    return a->start != b->start ? (a->start > b->start ? 1 : -1) : a->buffer->id - b->buffer->id;
}

/* C lets memory have one type, so each type gets an array: the plan's layout, without the stretches
 * in which no buffer of that type ever lies. */
static void declare_array(Printer *p, const Placed *first, const Placed *end) {
    Dtype dtype = first->buffer->dtype;
    const char *type = dtype_c_name(dtype), *array = local_name(p, "work_%s", dtype_name(dtype));
    Text pointers = {p->compiler};
    int64_t skipped = 0, size = 0;
    for (const Placed *placed = first; placed < end; placed++, p->variables++) {
        int64_t start = placed->start / dtype_bytes(dtype);
        skipped = max_i64(skipped, start - size);
        size = max_i64(size, start - skipped + placed->buffer->elements);
        text_printf(&pointers, "    %s *const %s = &%s[%" PRId64 "];\n", type,
                    p->buffers[placed->buffer->id], array, start - skipped);
    }
    print_line(p, "%s %s[%" PRId64 "] = {0};", type, array, size);
    text_append(&p->code, pointers.data, pointers.size);
    p->array_bytes += size * dtype_bytes(dtype);
}

static const char *buffer_name(Printer *p, const Buffer *buffer, int temporaries) {
    switch (buffer->space) {
    case SPACE_INPUT: return p->inputs[buffer->index];
    case SPACE_STATE: return p->states[buffer->index];
    case SPACE_OUTPUT:
        return claim_identifier(&p->names,
                                string_format(p->compiler, "new_%s", p->outputs[buffer->index]));
    default: return local_name(p, "t%d", temporaries);
    }
}

static PlacedBuffers name_buffers(Printer *p, const bool *is_used) {
    const EntryPlan *plan = p->plan;
    PlacedBuffers placed = {0};
    int64_t end = plan->scratch_bytes + plan->local_bytes;
    FOR_EACH (item, plan->buffers) {
        const Buffer *buffer = *item;
        if (!is_used[buffer->id] || buffer->space == SPACE_CALL)
            continue;
        p->buffers[buffer->id] = buffer_name(p, buffer, placed.count);
        if (buffer->space == SPACE_SCRATCH || buffer->space == SPACE_LOCAL) {
            int64_t base = buffer->space == SPACE_LOCAL ? plan->scratch_bytes : 0;
            PUSH(p->compiler, placed, (Placed){buffer, base + buffer->offset});
        } else if (buffer->space == SPACE_OUTPUT) {
            PUSH(p->compiler, placed, (Placed){buffer, end});
            end += round_up(buffer->elements * dtype_bytes(buffer->dtype), sizeof(int64_t));
        }
        if (max_i64(buffer->elements, end) > INT32_MAX)
            fail_at(p->compiler, plan->entry->span, "'%s' is too large for C with 32-bit indices",
                    plan->entry->name);
    }
    return placed;
}

static void mention_unused_inputs(Printer *p, const bool *is_used) {
    bool *is_read = NEW_ARRAY(p->compiler, bool, p->plan->entry->inputs.count);
    FOR_EACH (buffer, p->plan->buffers)
        if ((*buffer)->space == SPACE_INPUT && is_used[(*buffer)->id])
            is_read[(*buffer)->index] = true;
    for (int i = 0; i < p->plan->entry->inputs.count; i++)
        if (!is_read[i])
            print_line(p, "(void)%s;", p->inputs[i]);
}

void declare_buffers(Printer *p) {
    bool *is_used = NEW_ARRAY(p->compiler, bool, p->plan->buffers.count);
    stages_visit_buffers(&p->plan->stages, note_used, is_used);
    p->buffers = NEW_ARRAY(p->compiler, const char *, p->plan->buffers.count);
    PlacedBuffers placed = name_buffers(p, is_used);
    if (placed.count)
        qsort(placed.items, (size_t)placed.count, sizeof(Placed), by_type_and_start);
    for (int first = 0, end = 0; first < placed.count; first = end) {
        while (end < placed.count &&
               placed.items[end].buffer->dtype == placed.items[first].buffer->dtype)
            end++;
        declare_array(p, &placed.items[first], &placed.items[end]);
    }
    mention_unused_inputs(p, is_used);
}

void print_copies_to_outputs(Printer *p) {
    FOR_EACH (item, p->plan->buffers) {
        const Buffer *buffer = *item;
        if (buffer->space != SPACE_OUTPUT)
            continue;
        const Shape *shape = &p->plan->entry->outputs.items[buffer->index].type.shape;
        const char *output = p->outputs[buffer->index], *i = local_name(p, "i");
        open_block(p, "if (%s)", output);
        open_loop(p, i, size_text(p, (Dim){buffer->elements, shape->dims[0].bound}));
        print_line(p, "%s[%s] = %s[%s];", output, i, p->buffers[buffer->id], i);
        close_blocks(p, p->depth - 2);
    }
}

static void print_state(const Printer *p, Text *out, const State *state) {
    Compiler *c = p->compiler;
    Dtype dtype = state->type.dtype;
    int64_t count = shape_elements(&state->type.shape);
    text_printf(out, "\n/* ");
    type_print(out, NULL, &state->type);
    text_printf(out, ": %s */\nstatic const %s %s[%" PRId64 "] = {", comment_text(c, state->name),
                dtype_c_name(dtype), p->states[state->index], count);
    size_t column = LINE_WIDTH;
    for (int64_t i = 0; i < count; i++) {
        const char *text = literal_text(c, dtype, p->frozen->values.items[state->index][i]);
        size_t width = strlen(text) + 2;
        bool wraps = column + width > LINE_WIDTH;
        text_printf(out, "%s %s,", wraps ? "\n   " : "", text);
        column = (wraps ? 3 : column) + width;
    }
    text_printf(out, "\n};\n");
}

int64_t print_states(const Printer *p, Text *out) {
    int64_t bytes = 0;
    FOR_EACH (item, p->plan->buffers) {
        const Buffer *buffer = *item;
        if (buffer->space != SPACE_STATE || !p->buffers[buffer->id])
            continue;
        print_state(p, out, p->frozen->program->states.items[buffer->index]);
        bytes += buffer->elements * dtype_bytes(buffer->dtype);
    }
    return bytes;
}

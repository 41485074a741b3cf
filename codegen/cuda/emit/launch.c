/* The __global__ function of a launch: its guards, its buffers, and which blocks take which task.
 */
#include "codegen/cuda/emit/source.h"
#include "codegen/cuda/emit/task.h"

#include <inttypes.h>

typedef struct {
    Emitter e;
    const Launch *launch;
    Surroundings around;
} Printer;

static void place_buffer(Printer *p, const Buffer *buffer) {
    Emitter *e = &p->e;
    int64_t start = buffer->space == SPACE_LOCAL ? workspace_offset(p->launch, NULL) : 0;
    Address address = buffer_address(e->list, buffer);
    int64_t offset = start + address.offset;
    const char *text = is_in_shared_memory(buffer)
                           ? string_format(e->compiler, "%" PRId64, offset)
                           : variable_expression(e, (Variable){buffer, offset, true});
    text = string_format(e->compiler, "%s%s", text, member_term(e, address));
    if (p->around.routines)
        emit_line(e, "const i64 at_%s = %s;", buffer_name(e, buffer), text);
    declare_buffer(e, &p->around, buffer, text);
}

static void emit_guard(Printer *p, const Guard *guard) {
    Emitter *e = &p->e;
    if (!guard)
        return;
    emit_guard(p, guard->outer);
    emit_line(e, "{ // A branch");
    e->indent++;
    place_buffer(p, guard->condition->buffer);
    emit_line(e, "if (%s%s) return;", guard->wanted ? "!" : "",
              condition_expression(e, guard->condition));
    emit_close(e, "");
}

static void declare_memory(Printer *p, const Task *task) {
    Uses uses = {0};
    collect_uses(p->e.compiler, &task->steps, &uses);
    emit_line(&p->e, "float *workspace = (float *)(shared + %" PRId64 ");",
              workspace_offset(p->launch, task == p->launch->prologue ? NULL : task));
    FOR_EACH (use, uses)
        if (use->buffer != &fault_words)
            place_buffer(p, use->buffer);
}

static void emit_prologue(Printer *p) {
    int64_t blocks = 0;
    FOR_EACH (part, p->launch->parts)
        blocks += part->needs_prologue ? part->blocks : 0;
    emit_open(&p->e, "if (blockIdx.x < %" PRId64 ")", blocks);
    emit_line(&p->e, "const unsigned block = 0;");
    declare_memory(p, p->launch->prologue);
    emit_whole_task(&p->e, &p->around, p->launch->prologue);
    emit_line(&p->e, "__syncthreads();");
    emit_close(&p->e, "");
}

/* What every block runs ahead of its part. */
static void emit_opening(Printer *p) {
    Emitter *e = &p->e;
    const Launch *launch = p->launch;
    if (e->list->overlaps)
        emit_line(e, "take_turn();");
    if (e->list->plan->entry->bounds.count > 0)
        emit_line(e, "const i64 *words = (const i64 *)(fixed_ports + %" PRId64 ");",
                  words_address(e->list).offset); /* All members have the same bounds. */
    for (int depth = 0; depth < MAX_LOOP_DEPTH; depth++)
        if (launch->loop_depths >> depth & 1)
            emit_line(e, "const int t%d = loops.%ssteps[%d];", depth,
                      launch->replayed_depths >> depth & 1 ? "replayed_" : "", depth);
    emit_guard(p, launch->guard);
    if (launch->prologue)
        emit_prologue(p);
}

static void emit_part(Printer *p, const Part *part) {
    declare_memory(p, part->task);
    if (part->is_alone)
        emit_tiling(&p->e, &p->around, &part->tiling);
    else
        emit_whole_task(&p->e, &p->around, part->task);
}

static Printer printer_for(Text *out, const LaunchList *list, const Launch *launch,
                           const Uses *in_launch) {
    Printer p = {{out->compiler, out, 1, list}, launch, {in_launch}};
    for (int depth = 0; depth < MAX_LOOP_DEPTH; depth++)
        p.around.step_types[depth] = launch->loop_depths >> depth & 1 ? "int" : NULL;
    return p;
}

Uses launch_uses(Compiler *c, const Launch *launch) {
    Uses uses = {0};
    FOR_EACH (write, launch->unsettled)
        PUSH(c, uses, *write);
    FOR_EACH (part, launch->parts)
        collect_uses(c, &part->task->steps, &uses);
    return uses;
}

Section describe_section(Compiler *c, const LaunchList *list, const Launch *launch,
                         const Uses *in_launch, const Part *part) {
    Text text = {c};
    Printer p = printer_for(&text, list, launch, in_launch);
    p.e.numbering = &(Numbering){0};
    p.e.variables = &(Variables){0};
    if (part) {
        emit_line(&p.e, "%" PRId64 " blocks", part->blocks);
        emit_part(&p, part);
    } else {
        emit_line(&p.e, "%d resident", launch->resident_blocks);
        emit_opening(&p);
    }
    Section section = {part, 1, pattern_of(text_string(&text)), p.e.variables->met.count};
    FOR_EACH (variable, p.e.variables->met)
        PUSH(c, section.values, variable->value);
    return section;
}

/* Gives the block after the section's last. */
static int64_t emit_parts(Printer *p, const Section *section, int64_t first_block,
                          bool has_copies) {
    Emitter *e = &p->e;
    int count = section->part_count;
    int64_t blocks = section->part->blocks, end = first_block + count * blocks;
    emit_open(e, "if (blockIdx.x < %" PRId64 ")", end);
    if (count == 1) {
        emit_line(e, "const unsigned block = blockIdx.x - %" PRId64 ";", first_block);
    } else {
        emit_line(e, "const unsigned block = (blockIdx.x - %" PRId64 ") %% %" PRId64 ";",
                  first_block, blocks);
        emit_line(e, "const int part = (blockIdx.x - %" PRId64 ") / %" PRId64 "%s;", first_block,
                  blocks, has_copies ? string_format(e->compiler, " + copy * %d", count) : "");
    }
    emit_part(p, section->part);
    emit_line(e, "return;");
    emit_close(e, "");
    return end;
}

void print_function(Text *out, const CudaFunction *function) {
    Compiler *c = out->compiler;
    const Launch *launch = function->copies.items[0];
    Uses uses = launch_uses(c, launch);
    Text body = {c}, tables = {c};
    Routines routines = {launch->code.kernel.name, {c}};
    Printer p = printer_for(&body, function->list, launch, &uses);
    p.around.routines = function->is_long ? &routines : NULL;
    int64_t first_block = 0;
    FOR_EACH (section, function->sections) {
        const char *row = section->part_count > 1 ? "part" : "copy";
        p.e.variables = &(Variables){
            .spellings = spell_columns(&tables, launch->code.kernel.name, section, row)};
        if (section->part)
            first_block = emit_parts(&p, section, first_block, function->copies.count > 1);
        else
            emit_opening(&p);
    }
    text_printf(out, "%s\n%s// Schedule %s, %u blocks, %.1f us in the cost model\n",
                text_string(&routines.definitions), text_string(&tables),
                function->list->plan->schedule.name, launch->code.kernel.blocks,
                launch->cycles / CYCLES_PER_US);
    text_printf(out, "KERNEL(%s, %d) {\n%s}\n", launch->code.kernel.name, launch->resident_blocks,
                text_string(&body));
}

/* The __global__ function of a launch: its guards, its buffers, and which blocks take which task.
 */
#include "codegen/cuda/emit/source.h"
#include "codegen/cuda/emit/task.h"

#include <inttypes.h>

typedef struct {
    Emitter e;
    const Launch *launch;
    Surroundings around;
    Section section; /* Gets its offsets while its pattern is printed, and gives them after that. */
    int column;
    const char *row; /* Which of the section's rows this block has. */
    Text *tables;    /* What goes ahead of the function. */
} Printer;

/* Offsets that are evenly spaced, as those of twins always are, need no table. */
static const char *column_expression(Printer *p, int column) {
    Compiler *c = p->e.compiler;
    int width = p->section.column_count, rows = p->section.offsets.count / width;
    const int64_t *offsets = p->section.offsets.items + column;
    int64_t spacing = rows > 1 ? offsets[width] - offsets[0] : 0;
    bool is_even = true, is_narrow = true;
    Text values = {c};
    for (int row = 0; row < rows; row++) {
        int64_t offset = offsets[(ptrdiff_t)row * width];
        is_even &= offset == offsets[0] + row * spacing;
        is_narrow &= offset <= INT32_MAX;
        text_printf(&values, "%s%" PRId64, row ? ", " : "", offset);
    }
    if (is_even && spacing == 0)
        return string_format(c, "%" PRId64, offsets[0]);
    if (is_even)
        return string_format(c, "(%" PRId64 " + %s * %" PRId64 "%s)", offsets[0], p->row, spacing,
                             is_narrow ? "" : "LL");
    const char *name =
        string_format(c, "%s_offsets%zu", p->launch->code.kernel.name, p->tables->size);
    text_printf(p->tables, "static __device__ const %s %s[] = {%s};\n", is_narrow ? "int" : "i64",
                name, text_string(&values));
    return string_format(c, "%s[%s]", name, p->row);
}

static const char *offset_expression(Printer *p, int64_t offset) {
    if (!p->e.numbering)
        return column_expression(p, p->column++);
    PUSH(p->e.compiler, p->section.offsets, offset);
    p->section.column_count++;
    return "?";
}

static void place_buffer(Printer *p, const Buffer *buffer) {
    Emitter *e = &p->e;
    int64_t start = buffer->space == SPACE_LOCAL ? workspace_offset(p->launch, NULL) : 0;
    int64_t offset = start + buffer_address(e->list, buffer).offset;
    const char *text = is_in_shared_memory(buffer) ? string_format(e->compiler, "%" PRId64, offset)
                                                   : offset_expression(p, offset);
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
                  e->list->code.words_offset);
    for (int depth = 0; depth < MAX_LOOP_DEPTH; depth++)
        if (launch->loop_depths >> depth & 1)
            emit_line(e, "const int t%d = loops.steps[%d];", depth, depth);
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
    p.section = (Section){part, 1};
    if (part) {
        emit_line(&p.e, "%" PRId64 " blocks", part->blocks);
        emit_part(&p, part);
    } else {
        emit_line(&p.e, "%d resident", launch->resident_blocks);
        emit_opening(&p);
    }
    p.section.pattern = pattern_of(text_string(&text));
    return p.section;
}

/* Gives the block after the section's last. */
static int64_t emit_parts(Printer *p, int64_t first_block, bool has_copies) {
    Emitter *e = &p->e;
    int count = p->section.part_count;
    int64_t blocks = p->section.part->blocks, end = first_block + count * blocks;
    emit_open(e, "if (blockIdx.x < %" PRId64 ")", end);
    if (count == 1) {
        emit_line(e, "const unsigned block = blockIdx.x - %" PRId64 ";", first_block);
    } else {
        emit_line(e, "const unsigned block = (blockIdx.x - %" PRId64 ") %% %" PRId64 ";",
                  first_block, blocks);
        emit_line(e, "const int part = (blockIdx.x - %" PRId64 ") / %" PRId64 "%s;", first_block,
                  blocks, has_copies ? string_format(e->compiler, " + copy * %d", count) : "");
        p->row = "part";
    }
    emit_part(p, p->section.part);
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
    p.tables = &tables;
    int64_t first_block = 0;
    FOR_EACH (section, function->sections) {
        p.section = *section;
        p.column = 0;
        p.row = "copy";
        if (section->part)
            first_block = emit_parts(&p, first_block, function->copies.count > 1);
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

/* The plan as a Graphviz graph. A cluster is a stage of fused kernels, and a box in it is the work
 * of one source line. Each module is drawn once, so the entries and the tasks that share it are
 * linked by it. */
#include "driver/explain/explain.h"

#include "driver/explain/summary.h"
#include "ir/print.h"

#include <ctype.h>
#include <inttypes.h>

enum { LINE_WIDTH = 44, MATMULS_SHOWN = 4 };

typedef VEC(const char *) Names;

typedef struct {
    const char *id;
    const Span *line; /* NULL for kernels that come from no line of the user's. */
    KernelList kernels;
    int stage;
} Box;

typedef struct {
    Compiler *compiler;
    Text *out;
    const Program *program;
    const int64_t *state_offsets;
    int entry, stage;
    VEC(Box *) boxes;
    Names *writers; /* For each buffer of the entry, the nodes that its values come from. */
} Drawing;

static bool add_name(Compiler *c, Names *names, const char *name) {
    FOR_EACH (known, *names)
        if (strcmp(*known, name) == 0)
            return false;
    PUSH(c, *names, name);
    return true;
}

/* For use between quotes. */
static const char *escaped(Compiler *c, const char *text, size_t size) {
    Text out = {c};
    for (const char *at = text; at < text + size; at++) {
        if (*at == '&')
            text_printf(&out, "&amp;");
        else
            text_printf(&out, "%s%c", strchr("\"\\", *at) ? "\\" : "", *at == '\t' ? ' ' : *at);
    }
    return text_string(&out);
}

/* Without its indentation and its comment, and broken at spaces. */
static void print_source_line(Text *out, const Span *span) {
    const char *start = span->source->text;
    for (int line = 1; line < span->line && strchr(start, '\n'); line++)
        start = strchr(start, '\n') + 1;
    start += strspn(start, " \t");
    const char *end = start + strcspn(start, "#\r\n");
    while (end > start && isspace((unsigned char)end[-1]))
        end--;
    text_printf(out, "%d: ", span->line);
    for (const char *stop; start < end; start = stop) {
        for (stop = start + 1; stop < end && (stop - start < LINE_WIDTH || *stop != ' ');)
            stop++;
        text_printf(out, "%s\\l", escaped(out->compiler, start, (size_t)(stop - start)));
    }
}

/* The line of the entry itself that led to the kernel's first operation, or else to its last. */
static const Span *line_of(const Kernel *kernel, bool of_last) {
    if (!kernel->spans.count)
        return NULL;
    const Span *line = NULL;
    for (const Span *span = kernel->spans.items[of_last ? kernel->spans.count - 1 : 0]; span;
         span = span->caller)
        if (!span->source->is_library)
            line = span;
    return line;
}

static void print_work(Text *out, const Box *box) {
    int matmuls = 0;
    FOR_EACH (item, box->kernels) {
        const Kernel *kernel = *item;
        if (kernel->kind != KERNEL_MATMUL || matmuls++ >= MATMULS_SHOWN)
            continue;
        text_printf(out, "%s", matmuls == 1 ? "matmul " : matmuls % 2 ? ",\\l    " : ", ");
        for (int axis = 0; axis < kernel->axis_count; axis++)
            text_printf(out, "%s%" PRId64, axis ? "x" : "", kernel->axes[axis].extent.size);
    }
    if (matmuls > MATMULS_SHOWN)
        text_printf(out, " and %d more", matmuls - MATMULS_SHOWN);
    int others = box->kernels.count - matmuls;
    if (others)
        text_printf(out, "%s%d element-wise or reducing", matmuls ? "\\l" : "", others);
    const char *lines = source_lines(out->compiler, box->kernels.items, box->kernels.count);
    text_printf(out, "\\l%s\\r", escaped(out->compiler, lines, strlen(lines)));
}

static const char *module_of(Compiler *c, const char *state_name) {
    return escaped(c, state_name, strcspn(state_name, "."));
}

/* The node that stands for an input, an output or a module. NULL for other buffers. */
static const char *outer_node(const Drawing *drawing, const Buffer *buffer) {
    Compiler *c = drawing->compiler;
    if (buffer->space == SPACE_INPUT)
        return string_format(c, "inputs%d", drawing->entry);
    if (buffer->space == SPACE_OUTPUT)
        return string_format(c, "outputs%d", drawing->entry);
    if (buffer->space != SPACE_STATE)
        return NULL;
    int index = drawing->program->states.count - 1;
    while (index > 0 && drawing->state_offsets[index] > buffer->offset)
        index--;
    const State *state = drawing->program->states.items[index];
    bool is_drawn = state->role == STATE_PARAM || state->role == STATE_BUFFER;
    return is_drawn ? string_format(c, "\"module %s\"", module_of(c, state->name)) : NULL;
}

static void add_origins(const Drawing *drawing, const Kernel *kernel, Names *origins) {
    for (int i = 0; i < kernel->accesses.count; i++) {
        const Buffer *buffer = kernel->accesses.items[i].buffer;
        if (!buffer || kernel_writes(kernel, i))
            continue;
        const char *outer = outer_node(drawing, buffer);
        if (outer && buffer->space != SPACE_OUTPUT)
            add_name(drawing->compiler, origins, outer);
        FOR_EACH (writer, drawing->writers[buffer->id])
            add_name(drawing->compiler, origins, *writer);
    }
}

/* A kernel that is not drawn, such as one that packs a weight, passes its origins on. */
static void note_writes(const Drawing *drawing, const Kernel *kernel, const Box *box) {
    Names origins = {0};
    if (box)
        PUSH(drawing->compiler, origins, box->id);
    else
        add_origins(drawing, kernel, &origins);
    for (int i = 0; i < kernel->accesses.count; i++) {
        const Buffer *buffer = kernel->accesses.items[i].buffer;
        if (buffer && kernel_writes(kernel, i) && buffer->space != SPACE_STATE)
            FOR_EACH (origin, origins)
                add_name(drawing->compiler, &drawing->writers[buffer->id], *origin);
    }
}

static Box *box_for(Drawing *drawing, int first_box, const Span *line) {
    Compiler *c = drawing->compiler;
    for (int i = first_box; i < drawing->boxes.count; i++) {
        const Span *known = drawing->boxes.items[i]->line;
        if (known && line ? known->source == line->source && known->line == line->line
                          : known == line)
            return drawing->boxes.items[i];
    }
    Box box = {string_format(c, "box%d_%d", drawing->entry, drawing->boxes.count), line,
               .stage = drawing->stage};
    PUSH(c, drawing->boxes, COPY_ARRAY(c, &box, 1));
    return drawing->boxes.items[drawing->boxes.count - 1];
}

/* Adds the outputs and the modules that the kernel writes. */
static void add_targets(const Drawing *drawing, const Kernel *kernel, Names *targets) {
    for (int i = 0; i < kernel->accesses.count; i++) {
        const Buffer *buffer = kernel->accesses.items[i].buffer;
        if (buffer && kernel_writes(kernel, i) && outer_node(drawing, buffer))
            add_name(drawing->compiler, targets, outer_node(drawing, buffer));
    }
}

static bool is_module(const char *node) {
    return node[0] == '"';
}

/* Packing, and counting steps, would only crowd the picture. */
static void gather_task(Drawing *drawing, const Task *task, bool is_hidden, int first_box) {
    KernelList kernels = task_kernels(drawing->compiler, task);
    FOR_EACH (kernel, kernels) {
        Names targets = {0};
        add_targets(drawing, *kernel, &targets);
        bool updates = targets.count && is_module(targets.items[0]);
        bool is_minor =
            (*kernel)->kind == KERNEL_PACK || (kernel_points(*kernel) == 1 && !targets.count);
        Box *box =
            is_hidden || is_minor ? NULL : box_for(drawing, first_box, line_of(*kernel, updates));
        if (box)
            PUSH(drawing->compiler, box->kernels, *kernel);
        note_writes(drawing, *kernel, box);
    }
}

static void print_stage(Drawing *drawing, const ListedStage *listed, int number) {
    Text *out = drawing->out;
    int first_box = drawing->boxes.count;
    drawing->stage = number;
    FOR_EACH (task, listed->stage->tasks)
        gather_task(drawing, *task, listed->is_prepare, first_box);
    if (first_box == drawing->boxes.count)
        return;
    text_printf(out, "    subgraph cluster_%d_%d {\n      label=\"stage %d", drawing->entry, number,
                number);
    if (listed->repeats != 1)
        text_printf(out, ", %" PRId64 " times", listed->repeats);
    text_printf(out, "%s\"; fontsize=12; style=\"rounded,filled\"; fillcolor=\"#e3eef8\";\n",
                listed->is_conditional ? ", in a branch" : "");
    for (int i = first_box; i < drawing->boxes.count; i++) {
        const Box *box = drawing->boxes.items[i];
        text_printf(out, "      %s [label=\"", box->id);
        if (box->line)
            print_source_line(out, box->line);
        print_work(out, box);
        text_printf(out, "\"];\n");
    }
    text_printf(out, "    }\n");
}

static void print_ports(const Drawing *drawing, const char *side, const Port *ports, int count) {
    if (!count)
        return;
    text_printf(drawing->out, "    %s%d [fillcolor=\"#e2f3dc\", label=\"", side, drawing->entry);
    for (const Port *port = ports; port < ports + count; port++) {
        text_printf(drawing->out, "%s: ", port->name);
        type_print(drawing->out, drawing->program->entries.items[drawing->entry], &port->type);
        text_printf(drawing->out, "\\l");
    }
    text_printf(drawing->out, "\"];\n");
}

static void print_edges(const Drawing *drawing, const Box *box) {
    Names origins = {0}, targets = {0};
    FOR_EACH (kernel, box->kernels) {
        add_origins(drawing, *kernel, &origins);
        add_targets(drawing, *kernel, &targets);
    }
    FOR_EACH (target, targets)
        text_printf(drawing->out, "  %s -> %s%s;\n", box->id, *target,
                    is_module(*target) ? " [color=\"#c8372d\", penwidth=2, constraint=false]" : "");
    FOR_EACH (origin, origins)
        if (*origin != box->id && add_name(drawing->compiler, &targets, *origin))
            text_printf(drawing->out, "  %s -> %s%s;\n", *origin, box->id,
                        is_module(*origin) ? " [color=\"#d9961e\", style=dashed]" : "");
}

/* Unseen edges keep each stage below the one before. */
static void print_order(const Drawing *drawing) {
    Box *const *boxes = drawing->boxes.items;
    for (int previous = 0, start = 0, i = 0; i < drawing->boxes.count; i++) {
        if (boxes[i]->stage != boxes[start]->stage) {
            previous = start;
            start = i;
        }
        for (int earlier = previous; earlier < start; earlier++)
            text_printf(drawing->out, "  %s -> %s [style=invis];\n", boxes[earlier]->id,
                        boxes[i]->id);
    }
}

static void print_entry(Drawing drawing, const EntryPlan *plan) {
    const Entry *entry = drawing.program->entries.items[drawing.entry];
    drawing.writers = NEW_ARRAY(drawing.compiler, Names, plan->buffers.count);
    text_printf(drawing.out, "  subgraph cluster_%d {\n    label=\"entry %s\"; fontsize=16;\n",
                drawing.entry, entry->name);
    print_ports(&drawing, "inputs", entry->inputs.items, entry->inputs.count);
    StageList stages = list_stages(drawing.compiler, plan);
    for (int i = 0; i < stages.count; i++)
        print_stage(&drawing, &stages.items[i], i + 1);
    print_ports(&drawing, "outputs", entry->outputs.items, entry->outputs.count);
    text_printf(drawing.out, "  }\n");
    FOR_EACH (box, drawing.boxes)
        print_edges(&drawing, *box);
    print_order(&drawing);
}

static void print_modules(Text *out, const Program *program) {
    Compiler *c = out->compiler;
    Names modules = {0};
    FOR_EACH (state, program->states)
        if ((*state)->role == STATE_PARAM || (*state)->role == STATE_BUFFER)
            add_name(c, &modules, module_of(c, (*state)->name));
    FOR_EACH (binding, program->bindings) {
        if (!binding->source)
            continue;
        const char *name = module_of(c, binding->name), *source = module_of(c, binding->source);
        add_name(c, &modules, name);
        add_name(c, &modules, source);
        text_printf(out, "  \"module %s\" -> \"module %s\" [label=\" %s\", style=dotted];\n",
                    source, name, binding->kind);
    }
    FOR_EACH (module, modules)
        text_printf(out,
                    "  \"module %s\" [label=\"%s\", shape=cylinder, style=filled, "
                    "fillcolor=\"#fdeec9\", fontsize=14];\n",
                    *module, *module);
}

const char *explain_as_dot(const Unit *unit) {
    Compiler *c = unit->compiler;
    const Plan *plan = unit->cpu_plan ? unit->cpu_plan : unit->cuda_plan;
    Text out = {c};
    text_printf(&out,
                "digraph \"%s\" {\n"
                "  graph [fontname=Helvetica, labeljust=l, newrank=true, ranksep=0.35, "
                "color=\"#9aa5b1\"];\n"
                "  node [fontname=Helvetica, fontsize=10, shape=box, style=\"rounded,filled\", "
                "fillcolor=white];\n"
                "  edge [fontname=Helvetica, fontsize=10, color=\"#5b6670\", arrowsize=0.7];\n"
                "  label=\"Grey: values. Dashed orange: state that is read. Red: state that is "
                "updated.\";\n",
                unit->info->name);
    print_modules(&out, unit->program);
    Drawing drawing = {c, &out, unit->program, state_offsets(c, unit->program)};
    for (; drawing.entry < unit->program->entries.count; drawing.entry++)
        print_entry(drawing, &plan->entries[drawing.entry]);
    text_printf(&out, "}\n");
    return text_string(&out);
}

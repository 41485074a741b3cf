/* Finds the parts of a launch, and the launches of a program, that are equal but for some numbers.
 */
#include "codegen/cuda/emit/source.h"

#include <inttypes.h>

/* NVRTC's time grows faster than a function's length. The examples' functions are shorter. */
enum { LONG_FUNCTION_LINES = 3000 };

static void add_rows(Compiler *c, Section *section, const Section *equal) {
    FOR_EACH (value, equal->values)
        PUSH(c, section->values, *value);
}

/* The order of a launch's blocks affects only speed, so equal parts can be brought together. */
static void add_part(Compiler *c, CudaFunction *function, Section section) {
    FOR_EACH (known, function->sections) {
        if (known->part && patterns_match(known->pattern, section.pattern)) {
            add_rows(c, known, &section);
            known->part_count++;
            return;
        }
    }
    PUSH(c, function->sections, section);
}

static CudaFunction describe_launch(Compiler *c, const LaunchList *list, const Launch *launch) {
    CudaFunction function = {list};
    Uses uses = launch_uses(c, launch);
    PUSH(c, function.sections, describe_section(c, list, launch, &uses, NULL));
    FOR_EACH (part, launch->parts)
        add_part(c, &function, describe_section(c, list, launch, &uses, part));
    int lines = 0;
    FOR_EACH (section, function.sections)
        for (const char *letter = section->pattern.text; *letter; letter++)
            lines += *letter == '\n';
    function.is_long = lines > LONG_FUNCTION_LINES;
    return function;
}

static bool functions_match(const CudaFunction *a, const CudaFunction *b) {
    if (a->sections.count != b->sections.count)
        return false;
    for (int i = 0; i < a->sections.count; i++) {
        const Section *left = &a->sections.items[i], *right = &b->sections.items[i];
        if (left->part_count != right->part_count || !patterns_match(left->pattern, right->pattern))
            return false;
    }
    return true;
}

static CudaFunction *merge_function(Compiler *c, CudaFunctions *all, CudaFunction function) {
    FOR_EACH (known, *all) {
        if (!functions_match(known, &function))
            continue;
        for (int i = 0; i < function.sections.count; i++)
            add_rows(c, &known->sections.items[i], &function.sections.items[i]);
        return known;
    }
    PUSH(c, *all, function);
    return &all->items[all->count - 1];
}

CudaFunctions cuda_functions(Compiler *c, const CudaProgram *program) {
    CudaFunctions all = {0};
    FOR_EACH (list, program->entries) {
        FOR_EACH (launch, list->launches) {
            if (launch->code.kind != CUDA_KERNEL)
                continue;
            CudaFunction *function = merge_function(c, &all, describe_launch(c, list, launch));
            launch->code.kernel.copy = function->copies.count;
            PUSH(c, function->copies, launch);
            launch->code.kernel.name = function->copies.items[0]->code.kernel.name;
        }
    }
    return all;
}

/* Values that are evenly spaced, as the offsets of twins always are, need no table. */
static const char *spell_column(Text *tables, const char *prefix, const Section *section,
                                int column, const char *row) {
    Compiler *c = tables->compiler;
    int width = section->column_count, rows = section->values.count / width;
    const int64_t *values = section->values.items + column;
    uint64_t spacing = rows > 1 ? (uint64_t)values[width] - (uint64_t)values[0] : 0;
    bool is_even = true, is_narrow = true;
    Text list = {c};
    for (int i = 0; i < rows; i++) {
        int64_t value = values[(ptrdiff_t)i * width];
        is_even &= (uint64_t)value == (uint64_t)values[0] + i * spacing;
        is_narrow &= value >= 0 && value <= INT32_MAX;
        text_printf(&list, "%s%s", i ? ", " : "", literal(c, I64, (Scalar){.i = value}));
    }
    if (is_even && spacing == 0)
        return literal(c, I64, (Scalar){.i = values[0]});
    if (is_even && is_narrow)
        return string_format(c, "(%" PRId64 " + %s * %" PRId64 ")", values[0], row,
                             (int64_t)spacing);
    const char *name = string_format(c, "%s_table%zu", prefix, tables->size);
    text_printf(tables, "static __device__ const %s %s[] = {%s};\n", is_narrow ? "int" : "i64",
                name, text_string(&list));
    return string_format(c, "%s[%s]", name, row);
}

const char **spell_columns(Text *tables, const char *prefix, const Section *section,
                           const char *row) {
    const char **spellings = NEW_ARRAY(tables->compiler, const char *, section->column_count);
    for (int column = 0; column < section->column_count; column++)
        spellings[column] = spell_column(tables, prefix, section, column, row);
    return spellings;
}

void print_prelude(Text *out, bool is_first) {
    text_printf(out, "constexpr int THREADS = %d, LOOP_DEPTH = %d;\n", THREADS, MAX_LOOP_DEPTH);
    text_printf(out, "#define IS_FIRST_MODULE %d\n", is_first);
    for (const char *const *line = device_prelude; *line; line++)
        text_printf(out, "%s\n", *line);
}

void cuda_print_source(Text *out, const CudaProgram *program) {
    print_prelude(out, true);
    CudaFunctions functions = cuda_functions(out->compiler, program);
    FOR_EACH (function, functions)
        print_function(out, function);
}

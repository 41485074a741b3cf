/* Files. A model and all that it imports share one scope, inside that of the library. */
#include "frontend/elaborate/elaborator.h"
#include "frontend/syntax/source.h"

static void check_cycle(Elaborator *e, const Import *import, const char *path) {
    for (const Import *open = import->importer; open; open = open->importer)
        if (open->path == import->path)
            FAIL(e, "this import is a cycle: %s is already being read", path);
    if (import->depth > MAX_NESTING)
        FAIL(e, "imports are nested too deeply: the limit is %d", MAX_NESTING);
}

void import_file(Elaborator *e, const char *path) {
    Import import = {e->import, intern(&e->names, path_simplified(e->c, path)),
                     e->import ? e->import->depth + 1 : 0};
    check_cycle(e, &import, path);
    if (table_get(&e->imported, import.path))
        return;
    const Source *source = source_load(e->c, path, &e->options->sources,
                                       MAX_SOURCE_BYTES - e->source_bytes, e->b.span);
    e->source_bytes += source->size;
    table_set(e->c, &e->imported, import.path, source);
    PUSH(e->c, e->sources, source);
    Statements statements = parse_file(&e->names, source);
    e->import = &import;
    run_block(e, e->globals, &statements, NULL);
    e->import = import.importer;
}

/* The files of the library use each other's functions, so consts come last. */
void import_library(Elaborator *e) {
    static const Dtype dtypes[] = {F32, I64, BOOL, U8};
    for (int i = 0; i < COUNT(dtypes); i++)
        scope_bind(e, e->library, intern(&e->names, dtype_name(dtypes[i])),
                   (Value){VALUE_DTYPE, .dtype = dtypes[i]});
    Statements functions = {0}, consts = {0};
    Sources sources = library_sources(e->c);
    FOR_EACH (source, sources) {
        Statements statements = parse_file(&e->names, *source);
        FOR_EACH (statement, statements)
            PUSH(e->c, *((*statement)->function ? &functions : &consts), *statement);
    }
    run_block(e, e->library, &functions, NULL);
    run_block(e, e->library, &consts, NULL);
    e->b.span = NULL;
}

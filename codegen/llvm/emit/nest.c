#include "codegen/llvm/emit/nest.h"

#include "codegen/llvm/emit/memory.h"

#include <string.h>

static int stream_count(const Nest *nest) {
    return nest->kernel->accesses.count + 1;
}

Stream *nest_stream(const Nest *nest, const Instr *instr) {
    if (instr->kind == INSTR_PRODUCT)
        return &nest->streams[stream_count(nest) - 1];
    return instr->access == NO_VALUE ? NULL : &nest->streams[instr->access];
}

Nest nest_copy(Compiler *c, const Nest *nest) {
    Nest copy = *nest;
    copy.streams = COPY_ARRAY(c, nest->streams, stream_count(nest));
    return copy;
}

void nest_advance(Emitter *e, Nest *nest, int range, Value index) {
    for (int i = 0; i < nest->kernel->accesses.count; i++) {
        const Buffer *buffer = nest->kernel->accesses.items[i].buffer;
        Stream *stream = &nest->streams[i];
        Value offset = scaled(e, index, stream->strides[range]);
        stream->base = buffer ? advance(e, memory_type(e, buffer->dtype), stream->base, offset)
                              : add(e, stream->base, offset);
    }
}

Nest nest_part(Emitter *e, const Nest *nest, int along, Value start, int64_t size) {
    const Range *whole = &nest->ranges[along];
    Nest part = nest_copy(e->compiler, nest);
    if (size >= whole->size)
        return part;
    nest_advance(e, &part, along, start);
    int64_t last = whole->last == whole->size       ? (whole->size - 1) % size + 1
                   : range_is_multiple(whole, size) ? size
                                                    : 0;
    part.ranges[along] = (Range){whole->role, size, last, integer(e, size)};
    if (last != size)
        part.ranges[along].extent = at_most(e, subtract(e, whole->extent, start), integer(e, size));
    return part;
}

void nest_select(Nest *nest, const int *order, int count) {
    Range ranges[MAX_AXES] = {0};
    for (int i = 0; i < count; i++)
        ranges[i] = nest->ranges[order[i]];
    memcpy(nest->ranges, ranges, sizeof ranges);
    nest->range_count = count;
    for (Stream *stream = nest->streams; stream < nest->streams + stream_count(nest); stream++) {
        int64_t strides[MAX_AXES] = {0};
        for (int i = 0; i < count; i++)
            strides[i] = stream->strides[order[i]];
        memcpy(stream->strides, strides, sizeof strides);
    }
}

Value used_size(Emitter *e, const Entry *entry, Value call_words, Dim dim) {
    if (!dim.bound)
        return integer(e, dim.size);
    Value word = advance(e, e->i64, call_words, integer(e, CALL_BOUNDS + dim.bound - 1));
    return scaled(e, load_scalar(e, I64, word),
                  dim.size / entry->bounds.items[dim.bound - 1].limit);
}

void emit_outer_loops(Emitter *e, const Nest *nest, int count, NestEmitter *inner) {
    Nest rest = nest_copy(e->compiler, nest);
    Loop loops[MAX_AXES];
    for (int range = 0; range < count; range++) {
        loops[range] = repeat_begin(e, integer(e, 0), nest->ranges[range].extent, 1);
        nest_advance(e, &rest, range, loops[range].index);
    }
    int order[MAX_AXES] = {0};
    for (int range = count; range < nest->range_count; range++)
        order[range - count] = range;
    nest_select(&rest, order, nest->range_count - count);
    inner(e, &rest);
    for (int range = count - 1; range >= 0; range--)
        loop_end(e, &loops[range]);
}

#include "runtime/log.h"

#include "runtime/model.h"

#include <inttypes.h>
#include <math.h>
#include <stdarg.h>

enum { LINE_BYTES = 16 << 10, END_ELEMENTS = 3 };

struct Log {
    Model *model;
    const LogTables *tables;
    int64_t start;  /* In a member's state space. */
    int64_t *shown; /* For each member: all of its lines, and then each site's. */
    char *copy;     /* Of one member's logs. NULL on a CPU, which reads them in place. */
};

/* One that is too long is cut short. */
typedef struct {
    char text[LINE_BYTES];
    size_t used;
} Line;

__attribute__((format(printf, 2, 3))) static void append(Line *line, const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(line->text + line->used, sizeof line->text - line->used, format, arguments);
    va_end(arguments);
    line->used += strlen(line->text + line->used);
}

static int64_t word_at(const char *place, int64_t index) {
    int64_t word;
    memcpy(&word, place + index * (int)sizeof word, sizeof word);
    return word;
}

static void append_element(Line *line, polc_dtype dtype, const char *element) {
    float real;
    switch (dtype.code) {
    case POLC_FLOAT:
        memcpy(&real, element, sizeof real);
        append(line, "%g", isnan(real) ? NAN : real);
        break;
    case POLC_INT: append(line, "%" PRId64, word_at(element, 0)); break;
    case POLC_BOOL: append(line, "%s", *element ? "true" : "false"); break;
    default: append(line, "%d", (unsigned char)*element); break;
    }
}

static void append_tensor(Line *line, const LogRing *ring, const char *sizes, int axis,
                          const char *data, int64_t bytes) {
    if (axis == ring->ndim) {
        append_element(line, ring->dtype, data);
        return;
    }
    int64_t size = word_at(sizes, axis), kept = ring->shape[axis];
    append(line, "[");
    for (int64_t i = 0; i < size && i < kept; i++) {
        append(line, "%s", size > kept && i == END_ELEMENTS ? ", ..., " : i ? ", " : "");
        append_tensor(line, ring, sizes, axis + 1, data + i * (bytes / kept), bytes / kept);
    }
    append(line, "]");
}

/* One member's logs, on the host. */
typedef struct {
    const Log *log;
    int32_t member;
    const char *data;
    int64_t *shown; /* By site. */
} Reader;

static const char *read_at(const Reader *reader, int64_t offset) {
    return reader->data + (offset - reader->log->start);
}

static const char *next_row(const Reader *reader, int32_t site, const LogRing *ring) {
    int64_t row = reader->shown[site] % reader->log->tables->sites[site].lines;
    return read_at(reader, ring->offset + row * ring->row_bytes);
}

static int64_t unshown_lines(const Reader *reader, int32_t site) {
    const char *count = read_at(reader, reader->log->tables->sites[site].count_offset);
    return word_at(count, 0) - reader->shown[site];
}

static void show_next(const Reader *reader, int32_t index) {
    const LogSite *site = &reader->log->tables->sites[index];
    const char *sizes = next_row(reader, index, &site->headers) + sizeof(int64_t);
    const char *rest = site->message;
    Line line;
    line.used = 0;
    for (int32_t i = 0;; i++) {
        size_t length = strcspn(rest, PRINTED_VALUE);
        append(&line, "%.*s", (int)length, rest);
        if (!rest[length])
            break;
        const LogRing *value = &site->values[i];
        append_tensor(&line, value, sizes, 0, next_row(reader, index, value), value->row_bytes);
        sizes += (size_t)value->ndim * sizeof(int64_t);
        rest += length + 1;
    }
    reader->shown[index]++;
    observer_print(&reader->log->model->observer, reader->member, line.text);
}

static void skip_overwritten(const Reader *reader) {
    const LogTables *tables = reader->log->tables;
    int64_t lost = 0;
    for (int32_t i = 0; i < tables->site_count; i++) {
        int64_t over = unshown_lines(reader, i) - tables->sites[i].lines;
        reader->shown[i] += over > 0 ? over : 0;
        lost += over > 0 ? over : 0;
    }
    char text[100];
    snprintf(text, sizeof text, "(%" PRId64 " lines came too fast to be kept)", lost);
    if (lost)
        observer_print(&reader->log->model->observer, reader->member, text);
}

/* The site of the earliest line that has not been shown, or -1. */
static int32_t earliest_site(const Reader *reader) {
    const LogTables *tables = reader->log->tables;
    int32_t earliest = -1;
    int64_t least = INT64_MAX;
    for (int32_t i = 0; i < tables->site_count; i++) {
        int64_t place = word_at(next_row(reader, i, &tables->sites[i].headers), 0);
        if (unshown_lines(reader, i) > 0 && place < least) {
            earliest = i;
            least = place;
        }
    }
    return earliest;
}

/* The first `bytes` of a member's logs, where the host can read them; or NULL. */
static const char *fetch(const Log *log, int32_t member, int64_t bytes, polc_status *status) {
    const Model *model = log->model;
    const char *place = state_address(model, member, model->info->state_count);
    if (!log->copy)
        return place;
    bool ok = model->device_api->download(model->device, log->copy, place, (size_t)bytes, status);
    return ok ? log->copy : NULL;
}

bool log_show(Log *log, int32_t member, polc_status *status) {
    if (!log || !log->model->observer.callbacks.print)
        return true;
    int64_t *shown = log->shown + (ptrdiff_t)member * (1 + log->tables->site_count);
    const char *count = fetch(log, member, sizeof *shown, status);
    if (!count || word_at(count, 0) == *shown)
        return count != NULL;
    Reader reader = {log, member, fetch(log, member, log->tables->bytes, status), shown + 1};
    if (!reader.data)
        return false;
    *shown = word_at(reader.data, 0);
    skip_overwritten(&reader);
    for (int32_t site; (site = earliest_site(&reader)) >= 0;)
        show_next(&reader, site);
    return true;
}

bool log_show_all(Log *log, polc_status *status) {
    for (int32_t member = 0; log && member < log->model->setup.members; member++)
        if (!log_show(log, member, status))
            return false;
    return true;
}

bool log_show_entry(Log *log, int32_t entry, polc_status *status) {
    for (int32_t i = 0; log && i < log->tables->site_count; i++)
        if (log->tables->sites[i].entry == entry)
            return log_show_all(log, status);
    return true;
}

bool log_new(polc_model *handle, Log **out_log, polc_status *status) {
    Model *model = (Model *)handle;
    const LogTables *tables = &model->artifact->logs;
    if (!tables->site_count)
        return true;
    size_t counts = (size_t)model->setup.members * (size_t)(1 + tables->site_count);
    size_t copy_bytes = handle->device.type == POLC_CPU ? 0 : (size_t)tables->bytes;
    Log *log =
        heap_allocate(&model->heap, sizeof *log + counts * sizeof(int64_t) + copy_bytes, status);
    if (!log)
        return false;
    *log = (Log){model, tables, model->artifact->state_offsets[model->info->state_count],
                 (int64_t *)(log + 1)};
    log->copy = copy_bytes ? (char *)(log->shown + counts) : NULL;
    *out_log = log;
    return true;
}

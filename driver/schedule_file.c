#include "driver/schedule_file.h"

#include <inttypes.h>
#include <string.h>

#define BLANKS " \t\r"

static const char *device_name(Devices device) {
    return device == ON_CPU ? "cpu" : "cuda";
}

static const char *signature_text(Compiler *c, uint64_t signature) {
    return string_format(c, "%016" PRIx64, signature);
}

void print_schedule_heading(Text *out, uint64_t signature) {
    text_printf(out, "model = %s\n", signature_text(out->compiler, signature));
}

void print_entry_schedule(Text *out, const EntrySchedule *schedule) {
    text_printf(out, "\n[%s %s]\n", device_name(schedule->device), schedule->entry->name);
    schedule_print(out, &schedule->schedule, schedule->device);
}

typedef struct {
    Compiler *compiler;
    const ScheduleContext *context;
    Span line;
    EntrySchedules sections;
} Reader;

static char *trim(char *text) {
    text += strspn(text, BLANKS);
    for (char *end = text + strlen(text); end > text && strchr(BLANKS, end[-1]);)
        *--end = '\0';
    return text;
}

_Noreturn static void fail_other_model(const Reader *r, const char *reason) {
    fail_at(r->compiler, &r->line,
            "this schedule is for another model: %s; make one for this model with `polc tune`",
            reason);
}

static const Entry *find_entry(const Reader *r, const char *name) {
    FOR_EACH (entry, r->context->program->entries)
        if (strcmp((*entry)->name, name) == 0)
            return *entry;
    fail_other_model(r, string_format(r->compiler, "there is no entry '%s'", name));
}

/* `heading` is what stands between the brackets. */
static void open_section(Reader *r, char *heading) {
    const char *device = strsep(&heading, BLANKS);
    bool is_cpu = strcmp(device, "cpu") == 0;
    if (!heading || (!is_cpu && strcmp(device, "cuda") != 0))
        fail_at(r->compiler, &r->line, "expected [cpu ENTRY] or [cuda ENTRY]");
    EntrySchedule section = {is_cpu ? ON_CPU : ON_CUDA, find_entry(r, trim(heading))};
    FOR_EACH (earlier, r->sections)
        if (earlier->device == section.device && earlier->entry == section.entry)
            fail_at(r->compiler, &r->line, "this entry already has a schedule for this device");
    const Target *target = is_cpu ? r->context->cpu : r->context->cuda;
    if (target)
        section.schedule = target->candidates[0].schedule;
    section.schedule.name = "custom";
    PUSH(r->compiler, r->sections, section);
}

static void read_field(Reader *r, const char *name, const char *value) {
    Compiler *c = r->compiler;
    if (r->sections.count) {
        EntrySchedule *section = &r->sections.items[r->sections.count - 1];
        schedule_parse_field(c, &section->schedule, section->device, name, value, &r->line);
    } else if (strcmp(name, "model") != 0) {
        fail_at(c, &r->line, "a field belongs under [cpu ENTRY] or [cuda ENTRY]");
    } else if (strcmp(value, signature_text(c, r->context->signature)) != 0) {
        fail_other_model(r, "its entries, its state or their shapes differ");
    }
}

static void read_line(Reader *r, char *line) {
    line = trim(strsep(&line, "#"));
    size_t length = strlen(line);
    if (length && line[0] == '[' && line[length - 1] == ']') {
        line[length - 1] = '\0';
        open_section(r, trim(line + 1));
    } else if (length) {
        char *name = strsep(&line, "=");
        if (!line)
            fail_at(r->compiler, &r->line, "expected `field = value`, [cpu ENTRY] or [cuda ENTRY]");
        read_field(r, trim(name), trim(line));
    }
}

EntrySchedules parse_schedule_file(Compiler *c, const Source *source,
                                   const ScheduleContext *context) {
    Reader r = {c, context, {source, .column = 1}};
    for (char *rest = COPY_ARRAY(c, source->text, source->size + 1); rest;) {
        char *line = strsep(&rest, "\n");
        r.line.line++;
        r.line.length = (int)strlen(line);
        read_line(&r, line);
    }
    if (!r.sections.count)
        fail_at(c, NULL, "%s holds no schedule", source->path);
    return r.sections;
}

#include "ir/plan/schedule.h"

#include <ctype.h>
#include <errno.h>
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

const ScheduleField schedule_fields[] = {
#define NUMBER(field, devices, least, most)                                                        \
    {#field, offsetof(Schedule, field), devices, least, most},
#define FLAG(field, devices) {#field, offsetof(Schedule, field), devices, 0, 1, true},
#include "ir/plan/schedule.def"
    {NULL},
};

int64_t schedule_get(const Schedule *schedule, const ScheduleField *field) {
    return *(const int64_t *)((const char *)schedule + field->offset);
}

void schedule_set(Schedule *schedule, const ScheduleField *field, int64_t value) {
    *(int64_t *)((char *)schedule + field->offset) = value;
}

const char *schedule_value_text(Compiler *c, const ScheduleField *field, int64_t value) {
    if (field->is_flag)
        return value ? "true" : "false";
    return value == UNLIMITED ? "unlimited" : string_format(c, "%" PRId64, value);
}

void schedule_print(Text *out, const Schedule *schedule, Devices device) {
    text_printf(out, "name = %s\n", schedule->name);
    for (const ScheduleField *field = schedule_fields; field->name; field++)
        if (field->devices & device)
            text_printf(out, "%s = %s\n", field->name,
                        schedule_value_text(out->compiler, field, schedule_get(schedule, field)));
}

static int64_t parse_value(Compiler *c, const ScheduleField *field, const char *text,
                           const Span *span) {
    const char *least = schedule_value_text(c, field, field->least);
    const char *most = schedule_value_text(c, field, field->most);
    if (strcmp(text, least) == 0)
        return field->least;
    if (strcmp(text, most) == 0)
        return field->most;
    if (field->is_flag)
        fail_at(c, span, "%s is true or false, not '%s'", field->name, text);
    char *end;
    errno = 0;
    int64_t value = strtoll(text, &end, 10);
    if (end == text || *end || errno || value < field->least || value > field->most)
        fail_at(c, span, "%s is a whole number from %s to %s, not '%s'", field->name, least, most,
                text);
    return value;
}

static const char *parse_name(Compiler *c, const char *text, const Span *span) {
    const char *end = text;
    while (isalnum((unsigned char)*end) || *end == '_' || *end == '-')
        end++;
    if (end == text || *end)
        fail_at(c, span, "a schedule's name is one word, not '%s'", text);
    return text;
}

void schedule_parse_field(Compiler *c, Schedule *schedule, Devices device, const char *name,
                          const char *value, const Span *span) {
    if (strcmp(name, "name") == 0) {
        schedule->name = parse_name(c, value, span);
        return;
    }
    Text known = {c};
    for (const ScheduleField *field = schedule_fields; field->name; field++) {
        if (!(field->devices & device))
            continue;
        if (strcmp(field->name, name) == 0) {
            schedule_set(schedule, field, parse_value(c, field, value, span));
            return;
        }
        text_printf(&known, ", %s", field->name);
    }
    fail_at(c, span, "this device has no field '%s'; it has name%s", name, text_string(&known));
}

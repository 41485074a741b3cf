#include "base/json.h"

#include <inttypes.h>

/* The length of the well-formed UTF-8 character here, or 0. A path may hold any bytes. */
static size_t character_length(const unsigned char *at) {
    if (at[0] < 0xc2 || at[0] > 0xf4)
        return at[0] < 0x80;
    size_t length = at[0] >= 0xf0 ? 4 : at[0] >= 0xe0 ? 3 : 2;
    unsigned lowest = at[0] == 0xe0 ? 0xa0 : at[0] == 0xf0 ? 0x90 : 0x80;
    unsigned highest = at[0] == 0xed ? 0x9f : at[0] == 0xf4 ? 0x8f : 0xbf;
    for (size_t i = 1; i < length; i++, lowest = 0x80, highest = 0xbf)
        if (at[i] < lowest || at[i] > highest)
            return 0;
    return length;
}

static void print_string(Text *out, const char *text) {
    text_append(out, "\"", 1);
    for (const unsigned char *at = (const unsigned char *)text; *at;) {
        size_t length = character_length(at);
        if (!length || *at < ' ' || *at == '"' || *at == '\\')
            text_printf(out, "\\u%04x", length ? *at : 0xfffd);
        else
            text_append(out, at, length);
        at += length ? length : 1;
    }
    text_append(out, "\"", 1);
}

static void start_value(Json *json, const char *key) {
    if (json->needs_comma)
        text_printf(&json->text, ", ");
    if (key) {
        print_string(&json->text, key);
        text_printf(&json->text, ": ");
    }
    json->needs_comma = true;
}

void json_open(Json *json, const char *key, char bracket) {
    start_value(json, key);
    text_append(&json->text, &bracket, 1);
    json->needs_comma = false;
}

void json_close(Json *json, char bracket) {
    text_append(&json->text, &bracket, 1);
    json->needs_comma = true;
}

void json_put_string(Json *json, const char *key, const char *value) {
    start_value(json, key);
    if (value)
        print_string(&json->text, value);
    else
        text_printf(&json->text, "null");
}

void json_put_int(Json *json, const char *key, int64_t value) {
    start_value(json, key);
    text_printf(&json->text, "%" PRId64, value);
}

void json_put_number(Json *json, const char *key, double value) {
    start_value(json, key);
    text_printf(&json->text, "%.9g", value);
}

void json_put_bool(Json *json, const char *key, bool value) {
    start_value(json, key);
    text_printf(&json->text, value ? "true" : "false");
}

#include "runtime/file/json.h"

#include <string.h>

static void skip_space(JsonReader *reader) {
    while (reader->next < reader->end && *reader->next && strchr(" \t\r\n", *reader->next))
        reader->next++;
}

bool json_accept(JsonReader *reader, const char *word) {
    skip_space(reader);
    size_t length = strlen(word);
    if (reader->has_failed || (size_t)(reader->end - reader->next) < length ||
        memcmp(reader->next, word, length) != 0)
        return false;
    reader->next += length;
    return true;
}

void json_expect(JsonReader *reader, const char *word) {
    if (!json_accept(reader, word))
        reader->has_failed = true;
}

bool json_has_item(JsonReader *reader, int position, const char *closer) {
    if (json_accept(reader, closer))
        return false;
    if (position > 0)
        json_expect(reader, ",");
    return !reader->has_failed;
}

void json_expect_end(JsonReader *reader) {
    skip_space(reader);
    reader->has_failed |= reader->next != reader->end;
}

static unsigned char take(JsonReader *reader) {
    if (reader->next < reader->end)
        return (unsigned char)*reader->next++;
    reader->has_failed = true;
    return 0;
}

/* The position of the next character among `choices`. */
static unsigned take_one_of(JsonReader *reader, const char *choices) {
    unsigned char taken = take(reader);
    const char *found = taken ? strchr(choices, taken) : NULL;
    reader->has_failed |= !found;
    return found ? (unsigned)(found - choices) : 0;
}

static uint32_t take_code_unit(JsonReader *reader) {
    uint32_t unit = 0;
    for (int i = 0; i < 4; i++) {
        unsigned digit = take_one_of(reader, "0123456789abcdefABCDEF");
        unit = unit * 16 + (digit < 16 ? digit : digit - 6);
    }
    return unit;
}

/* What follows a backslash. */
static uint32_t take_escape(JsonReader *reader) {
    static const char meanings[] = "\"\\/\b\f\n\r\t";
    unsigned choice = take_one_of(reader, "\"\\/bfnrtu");
    if (meanings[choice])
        return (uint32_t)meanings[choice];
    uint32_t high = take_code_unit(reader);
    if ((high & 0xfc00) != 0xd800)
        return high;
    take_one_of(reader, "\\");
    take_one_of(reader, "u");
    return 0x10000 + ((high & 0x3ff) << 10) + (take_code_unit(reader) & 0x3ff);
}

static char *put_utf8(char *out, uint32_t code) {
    static const unsigned char leads[] = {0x00, 0xc0, 0xe0, 0xf0};
    int extra = (code >= 0x80) + (code >= 0x800) + (code >= 0x10000);
    *out++ = (char)(leads[extra] | code >> (6 * extra));
    while (extra-- > 0)
        *out++ = (char)(0x80 | ((code >> (6 * extra)) & 0x3f));
    return out;
}

char *json_string(JsonReader *reader) {
    json_expect(reader, "\"");
    char *start = reader->next, *out = start;
    while (!reader->has_failed) {
        unsigned char byte = take(reader);
        if (byte == '"') {
            *out = '\0';
            return start;
        }
        uint32_t code = byte == '\\' ? take_escape(reader) : byte;
        reader->has_failed |= byte < ' ' || code == 0;
        if (!reader->has_failed && byte == '\\')
            out = put_utf8(out, code);
        else if (!reader->has_failed)
            *out++ = (char)byte;
    }
    return "";
}

int64_t json_count(JsonReader *reader) {
    skip_space(reader);
    int64_t value = take_one_of(reader, "0123456789");
    while (reader->next < reader->end && *reader->next >= '0' && *reader->next <= '9') {
        reader->has_failed |= value > (INT64_MAX - 9) / 10;
        if (reader->has_failed)
            return 0;
        value = value * 10 + (*reader->next++ - '0');
    }
    return value;
}

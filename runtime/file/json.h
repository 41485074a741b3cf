/* Reads the little JSON that a safetensors header needs. After an error, every read gives nothing,
 * so a caller looks at `has_failed` once, at the end. */
#ifndef POLC_RUNTIME_FILE_JSON_H
#define POLC_RUNTIME_FILE_JSON_H

#include <stdbool.h>
#include <stdint.h>

typedef struct {
    char *next, *end; /* Strings are decoded in place. */
    bool has_failed;
} JsonReader;

/* Steps over `word` if it comes next. */
bool json_accept(JsonReader *reader, const char *word);
void json_expect(JsonReader *reader, const char *word);
/* For `for (int i = 0; json_has_item(reader, i, "]"); i++)`, after the opening bracket. */
bool json_has_item(JsonReader *reader, int position, const char *closer);
char *json_string(JsonReader *reader);
/* A whole number that is not negative. */
int64_t json_count(JsonReader *reader);
void json_expect_end(JsonReader *reader);

#endif

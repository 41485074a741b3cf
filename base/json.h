/* Writes JSON, and keeps track of the commas. `key` is NULL within an array and at the top. */
#ifndef POLC_BASE_JSON_H
#define POLC_BASE_JSON_H

#include "base/text.h"

/* Start one with `Json json = {{c}};`. */
typedef struct {
    Text text;
    bool needs_comma;
} Json;

/* `bracket` is one of { [ to open, and one of } ] to close. */
void json_open(Json *json, const char *key, char bracket);
void json_close(Json *json, char bracket);
/* NULL is null. */
void json_put_string(Json *json, const char *key, const char *value);
void json_put_int(Json *json, const char *key, int64_t value);
void json_put_number(Json *json, const char *key, double value);
void json_put_bool(Json *json, const char *key, bool value);

#endif

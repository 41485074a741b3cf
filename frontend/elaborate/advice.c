#include "frontend/elaborate/advice.h"

#include "base/numbers.h"
#include "base/text.h"
#include "frontend/elaborate/module.h"

#include <ctype.h>
#include <string.h>

enum { MAX_SPELLING_LENGTH = 64, LONG_NAME = 6, PLACE_FUNCTION = PLACE_ALONE | PLACE_TENSOR };

/* Names from Python, PyTorch and NumPy, with spaces between them. */
static const struct {
    unsigned places;
    const char *names, *advice;
} habits[] = {
#define HABIT(places, names, advice) {places, names, advice},
#include "frontend/elaborate/habits.def"
#undef HABIT
};

Place place_after(Value value) {
    if (value.kind == VALUE_MODULE)
        return value.module->is_optimizer ? PLACE_OPTIMIZER : PLACE_MODULE;
    if (has_items(value))
        return value.kind == VALUE_LIST ? PLACE_LIST : PLACE_RECORD;
    return is_numeric(value) ? PLACE_TENSOR : PLACE_MODULE;
}

static bool lists_word(const char *words, const char *word) {
    for (size_t length; (length = strcspn(words, " ")); words += length + (words[length] == ' '))
        if (length == strlen(word) && strncmp(words, word, length) == 0)
            return true;
    return false;
}

/* The edit distance, where case costs nothing and a swap of neighbours is one edit. */
static int edit_distance(const char *a, int a_length, const char *b, int b_length) {
    int cost[MAX_SPELLING_LENGTH + 1][MAX_SPELLING_LENGTH + 1];
    for (int i = 0; i <= a_length; i++) {
        for (int j = 0; j <= b_length; j++) {
            int64_t best = i + j;
            if (i && j) {
                int differs = tolower((unsigned char)a[i - 1]) != tolower((unsigned char)b[j - 1]);
                best = min_i64(cost[i - 1][j - 1] + differs,
                               1 + min_i64(cost[i - 1][j], cost[i][j - 1]));
            }
            if (i > 1 && j > 1 && a[i - 1] == b[j - 2] && a[i - 2] == b[j - 1])
                best = min_i64(best, cost[i - 2][j - 2] + 1);
            cost[i][j] = (int)best;
        }
    }
    return cost[a_length][b_length];
}

/* The name in lower case, without underscores and with no letter doubled after the first. */
static void simplify_name(const char *name, char *out) {
    int length = 0;
    for (; *name; name++) {
        char letter = (char)tolower((unsigned char)*name);
        if (letter != '_' && (length < 2 || letter != out[length - 1]))
            out[length++] = letter;
    }
    out[length] = '\0';
}

static bool is_one_swap(const char *a, const char *b) {
    while (*a && *a == *b)
        a++, b++;
    return *a && *b && a[0] == b[1] && a[1] == b[0] && strcmp(a + 2, b + 2) == 0;
}

/* A slip of the fingers, where another edit is more likely another function: svd, conv3d. */
static bool is_slip(const char *wrong, const char *candidate, int distance) {
    char a[MAX_SPELLING_LENGTH + 1], b[MAX_SPELLING_LENGTH + 1];
    simplify_name(wrong, a);
    simplify_name(candidate, b);
    bool has_digits = strpbrk(a, "0123456789") || strpbrk(b, "0123456789");
    return strcmp(a, b) == 0 || is_one_swap(a, b) ||
           (distance == 1 && strlen(wrong) >= LONG_NAME && *a == *b && !has_digits);
}

static void consider(Advice *advice, const char *candidate, bool is_strict) {
    int length = (int)strlen(advice->wrong), candidate_length = (int)strlen(candidate);
    if (*candidate == '_' || max_i64(length, candidate_length) > MAX_SPELLING_LENGTH)
        return;
    int distance = edit_distance(advice->wrong, length, candidate, candidate_length);
    if (distance > length / 3 || (is_strict && !is_slip(advice->wrong, candidate, distance)))
        return;
    if (!advice->best || distance < advice->distance) {
        advice->best = candidate;
        advice->distance = distance;
    }
}

void advice_consider(Advice *advice, const char *candidate) {
    consider(advice, candidate, false);
}

static void consider_scope(Advice *advice, const Scope *scope, bool is_strict) {
    FOR_EACH (variable, scope->variables)
        if ((*variable)->value.kind != VALUE_UNBOUND)
            consider(advice, (*variable)->name, is_strict);
}

void advice_consider_scope(Advice *advice, const Scope *scope) {
    consider_scope(advice, scope, false);
}

void advice_consider_library(Advice *advice, const Scope *library) {
    consider_scope(advice, library, true);
}

const char *advice_text(Compiler *c, const Advice *advice) {
    const char *wrong = advice->wrong;
    for (int i = 0; i < COUNT(habits); i++)
        if ((habits[i].places & advice->place) && lists_word(habits[i].names, wrong))
            return string_format(c, "; %s", habits[i].advice);
    if ((advice->place & PLACE_FUNCTION) && strlen(wrong) > 1 && wrong[strlen(wrong) - 1] == '_')
        return "; nothing works in place: bind the result, as in x = f(x), or write state with "
               "assign(state, value)";
    return advice->best ? string_format(c, "; did you mean '%s'?", advice->best) : "";
}

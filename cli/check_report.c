#include "cli/check_report.h"

#include "base/numbers.h"

#include <inttypes.h>

enum { EXACT_DIGITS = 9 };

Findings findings_new(Compiler *c, const char *entry, int count) {
    return (Findings){c, entry, NEW_ARRAY(c, Finding, count), count};
}

void findings_add(Findings *findings, int step, const Verdict *verdicts) {
    for (int i = 0; i < findings->count; i++) {
        Finding *finding = &findings->items[i];
        if (step == 0 || verdict_severity(&verdicts[i]) > verdict_severity(&finding->worst)) {
            finding->worst = verdicts[i];
            finding->step = step;
        }
        finding->has_changed |= verdicts[i].has_changed;
        finding->has_non_finite |= verdicts[i].has_non_finite;
    }
}

static const char *outcome_text(polc_code code) {
    return code == POLC_INDEX_OUT_OF_RANGE ? "an index out of range"
           : code == POLC_ASSERTION_FAILED ? "a failed assertion"
           : code == POLC_NOT_FINITE       ? "a value that is not finite"
                                           : "success";
}

void findings_add_status(Findings *findings, int step, polc_code actual, polc_code expected) {
    if (!findings->status_mismatch)
        findings->status_mismatch = string_format(
            findings->compiler, "at step %d the call reports %s, and the reference %s", step + 1,
            outcome_text(actual), outcome_text(expected));
}

static const char *failure_word(const Session *session) {
    return session->colour ? "\033[1;31mFAIL\033[0m" : "FAIL";
}

static void print_row(const Session *session, const Finding *finding, int width) {
    Compiler *c = session->compiler;
    const Verdict *worst = &finding->worst;
    polc_dtype dtype = finding->info->dtype;
    printf("  %-6s  %-*s  %9.2e  %9.2e  ", finding->info->role == POLC_OUTPUT ? "output" : "state",
           width, finding->info->name, worst->error, worst->tolerance);
    if (verdict_passes(worst))
        puts(finding->has_non_finite ? "ok, but not all finite" : "ok");
    else
        printf("%s: at step %d, element %" PRId64 " is %s, and the reference has %s\n",
               failure_word(session), finding->step + 1, worst->index,
               scalar_text(c, dtype, worst->actual, EXACT_DIGITS),
               scalar_text(c, dtype, worst->expected, EXACT_DIGITS));
}

int findings_print(const Session *session, const Findings *findings) {
    int width = 0, failures = 0;
    const Finding *end = findings->items + findings->count;
    for (const Finding *finding = findings->items; finding < end; finding++)
        width = (int)max_i64(width, (int64_t)strlen(finding->info->name));
    printf("\n%-*s  %9s  %9s\n", width + 10, findings->entry, "error", "tolerance");
    for (const Finding *finding = findings->items; finding < end; finding++) {
        if (finding->has_changed)
            print_row(session, finding, width);
        failures += !verdict_passes(&finding->worst);
    }
    if (findings->status_mismatch)
        printf("  %s: %s\n", failure_word(session), findings->status_mismatch);
    return failures + (findings->status_mismatch != NULL);
}

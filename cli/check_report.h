/* What `polc check` has found about one entry, over all of its steps. */
#ifndef POLC_CLI_CHECK_REPORT_H
#define POLC_CLI_CHECK_REPORT_H

#include "cli/compare.h"
#include "cli/session.h"

typedef struct {
    const polc_tensor_info *info;
    Verdict worst;
    int step;
    bool has_changed, has_non_finite; /* At any step. */
} Finding;

typedef struct {
    Compiler *compiler;
    const char *entry;
    Finding *items; /* The caller fills in each `info`. */
    int count;
    const char *status_mismatch; /* The first, or NULL. */
} Findings;

Findings findings_new(Compiler *c, const char *entry, int count);
/* Takes a verdict for each item. */
void findings_add(Findings *findings, int step, const Verdict *verdicts);
void findings_add_status(Findings *findings, int step, polc_code actual, polc_code expected);
/* Prints a row for each output, and for each state that changed. Gives the number of failures. */
int findings_print(const Session *session, const Findings *findings);

#endif

#include "cli/check/report.h"

#include "base/numbers.h"
#include "codegen/artifact/describe.h"

#include <inttypes.h>

enum { EXACT_DIGITS = 9 };

int count_failures(const Subject *subject) {
    int failures = subject->status_mismatch != NULL;
    for (int i = 0; i < subject->result_count; i++)
        failures += !verdict_passes(&subject->findings[i].verdict);
    return failures;
}

static const char *failure_word(const Session *session) {
    return session->colour ? "\033[1;31mFAIL\033[0m" : "FAIL";
}

static const char *role_word(const polc_tensor_info *info) {
    return info->role == POLC_OUTPUT ? "output" : "state";
}

/* Why a result says nothing of the code; or NULL. An optimizer's moments are often noise, for a
 * gradient that is zero in theory, and the params show whether that matters. A supplement may be
 * nothing but rounding errors. */
static const char *blindness(const polc_tensor_info *info, const Finding *finding) {
    if (!finding->has_changed && info->role != POLC_OUTPUT)
        return NULL;
    if (!finding->was_seen)
        return "held NaN, or only infinity, in every call";
    if (!finding->was_seen_closely && info->role != POLC_OPTIMIZER && info->role != POLC_SUPPLEMENT)
        return "moves on rounding errors alone by a good part of its size";
    return NULL;
}

static void print_row(const Session *session, const polc_tensor_info *info, const Finding *finding,
                      int width) {
    Compiler *c = session->compiler;
    const Verdict *verdict = &finding->verdict;
    printf("  %-6s  %-*s  %9.2e  %9.2e  ", role_word(info), width, info->name, verdict->error,
           verdict->tolerance);
    if (verdict_passes(verdict))
        puts(blindness(info, finding) ? "not checked" : "ok");
    else
        printf("%s: %s, element %" PRId64 " is %s, and the reference has %s\n",
               failure_word(session), finding->call, verdict->index,
               scalar_text(c, info->dtype, verdict->actual, EXACT_DIGITS),
               scalar_text(c, info->dtype, verdict->expected, EXACT_DIGITS));
}

void print_findings(const Session *session, const Subject *subject) {
    int width = 0;
    for (int i = 0; i < subject->result_count; i++)
        width = (int)max_i64(width, (int64_t)strlen(subject->comparisons[i].info->name));
    const char *name = subject->entry->name;
    if (subject->calls)
        name = string_format(session->compiler, "%s, calls: %d", name, subject->calls);
    printf("\n%-*s  %9s  %9s\n", width + 10, name, "error", "tolerance");
    for (int i = 0; i < subject->result_count; i++)
        if (subject->findings[i].has_changed || i < subject->output_count)
            print_row(session, subject->comparisons[i].info, &subject->findings[i], width);
    if (subject->status_mismatch)
        printf("  %s: %s\n", failure_word(session), subject->status_mismatch);
}

/* A function that is called in a loop has the same gap many times. */
static void add_gap(Text *out, const Subject *subject, const Span *span, const char *what) {
    Compiler *c = out->compiler;
    const char *line =
        string_format(c, "  %s: in %s, %s\n", describe_place(c, span), subject->entry->name, what);
    if (!strstr(text_string(out), line))
        text_printf(out, "%s", line);
}

static void describe_branch(Text *out, const Subject *subject, const Decision *branch) {
    for (int truth = 0; truth < 2; truth++) {
        const char *format = branch->reached >> truth & 1
                                 ? "the results held NaN whenever this condition was %s"
                                 : "nothing was found that makes this condition %s";
        if (!(branch->compared >> truth & 1))
            add_gap(out, subject, branch->node->span,
                    string_format(out->compiler, format, truth ? "true" : "false"));
    }
}

static void describe_choice(Text *out, const Subject *subject, const Decision *choice) {
    const Span *span = span_in_user_source(choice->node->span);
    const char *line =
        string_format(out->compiler, "%s:%d:", basename(span->source->path), span->line);
    bool is_part_of_named_branch = strstr(text_string(out), line);
    if ((choice->reached & TRUTHS) != TRUTHS && !is_part_of_named_branch)
        add_gap(out, subject, span, "this choice always went the same way");
}

/* One line for all that a statement gives, such as every param of a step. */
static void describe_result(Text *out, const Subject *subject, int index) {
    const polc_tensor_info *info = subject->comparisons[index].info;
    const Finding *finding = &subject->findings[index];
    const char *reason = blindness(info, finding);
    int others = 0;
    for (int i = 0; reason && i < subject->result_count; i++) {
        if (i == index || subject->findings[i].span != finding->span ||
            blindness(subject->comparisons[i].info, &subject->findings[i]) != reason)
            continue;
        if (i < index)
            return;
        others++;
    }
    Compiler *c = out->compiler;
    const char *likewise = others ? string_format(c, ", and likewise %d more", others) : "";
    if (reason)
        add_gap(out, subject, finding->span,
                string_format(c, "the %s %s %s%s", role_word(info), info->name, reason, likewise));
}

void describe_gaps(Text *out, const Subject *subject) {
    /* For what never ran at all, the branch around it is named. */
    FOR_EACH (decision, subject->coverage.decisions)
        if (decision->reached && decision->kind == DECISION_BRANCH)
            describe_branch(out, subject, decision);
    FOR_EACH (decision, subject->coverage.decisions)
        if (decision->reached && decision->kind == DECISION_OWN)
            describe_choice(out, subject, decision);
    for (int i = 0; i < subject->result_count; i++)
        describe_result(out, subject, i);
}

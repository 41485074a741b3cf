/* What `polc check` prints of an entry. */
#ifndef POLC_CLI_CHECK_REPORT_H
#define POLC_CLI_CHECK_REPORT_H

#include "cli/check/checker.h"

int count_failures(const Subject *subject);
/* A row for each output, and for each state that changed. */
void print_findings(const Session *session, const Subject *subject);
/* Adds a line for each place that was not exercised, or whose results could not be compared. */
void describe_gaps(Text *out, const Subject *subject);

#endif

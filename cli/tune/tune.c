/* polc tune MODEL.ir [ENTRY] -o FILE */
#include "cli/commands.h"
#include "cli/tune/search.h"
#include "runtime/process.h"

enum { DEFAULT_SECONDS = 60, NANOSECONDS = 1000000000 };

static Optimised open_model(Session *session) {
    Compiler *c = session->compiler;
    CompileOptions *options = NEW(c, CompileOptions);
    *options = compile_options(c, &session->options);
    bool is_cuda = session->options.device ? session->options.device == POLC_CUDA
                                           : options->targets == ON_CUDA;
    options->targets = is_cuda ? ON_CUDA : ON_CPU;
    return optimise(c, options, NULL, NULL);
}

static void print_result(const char *entry, const Tuned *tuned) {
    if (tuned->error) {
        printf("%-16s keeps its schedule, since it could not be timed:\n%s", entry, tuned->error);
        return;
    }
    printf("%-16s %12.2f %12.2f %12.2f %12.2f %7.2fx %6d\n", entry, tuned->start_us,
           tuned->start_modelled_us, tuned->best_us, tuned->best_modelled_us,
           tuned->start_us / tuned->best_us, tuned->timed);
}

void command_tune(Session *session) {
    Compiler *c = session->compiler;
    const Options *options = &session->options;
    int64_t deadline = process_nanoseconds() +
                       NANOSECONDS * (options->seconds ? options->seconds : DEFAULT_SECONDS);
    Optimised model = open_model(session);
    int first = options->entry ? session_entry(session, model.info) : 0;
    int end = options->entry ? first + 1 : model.info->entry_count;
    if (first == end)
        fail_at(c, NULL, "%s has no entry to tune", options->model);
    refuse_overwriting(c, options->output, &model.sources);
    AtomicFile *file = session_create_file(session, options->output, 0666);

    Plans plans = plan_model(c, &model, model.targets, NULL);
    EntryPlan *entries = (plans.cpu ? plans.cpu : plans.cuda)->entries;
    Tuned *results = NEW_ARRAY(c, Tuned, end);
    bool any_timed = false;
    for (int i = first; i < end; i++) {
        /* What an entry leaves of its share goes to the later ones. */
        int64_t now = process_nanoseconds();
        results[i] = search_entry(session, &model, i, &entries[i].schedule,
                                  now + (deadline - now) / (end - i));
        entries[i].schedule = results[i].schedule;
        any_timed |= !results[i].error;
    }
    if (!any_timed)
        fail_with(c, results[first].error);
    const char *text = schedules_text(c, &model, plans);
    polc_status status;
    if (!atomic_file_write(file, text, strlen(text), &status) ||
        !atomic_file_commit(file, false, &status))
        require(session, &status);
    printf("%-16s %12s %12s %12s %12s %8s %6s\n", "entry", "default us", "modelled", "tuned us",
           "modelled", "gain", "timed");
    for (int i = first; i < end; i++)
        print_result(model.info->entries[i]->name, &results[i]);
}

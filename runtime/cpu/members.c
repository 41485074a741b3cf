/* Gives each member its frame. With enough members, a thread takes one through the whole call, with
 * no barriers and its weights in cache. Otherwise they take turns, and the threads share each
 * stage. */
#include "runtime/cpu/device.h"

#include "runtime/process.h"

static void point_to_member(const CpuDevice *device, const Run *run, int64_t *words) {
    const EntryMemory *entry = &device->entries[device->call->entry];
    int32_t inputs = entry->info->input_count, ports = inputs + entry->info->output_count;
    void **addresses =
        run->member ? (void **)(run->local + device->thread.addresses) : device->addresses;
    for (int32_t i = 0; run->member && i < ports; i++)
        addresses[i] = (char *)device->addresses[i] + run->member * entry->ports[i].member_bytes;
    CpuFrame *frame = run->frame;
    frame->inputs = (const void *const *)addresses;
    frame->outputs = addresses + inputs;
    frame->state = device->state + run->member * device->setup->state_bytes;
    frame->cache = entry->caches + run->member * entry->cache_bytes;
    frame->call_words = words;
}

static bool run_member(const CpuDevice *device, const Run *run) {
    const DeviceCall *call = device->call;
    const CpuEntry *code = &device->program->entries[call->entry];
    int64_t words[WORD_COUNT];
    memcpy(words, call->words, sizeof words);
    point_to_member(device, run, words);
    bool ok = (device->entries[call->entry].is_prepared || run_stages(run, code->prepare)) &&
              run_stages(run, code->stages);
    memcpy(&call->faults[run->member], words, sizeof(Faults));
    run->frame->call_words = NULL;
    if (words[WORD_NOT_FINITE])
        device->setup->observer->has_met_nan = false;
    return ok;
}

/* The start of a member is a pause too. One without long loops counts as a step. */
static bool run_range(CpuDevice *device, Run *run, int64_t first, int64_t end) {
    Observer *observer = device->setup->observer;
    bool is_short = device->program->entries[device->call->entry].counted_steps == 0;
    for (run->member = (int32_t)first; run->member < end; run->member++) {
        if (run->member && observer_wants_stop(observer))
            return observer_stop(observer, run->status);
        if (!run_member(device, run))
            return false;
        if (is_short && device->sharing.entries[device->call->entry].is_worth_reporting) {
            observer_add_steps(observer, 1);
            run_report(run);
        }
    }
    return true;
}

static Run run_on(CpuDevice *device, CpuFrame *frame, char *local, polc_status *status) {
    const DeviceCall *call = device->call;
    return (Run){.setup = device->setup,
                 .frame = frame,
                 .local = local,
                 .is_caller = local == device->thread_memory,
                 .callers_mode = device->callers_mode,
                 .pool = device->pool,
                 .sharing = device->sharing.entries[call->entry].stages,
                 .stage_seconds = call->stage_seconds,
                 .status = status};
}

void run_members_apart(const CpuFrame *shared, void *local, int64_t first, int64_t end) {
    CpuDevice *device = (CpuDevice *)shared;
    CpuFrame frame = {.constants = shared->constants,
                      .scratch = (char *)local + device->thread.scratch};
    polc_status ignored;
    Run run = run_on(device, &frame, local, &ignored);
    if (!run_range(device, &run, first, end))
        device->has_stopped = true;
}

void report_while_waiting(const CpuFrame *frame) {
    CpuDevice *device = (CpuDevice *)frame;
    Run run = run_on(device, NULL, device->thread_memory, NULL);
    /* Otherwise it waits in the middle of a stage. */
    if (device->setup->observer->has_busy_members)
        run_report(&run);
}

static double used_fraction(const polc_entry_info *entry, const int64_t *words) {
    double largest = entry->bound_count ? 0 : 1;
    for (int32_t i = 0; i < entry->bound_count; i++) {
        double fraction = (double)words[WORD_BOUNDS + i] / (double)entry->bounds[i]->limit;
        largest = fraction > largest ? fraction : largest;
    }
    return largest;
}

static bool run_apart(CpuDevice *device, const Shares *members, polc_status *status) {
    Observer *observer = device->setup->observer;
    device->has_stopped = false;
    observer->has_busy_members = true;
    pool_run(device->pool, members);
    observer->has_busy_members = false;
    return !device->has_stopped || observer_stop(observer, status);
}

static bool run_in_turn(CpuDevice *device, double fraction, polc_status *status) {
    Run run = run_on(device, &device->frame, device->thread_memory, status);
    run.fraction = fraction;
    return run_range(device, &run, 0, device->setup->members);
}

bool run_members(CpuDevice *device, polc_status *status) {
    const DeviceCall *call = device->call;
    const EntrySharing *sharing = &device->sharing.entries[call->entry];
    int64_t steps = device->program->entries[call->entry].counted_steps;
    device->setup->observer->step_count = (steps ? steps : 1) * device->setup->members;
    double fraction = used_fraction(device->entries[call->entry].info, call->words);
    /* Brief calls wake the workers only when they come often enough to keep them awake. */
    if (sharing->is_brief && process_nanoseconds() - device->last_brief_call > AWAKE_NANOSECONDS)
        fraction = 0;
    bool ok = is_shared(&sharing->members, fraction) && !call->stage_seconds
                  ? run_apart(device, &sharing->members.shares, status)
                  : run_in_turn(device, fraction, status);
    if (sharing->is_brief)
        device->last_brief_call = process_nanoseconds();
    return ok;
}

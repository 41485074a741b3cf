#include "runtime/process.h"

#include <fcntl.h>
#include <limits.h>
#include <sched.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <time.h>
#include <unistd.h>

int64_t process_nanoseconds(void) {
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return now.tv_sec * INT64_C(1000000000) + now.tv_nsec;
}

/* A file that cannot be read counts as empty. */
static void read_text(const char *path, char *text, size_t capacity) {
    int file = open(path, O_RDONLY | O_CLOEXEC);
    ssize_t size = file < 0 ? 0 : read(file, text, capacity - 1);
    text[size > 0 ? size : 0] = '\0';
    if (file >= 0)
        close(file);
}

static void read_setting(const char *folder, const char *name, char *text, size_t capacity) {
    char path[PATH_MAX + 32];
    snprintf(path, sizeof path, "%s/%s", folder, name);
    read_text(path, text, capacity);
}

/* Rounds down: threads that use up the quota early are all stopped for the rest of the period. */
static int quota_of(const char *folder) {
    char text[64], *rest;
    read_setting(folder, "cpu.max", text, sizeof text);
    long quota = strtol(text, &rest, 10), period = strtol(rest, NULL, 10);
    if (!text[0]) {
        read_setting(folder, "cpu.cfs_quota_us", text, sizeof text);
        quota = strtol(text, NULL, 10);
        read_setting(folder, "cpu.cfs_period_us", text, sizeof text);
        period = strtol(text, NULL, 10);
    }
    if (quota <= 0 || period <= 0 || quota / period > INT_MAX)
        return INT_MAX;
    return quota < period ? 1 : (int)(quota / period);
}

static int tightest_quota(const char *root, const char *controllers, const char *group, int limit) {
    char folder[PATH_MAX];
    snprintf(folder, sizeof folder, "%s/%s%s", root, controllers, group);
    for (char *end = folder + strlen(folder); end && end > folder + strlen(root);
         end = strrchr(folder, '/')) {
        *end = '\0';
        int quota = quota_of(folder);
        limit = quota < limit ? quota : limit;
    }
    return limit;
}

/* Each line reads ID:CONTROLLERS:GROUP, with no controllers in version 2. */
int cgroup_cpu_limit(const char *membership, const char *root) {
    char text[4096], *rest = text;
    read_text(membership, text, sizeof text);
    int limit = INT_MAX;
    for (char *line; (line = strsep(&rest, "\n"));) {
        strsep(&line, ":");
        const char *controllers = strsep(&line, ":");
        if (line && (!controllers[0] || strstr(controllers, "cpu")))
            limit = tightest_quota(root, controllers, line, limit);
    }
    return limit;
}

int process_cpu_count(void) {
    cpu_set_t allowed;
    bool is_known = sched_getaffinity(0, sizeof allowed, &allowed) == 0;
    long count = is_known ? CPU_COUNT(&allowed) : sysconf(_SC_NPROCESSORS_ONLN);
    int limit = cgroup_cpu_limit("/proc/self/cgroup", "/sys/fs/cgroup");
    return count < 1 ? 1 : count < limit ? (int)count : limit;
}

ForkWitness fork_witness_new(void) {
    ForkWitness witness = {.owner = getpid()};
    char *page = mmap(NULL, 1, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (page == MAP_FAILED)
        return witness;
    *page = (char)(madvise(page, 1, MADV_WIPEONFORK) == 0);
    witness.page = page;
    return witness;
}

void fork_witness_free(ForkWitness *witness) {
    if (witness->page)
        munmap(witness->page, 1);
}

bool fork_witness_in_child(const ForkWitness *witness) {
    return !(witness->page && *witness->page) && getpid() != witness->owner;
}

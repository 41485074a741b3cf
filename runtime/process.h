/* Facts about the running process. */
#ifndef POLC_RUNTIME_PROCESS_H
#define POLC_RUNTIME_PROCESS_H

#include <stdbool.h>
#include <stdint.h>
#include <sys/types.h>

int64_t process_nanoseconds(void);

/* The CPUs that affinity and cgroup quotas allow: at least 1. */
int process_cpu_count(void);
/* The tightest quota, in whole CPUs, on the groups that the file `membership` lists or on their
 * parents, in the hierarchies mounted under `root`. INT_MAX if there is none. */
int cgroup_cpu_limit(const char *membership, const char *root);

/* Tells a forked child from its parent, usually without a system call. */
typedef struct {
    char *page; /* Non-zero, until the kernel wipes it in a child. May be NULL. */
    pid_t owner;
} ForkWitness;

ForkWitness fork_witness_new(void);
void fork_witness_free(ForkWitness *witness);
bool fork_witness_in_child(const ForkWitness *witness);

#endif

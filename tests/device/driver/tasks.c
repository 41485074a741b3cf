/* Deferred work. A task runs only when the host waits for it, or for one that waits for it. */
#include "tests/device/driver/driver.h"

#include <stdalign.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

/* Shared by a graph's node and its launches. */
struct Work {
    int references, device;
    char name[TASK_NAME_BYTES];
    WorkResult (*run)(void *arguments, bool is_awaited);
    const void *owner;
    alignas(max_align_t) char arguments[];
};

/* Chains of tasks are too long for recursion. */
typedef struct {
    Task **items;
    size_t count, capacity;
} TaskStack;

static void push(TaskStack *stack, Task *task) {
    stack->items = make_room(stack->items, stack->count, &stack->capacity);
    stack->items[stack->count++] = task;
}

Work *work_create(const WorkOrder *order) {
    Work *work = allocate_zeroed(sizeof *work + order->argument_bytes);
    *work = (Work){.device = current_device(), .run = order->run, .owner = order->owner};
    snprintf(work->name, sizeof work->name, "%s", order->name);
    memcpy(work->arguments, order->arguments, order->argument_bytes);
    return work;
}

const void *work_owner(const Work *work) {
    return work ? work->owner : NULL;
}

Task *task_create(Work *work, Task *first, Task *second) {
    Task *task = allocate_zeroed(sizeof *task);
    *task = (Task){1,
                   work,
                   {task_retain(first), task_retain(second)},
                   unordered_from_now(&driver.machine.timeline)};
    if (work)
        work->references++;
    return task;
}

Task *task_retain(Task *task) {
    if (task)
        task->references++;
    return task;
}

static void drop_work(Task *task) {
    if (task->work && --task->work->references == 0)
        free(task->work);
    task->work = NULL;
}

void task_release(Task *task) {
    if (!task || --task->references > 0)
        return;
    TaskStack unused = {0};
    for (; task; task = unused.count ? unused.items[--unused.count] : NULL) {
        for (int i = 0; i < COUNT(task->awaited); i++)
            if (task->awaited[i] && --task->awaited[i]->references == 0)
                push(&unused, task->awaited[i]);
        drop_work(task);
        free(task);
    }
    free(unused.items);
}

void task_replace(Task **slot, Task *task) {
    task_release(*slot);
    *slot = task;
}

/* After a fault, the work that remains is dropped. Returns false if the task must wait. */
static bool run(Task *task, bool is_awaited) {
    Machine *m = &driver.machine;
    for (int i = 0; i < COUNT(task->awaited); i++) {
        if (task->awaited[i])
            unordered_intersect(&task->unordered, &task->awaited[i]->unordered);
        task_replace(&task->awaited[i], NULL);
    }
    Work *work = task->work;
    if (work && !m->fault) {
        machine_begin_task(m, work->name, work->device, &task->unordered);
        WorkResult result = work->run(work->arguments, is_awaited);
        task->unordered = timeline_end_task(&m->timeline);
        if (result == WORK_NOT_READY)
            return false;
        if (result == WORK_FAULTED)
            report_violation(work->name, m->fault_message);
    }
    drop_work(task);
    task->is_done = true;
    task->finish_time = m->timeline.now;
    return true;
}

static Task *pick_unfinished(Task *const awaited[2]) {
    uint64_t first = machine_random(&driver.machine, 2);
    for (uint64_t i = 0; i < 2; i++)
        if (awaited[first ^ i] && !awaited[first ^ i]->is_done)
            return awaited[first ^ i];
    return NULL;
}

static bool try_to_finish(Task *goal, bool is_awaited) {
    TaskStack stack = {0};
    if (!goal->is_done)
        push(&stack, goal);
    while (stack.count > 0) {
        Task *top = stack.items[stack.count - 1], *earlier = pick_unfinished(top->awaited);
        if (earlier)
            push(&stack, earlier);
        else if (run(top, is_awaited))
            stack.count--;
        else
            break;
    }
    free(stack.items);
    return goal->is_done;
}

static bool is_healthy(void) {
    return !driver.machine.fault || decline(driver.machine.fault);
}

bool task_wait(Task *task) {
    task_retain(task);
    while (task && !try_to_finish(task, true)) {
        pthread_mutex_unlock(&driver.lock);
        sched_yield();
        pthread_mutex_lock(&driver.lock);
    }
    task_release(task);
    return is_healthy();
}

/* The first query always finds unfinished work. */
bool task_query(Task *task) {
    if (!task || task->is_done || (task->was_queried && try_to_finish(task, false)))
        return is_healthy();
    task->was_queried = true;
    return decline(CUDA_ERROR_NOT_READY);
}

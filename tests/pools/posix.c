// A new thread for each task. ThreadSanitizer understands these, and not OpenMP's or oneTBB's.
#include "pools/pool.h"

#include <pthread.h>
#include <stdlib.h>

typedef struct worker {
    pthread_t thread;
    void (*task)(void *, int);
    void *argument;
    int index;
} worker;

static void *work(void *argument) {
    const worker *self = argument;
    self->task(self->argument, self->index);
    return NULL;
}

static void run_tasks(void *state, int count, void (*task)(void *, int), void *argument) {
    (void)state;
    worker workers[KILNN_MAX_THREADS];
    for (int i = 1; i < count; i++) {
        workers[i] = (worker){.task = task, .argument = argument, .index = i};
        if (pthread_create(&workers[i].thread, NULL, work, &workers[i]))
            abort();
    }
    task(argument, 0);
    for (int i = 1; i < count; i++)
        pthread_join(workers[i].thread, NULL);
}

const kilnn_thread_pool *usual_pool(void) {
    static const kilnn_thread_pool pool = {run_tasks, NULL, 3};
    return &pool;
}

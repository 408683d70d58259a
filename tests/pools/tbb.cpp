#include "pools/pool.h"

#include <oneapi/tbb/parallel_for.h>

namespace {

void run_tasks(void * /*state*/, int count, void (*task)(void *, int), void *argument) {
    tbb::parallel_for(0, count, [=](int index) { task(argument, index); });
}

} // namespace

const kilnn_thread_pool *usual_pool() {
    static const kilnn_thread_pool pool{run_tasks, nullptr, 3};
    return &pool;
}

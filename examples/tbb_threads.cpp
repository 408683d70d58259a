// Runs a convolution on oneTBB's threads, and compares the result with one thread's.
#include <kilnn/kilnn.h>
#include <oneapi/tbb/parallel_for.h>
#include <oneapi/tbb/task_arena.h>

#include <atomic>
#include <cmath>
#include <cstdio>
#include <cstring>
#include <stdexcept>
#include <vector>

namespace {

constexpr int pool_threads = 4;
constexpr size_t channels = 64, side = 56;

struct TbbPool {
    tbb::task_arena arena{pool_threads};
    std::atomic<int> tasks_run{0};
};

// All that kilnn needs from a thread pool.
void tbb_parallel_for(void *state, int count, void (*task)(void *, int), void *argument) {
    auto *pool = static_cast<TbbPool *>(state);
    pool->arena.execute([&] {
        tbb::parallel_for(0, count, [&](int index) {
            task(argument, index);
            ++pool->tasks_run;
        });
    });
}

void check(kilnn_status status) {
    if (status != KILNN_OK)
        throw std::runtime_error(kilnn_last_error());
}

std::vector<float> wave(size_t count) {
    std::vector<float> values(count);
    for (size_t i = 0; i < count; i++)
        values[i] = std::sin(static_cast<float>(i));
    return values;
}

std::vector<float> convolve() {
    const std::vector<float> x = wave(channels * side * side);
    const std::vector<float> w = wave(channels * channels * 3 * 3);
    std::vector<float> y(x.size());
    kilnn_conv_args conv{};
    conv.src = kilnn_channels_last(x.data(), KILNN_F32, KILNN_LIST(1, channels, side, side));
    conv.weights = kilnn_dense(w.data(), KILNN_F32, KILNN_LIST(channels, channels, 3, 3));
    conv.dst = kilnn_channels_last(y.data(), KILNN_F32, KILNN_LIST(1, channels, side, side));
    conv.padding = KILNN_LIST(1, 1);
    check(kilnn_conv(&conv));
    return y;
}

} // namespace

int main() try {
    check(kilnn_set_threads(1));
    const std::vector<float> alone = convolve();

    // This sets the pool for the whole process. kilnn_plan_run_args can give one to a single run.
    TbbPool tbb_pool;
    const kilnn_thread_pool pool{tbb_parallel_for, &tbb_pool, pool_threads};
    check(kilnn_set_thread_pool(&pool));
    check(kilnn_set_threads(0));
    const std::vector<float> pooled = convolve();
    check(kilnn_set_thread_pool(nullptr));

    const bool same = std::memcmp(alone.data(), pooled.data(), alone.size() * sizeof(float)) == 0;
    std::printf("%d tasks ran on oneTBB, and gave %s bits as one thread\n",
                tbb_pool.tasks_run.load(), same ? "the same" : "NOT the same");
    return same ? 0 : 1;
} catch (const std::exception &error) {
    std::fprintf(stderr, "%s\n", error.what());
    return 1;
}

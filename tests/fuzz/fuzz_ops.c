// The arguments of every operation, and graphs. KILNN_VERBOSE=1 shows what an input stands for.
#include "ops/problems.h"

#define ROW(name) try_##name,

static void (*const problems[])(void) = {FOR_EACH_PROBLEM(ROW)};

// The bytes that name no problem go to those with the most code.
static void (*const favourites[])(void) = {
    try_conv,   try_graph,  try_conv, try_graph, try_conv_backward_weights,
    try_matmul, try_graph,  try_conv, try_pool,  try_conv_backward_src,
    try_norm,   try_reorder};

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    REQUIRE(accepted(kilnn_set_threads(1)) && accepted(kilnn_get_info(&(kilnn_info){0})),
            "the library does not start");
    start_drawing(data, size);
    const int choice = below(96);
    start_problem();
    if (choice >= KN_COUNT_OF(problems))
        favourites[choice % KN_COUNT_OF(favourites)]();
    else
        problems[choice]();
    free_memory();
    return 0;
}

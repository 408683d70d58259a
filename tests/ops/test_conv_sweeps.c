// Convolution against the reference, at every size of tile and at sizes that need blocking.
#include "support/conv_problem.h"
#include "support/testing.h"

static void every_tile_size(void) {
    for (int64_t pixels = 1; pixels <= 17; pixels++)
        for (int64_t out = 1; out <= 70; out++) {
            if (!sweep_includes_next())
                continue;
            conv_problem p = {.batch = 1,
                              .in = 3,
                              .out = out,
                              .size = KILNN_LIST(pixels + 1),
                              .kernel = KILNN_LIST(2)};
            randomize_conv_options(&p);
            p.src = p.dst = CHANNELS_LAST;
            check_conv(&p);
            end_problem();
        }
}

static void every_depthwise_width(void) {
    for (int64_t channels = 1; channels <= 70; channels++)
        for (int64_t stride = 1; stride <= 2; stride++) {
            conv_problem p = {.batch = 1,
                              .in = channels,
                              .out = channels,
                              .groups = channels,
                              .size = KILNN_LIST(4, random_int(1, 20)),
                              .kernel = KILNN_LIST(3, 3),
                              .stride = KILNN_LIST(stride, stride),
                              .padding = KILNN_LIST(1, 1)};
            randomize_conv_options(&p);
            p.src = p.dst = CHANNELS_LAST;
            check_conv(&p);
            end_problem();
        }
}

// The 3x3 kernel has a tile for each size and stride, and skips each kind of edge.
static void every_depthwise_tile(void) {
    for (int64_t size = 0; size < 5 * 16; size++)
        for (int form = 0; form < 4; form++) {
            conv_problem p = {.batch = 2,
                              .in = 19,
                              .out = 19,
                              .groups = 19,
                              .size = KILNN_LIST(1 + size / 16, 1 + size % 16),
                              .kernel = KILNN_LIST(3, 3),
                              .stride = KILNN_LIST(form ? 2 : 1, form ? 2 : 1),
                              .padding = KILNN_LIST(1, 1),
                              .transposed = form >= 2};
            if (p.transposed)
                p.output_padding = KILNN_LIST(form - 2, form - 2);
            randomize_conv_options(&p);
            p.src = p.dst = CHANNELS_LAST;
            check_conv(&p);
            end_problem();
        }
}

static void every_row_length(void) {
    for (int64_t width = 1; width <= 140; width++) {
        conv_problem p = {.batch = 1,
                          .in = 2,
                          .out = random_int(1, 4),
                          .size = KILNN_LIST(5, width),
                          .kernel = KILNN_LIST(3, 3),
                          .padding = KILNN_LIST(1, 1)};
        randomize_conv_options(&p);
        p.src = p.dst = DENSE;
        check_conv(&p);
        end_problem();
    }
}

// Enough work for several threads, several cache blocks, or a sum in several chunks.
static void large_problems(void) {
    const struct {
        int64_t in, out, groups, size, kernel, stride;
        bool transposed;
    } cases[] = {{2100, 70, 1, 5, 1, 1, false},   {260, 130, 1, 6, 3, 1, false},
                 {64, 300, 1, 20, 1, 1, false},   {3, 64, 1, 60, 7, 2, false},
                 {96, 96, 96, 40, 3, 1, false},   {40, 40, 40, 45, 5, 2, false},
                 {8, 2, 1, 130, 5, 1, false},     {300, 2, 1, 20, 3, 1, false},
                 {128, 128, 32, 20, 3, 1, false}, {40, 70, 1, 12, 4, 2, true},
                 {64, 3, 1, 32, 4, 2, true},      {512, 512, 512, 7, 5, 1, false},
                 {1100, 20, 1, 4, 3, 2, true}};
    for (int i = 0; i < 2 * COUNT_OF(cases); i++) {
        if (!sweep_includes_next())
            continue;
        int64_t size = cases[i / 2].size, kernel = cases[i / 2].kernel;
        conv_problem p = {.batch = 2,
                          .in = cases[i / 2].in,
                          .out = cases[i / 2].out,
                          .groups = cases[i / 2].groups,
                          .size = KILNN_LIST(size, size + 1),
                          .kernel = KILNN_LIST(kernel, kernel),
                          .stride = random_list(2, cases[i / 2].stride, cases[i / 2].stride),
                          .padding = KILNN_LIST(kernel / 2, kernel / 2),
                          .transposed = cases[i / 2].transposed,
                          .algorithm = KILNN_CONV_DIRECT};
        randomize_conv_options(&p);
        p.src = p.dst = i % 2 ? DENSE : CHANNELS_LAST;
        check_conv(&p);
        end_problem();
    }
}

int main(void) {
    const struct CMUnitTest tests[] = {
        TEST(every_tile_size),  TEST(every_depthwise_width), TEST(every_depthwise_tile),
        TEST(every_row_length), TEST(large_problems),
    };
    return RUN_KERNEL_TESTS(tests);
}

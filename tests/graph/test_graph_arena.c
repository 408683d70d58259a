// Values share the arena, as views and as parts of concats, without harming each other.
#include "support/networks.h"
#include "support/testing.h"

static kilnn_value grown(kilnn_graph *g, kilnn_value x, int64_t channels) {
    return kilnn_graph_conv(g, x, WEIGHTS(16, channels, 1, 1), 0, NULL);
}

static kilnn_value dense_block(kilnn_graph *g, kilnn_value x) {
    kilnn_value features[4] = {grown(g, x, 3)};
    for (int i = 1; i < 4; i++)
        features[i] = grown(g, kilnn_graph_concat(g, features, i, 1), INT64_C(16) * i);
    return kilnn_graph_concat(g, features, 4, 1);
}

static kilnn_value halves_and_nested_concats(kilnn_graph *g, kilnn_value x) {
    x = grown(g, x, 3);
    kilnn_value parts[] = {kilnn_graph_slice(g, x, 1, 0, 8, 1),
                           kilnn_graph_slice(g, x, 1, 8, 16, 1), 0};
    parts[2] = grown(g, parts[1], 8);
    parts[0] = kilnn_graph_concat(g, parts, 3, 1);
    x = kilnn_graph_permute(g, parts[0], KILNN_LIST(0, 2, 3, 1));
    x = kilnn_graph_matmul(g, x, WEIGHTS(32, 5), 0);
    parts[1] = kilnn_graph_permute(g, x, KILNN_LIST(0, 3, 1, 2));
    return kilnn_graph_concat(g, parts, 2, 1);
}

static void concats_copy_nothing(void) {
    check(dense_block, KILNN_LIST(2, 3, 4, 5), "conv conv conv conv");
    check(halves_and_nested_concats, KILNN_LIST(2, 3, 4, 5), "conv conv matmul");
}

// MobileViT's way from an image to patches.
static kilnn_value unfolded(kilnn_graph *g, kilnn_value x) {
    x = kilnn_graph_reshape(g, APPLY(KILNN_ABS, x), KILNN_LIST(15, 2, 4, 2));
    x = kilnn_graph_permute(g, x, KILNN_LIST(0, 2, 1, 3));
    x = kilnn_graph_reshape(g, x, KILNN_LIST(1, 5, 12, 4));
    x = kilnn_graph_reshape(g, kilnn_graph_permute(g, x, KILNN_LIST(0, 3, 2, 1)),
                            KILNN_LIST(48, 5));
    return kilnn_graph_softmax(g, x, NULL);
}

static void reshapes_in_a_row_copy_once(void) {
    check(unfolded, KILNN_LIST(1, 5, 6, 8), "abs reshape softmax");
}

static kilnn_list random_factors(void) {
    kilnn_list shape = KILNN_LIST(1, 1, 1, 1);
    static const int64_t primes[] = {2, 2, 2, 2, 3, 3};
    for (int i = 0; i < COUNT_OF(primes); i++)
        shape.values[random_int(0, 3)] *= primes[i];
    return shape;
}

static kilnn_value random_views(kilnn_graph *g, kilnn_value x) {
    for (int i = 0; i < 5; i++) {
        const int64_t turn = random_int(0, 3);
        const kilnn_list factors = random_factors();
        x = kilnn_graph_reshape(g, one_in(4) ? APPLY(KILNN_TANH, x) : x, factors);
        x = kilnn_graph_permute(g, x,
                                KILNN_LIST(turn, (turn + 2) % 4, (turn + 1) % 4, (turn + 3) % 4));
    }
    return kilnn_graph_slice(g, x, (int)random_int(-4, 3), -1, INT64_MAX, 1);
}

// Values are joined, cut and read again in any way. Each is (2, a multiple of 16, 3, 3).
static kilnn_value random_concats(kilnn_graph *g, kilnn_value x) {
    kilnn_value values[14] = {x}, parts[4];
    int64_t channels[14] = {16};
    for (int i = 1; i < COUNT_OF(values); i++) {
        const int count = (int)random_int(1, 4),
                  last = one_in(2) ? i - 1 : (int)random_int(0, i - 1);
        const int64_t choice = i == COUNT_OF(values) - 1 ? 0 : random_int(0, 7);
        const kilnn_value a = values[last];
        channels[i] = choice < 3 ? 0 : choice < 6 ? channels[last] : 16;
        for (int j = 0; j < count && choice < 3; j++) {
            const int64_t at =
                one_in(4) || last + j + 1 < count ? random_int(0, i - 1) : last + j + 1 - count;
            parts[j] = values[at];
            channels[i] += channels[at];
        }
        values[i] = choice < 3    ? kilnn_graph_concat(g, parts, count, 1)
                    : choice == 3 ? ADD(a, APPLY(KILNN_TANH, a))
                    : choice == 4 ? kilnn_graph_permute(g, a, KILNN_LIST(0, 1, 3, 2))
                    : choice == 5 ? kilnn_graph_slice(g, a, 2, INT64_MAX, INT64_MIN, -1)
                    : choice == 6 ? kilnn_graph_slice(g, a, 1, channels[last] - 16, INT64_MAX, 1)
                                  : APPLY(KILNN_TANH, grown(g, a, channels[last]));
    }
    return APPLY(KILNN_TANH, values[COUNT_OF(values) - 1]);
}

// Every value is (2, 4, 4, 4), and is made from earlier ones.
static kilnn_value random_step(kilnn_graph *g, kilnn_value a, kilnn_value b) {
    const kilnn_conv_args padded = {.padding = KILNN_LIST(1, 1)};
    const kilnn_value pair[] = {a, b};
    const int axis = (int)random_int(1, 3);
    switch (random_int(0, 8)) {
    case 0:
        return APPLY(KILNN_TANH, kilnn_graph_conv(g, a, WEIGHTS(4, 4, 3, 3), 0, &padded));
    case 1:
        return kilnn_graph_binary(g, one_in(2) ? KILNN_ADD : KILNN_SUBTRACT, a, b);
    case 2:
        return kilnn_graph_permute(g, a,
                                   one_in(2) ? KILNN_LIST(0, 2, 3, 1) : KILNN_LIST(0, 1, 3, 2));
    case 3:
        return kilnn_graph_slice(g, kilnn_graph_concat(g, pair, 2, axis), axis, 2, 6, 1);
    case 4:
        return kilnn_graph_slice(g, a, axis, INT64_MAX, INT64_MIN, -1);
    case 5:
        return kilnn_graph_softmax(g, a, &(kilnn_softmax_args){.axis = KILNN_LIST(axis)});
    case 6:
        a = APPLY(KILNN_ABS, kilnn_graph_reshape(g, a, KILNN_LIST(8, 16)));
        return kilnn_graph_reshape(g, a, KILNN_LIST(2, 4, 4, 4));
    case 7:
        a = kilnn_graph_matmul(g, a, WEIGHTS(4, 4), 0);
        return TIMES(a, WEIGHTS(4, 1, 1));
    default:
        return APPLY(KILNN_SIGMOID, a);
    }
}

static kilnn_value random_network(kilnn_graph *g, kilnn_value x) {
    kilnn_value values[16] = {x};
    for (int i = 1; i < COUNT_OF(values); i++) {
        const kilnn_value a = values[one_in(3) ? random_int(0, i - 1) : i - 1];
        values[i] = random_step(g, a, values[random_int(0, i - 1)]);
    }
    x = ADD(values[COUNT_OF(values) - 1], APPLY(KILNN_EXP, APPLY(KILNN_TANH, x)));
    return one_in(2) ? x : kilnn_graph_slice(g, x, (int)random_int(0, 3), 1, 3, 1);
}

static void random_problem(void) {
    if (one_in(2))
        check_within(random_network, KILNN_LIST(2, 4, 4, 4), NULL, 1e-4);
    else if (one_in(3))
        check_within(random_views, KILNN_LIST(4, 6, 6), NULL, 1e-4);
    else
        check_within(random_concats, KILNN_LIST(2, 16, 3, 3), NULL, 1e-4);
}

static void random_networks_share_the_arena_safely(void) {
    for_each_seed(1000, random_problem);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        TEST(concats_copy_nothing),
        TEST(reshapes_in_a_row_copy_once),
        TEST(random_networks_share_the_arena_safely),
    };
    return RUN_TESTS(tests);
}

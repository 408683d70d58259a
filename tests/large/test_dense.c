// Tensors of more than 2^32 bytes, without gaps. The source repeats a random block whose size does
// not divide 2^32, so that an offset that wraps around finds other values.
#include <sys/mman.h>

#include "support/testing.h"

#define PERIOD (INT64_C(251) << 14)
#define PERIODS 1045
#define BYTES (PERIODS * PERIOD)
#define FEW_PERIODS 4
#define PAST_32_BITS ((INT64_C(1) << 32) + 12345)
#define LARGEST 250

static uint8_t *source, *result;

static uint8_t *map_bytes(void) {
    void *memory = mmap(NULL, BYTES, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (memory == MAP_FAILED)
        fail_test("cannot map %lld bytes", (long long)BYTES);
#ifdef MADV_HUGEPAGE
    (void)madvise(memory, BYTES, MADV_HUGEPAGE);
#endif
    return memory;
}

static int make_source(void **state) {
    (void)state;
    source = map_bytes();
    result = map_bytes();
    for (int64_t i = 0; i < PERIOD; i++)
        source[i] = (uint8_t)random_int(0, LARGEST);
    for (int64_t at = PERIOD; at < BYTES; at += PERIOD)
        memcpy(source + at, source, PERIOD);
    return 0;
}

static kilnn_tensor line(const void *data, int64_t length) {
    return kilnn_dense(data, KILNN_U8, KILNN_LIST(length));
}

// Every 1021st result from the last one down is the source's element that `origin` names.
static void assert_copied(int64_t count, int64_t (*origin)(int64_t place)) {
    for (int64_t i = count - 1; i >= 0; i -= 1021)
        if (result[i] != source[origin(i) % PERIOD])
            fail_test("element %lld is wrong", (long long)i);
}

static int64_t backwards(int64_t place) {
    return PAST_32_BITS - place;
}

static void reversed_slice(void) {
    kilnn_tensor view = line(source, BYTES);
    assert_ok(kilnn_slice(&view, 0, PAST_32_BITS, INT64_MIN, -1, &view));
    assert_int_equal(view.shape[0], PAST_32_BITS + 1);
    assert_ok(kilnn_reorder(&(kilnn_reorder_args){view, line(result, view.shape[0])}));
    assert_copied(view.shape[0], backwards);
}

static int64_t transposed(int64_t place) {
    return place % 65539 * 65551 + place / 65539;
}

static void transposition(void) {
    const kilnn_list shape = KILNN_LIST(65551, 65539);
    assert_ok(kilnn_reorder(
        &(kilnn_reorder_args){kilnn_strided(source, KILNN_U8, shape, KILNN_LIST(1, 65551)),
                              kilnn_dense(result, KILNN_U8, shape)}));
    assert_copied(ref_count(shape), transposed);
}

static int64_t joined(int64_t place) {
    return place < PAST_32_BITS ? place + 7 : place - PAST_32_BITS;
}

static void concat(void) {
    const kilnn_tensor parts[] = {line(source + 7, PAST_32_BITS),
                                  line(source, BYTES - PAST_32_BITS)};
    assert_ok(kilnn_concat(&(kilnn_concat_args){parts, 2, line(result, BYTES), 0}));
    assert_copied(BYTES, joined);
}

// Takes the first `length` pixels of the source to `dst`, and returns how many bytes that gives.
typedef int64_t operation(int64_t length, int64_t channels, uint8_t *dst);

// The result must be that of a few periods, with the second one repeated.
static void check_repeats(operation *run, int64_t channels) {
    note(" channels=%d", (int)channels);
    uint8_t *few = zeroed_memory(FEW_PERIODS * PERIOD);
    const int64_t short_bytes = run(FEW_PERIODS * PERIOD / channels - 3, channels, few);
    const int64_t bytes = run(BYTES / channels - 3, channels, result);
    const int64_t period = (bytes - short_bytes) / (PERIODS - FEW_PERIODS);
    assert_true(memcmp(few + period, few + period + 1, (size_t)period) != 0);
    for (int64_t i = 0; i < PERIODS; i++) {
        const int64_t model = i == PERIODS - 1 ? FEW_PERIODS - 1 : i > 0;
        const int64_t size = i == PERIODS - 1 ? bytes - i * period : period;
        if (memcmp(result + i * period, few + model * period, (size_t)size) != 0)
            fail_test("period %d of the result is wrong", (int)i);
    }
}

static kilnn_tensor signal_at(const void *data, int64_t length, int64_t channels) {
    return kilnn_channels_last(data, KILNN_U8, KILNN_LIST(1, channels, length));
}

static int64_t quantise(int64_t length, int64_t channels, uint8_t *dst) {
    kilnn_reorder_args args = {signal_at(source, length, channels),
                               signal_at(dst, length, channels)};
    args.dst.scale = one_value(KILNN_F32, 3);
    assert_ok(kilnn_reorder(&args));
    return length * channels;
}

static void conversion(void) {
    check_repeats(quantise, 1);
}

static int64_t neighbours_minimum(int64_t length, int64_t channels, uint8_t *dst) {
    assert_ok(kilnn_binary(&(kilnn_binary_args){.function = KILNN_MINIMUM,
                                                .a = signal_at(source, length, channels),
                                                .b = signal_at(source + 1, length, channels),
                                                .dst = signal_at(dst, length, channels)}));
    return length * channels;
}

static void elementwise(void) {
    check_repeats(neighbours_minimum, 1);
}

static int64_t pixels_minimum(int64_t length, int64_t channels, uint8_t *dst) {
    assert_ok(kilnn_reduce(&(kilnn_reduce_args){.kind = KILNN_REDUCE_MIN,
                                                .src = signal_at(source, length, channels),
                                                .dst = signal_at(dst, length, 1),
                                                .axes = KILNN_LIST(1),
                                                .keep_axes = true}));
    return length;
}

static void reduction_of_rows(void) {
    check_repeats(pixels_minimum, 128);
}

static void reduction_of_one_axis(void) {
    double period_sum = 0;
    for (int64_t i = 0; i < PERIOD; i++)
        period_sum += source[i];
    float sum = 0;
    kilnn_reduce_args args = {.kind = KILNN_REDUCE_SUM,
                              .src = line(source, BYTES),
                              .dst = kilnn_dense(&sum, KILNN_F32, KILNN_EMPTY_LIST)};
    assert_ok(kilnn_reduce(&args));
    assert_true(fabs(sum / (period_sum * PERIODS) - 1) < 1e-5);

    int64_t place = 0;
    uint8_t peak = 0;
    args.kind = KILNN_REDUCE_ARGMAX;
    args.dst = kilnn_dense(&place, KILNN_S64, KILNN_EMPTY_LIST);
    const kilnn_pool_args global = {.kind = KILNN_POOL_MAX,
                                    .src = signal_at(source, BYTES, 1),
                                    .dst = signal_at(&peak, 1, 1),
                                    .global = true};
    source[PAST_32_BITS] = LARGEST + 1;
    const bool succeeded = kilnn_reduce(&args) == KILNN_OK && kilnn_pool(&global) == KILNN_OK;
    source[PAST_32_BITS] = source[PAST_32_BITS % PERIOD];
    assert_true(succeeded);
    assert_int_equal(place, PAST_32_BITS);
    assert_int_equal(peak, LARGEST + 1);
}

static int64_t pool(int64_t length, int64_t channels, uint8_t *dst) {
    assert_ok(kilnn_pool(&(kilnn_pool_args){.kind = KILNN_POOL_MAX,
                                            .src = signal_at(source, length, channels),
                                            .dst = signal_at(dst, length, channels),
                                            .kernel = KILNN_LIST(3),
                                            .stride = KILNN_LIST(1),
                                            .padding = KILNN_LIST(1)}));
    return length * channels;
}

static void pooling(void) {
    check_repeats(pool, 1);
    check_repeats(pool, 64);
}

// Each time the same, and positive, so that no result saturates.
static kilnn_tensor small_weights(kilnn_list shape) {
    random_seed(1);
    const kilnn_tensor weights = new_tensor(KILNN_S8, shape, DENSE);
    fill_integers(&weights, 1, 4);
    return weights;
}

// A single channel, a depthwise layer, or 32 channels to 8 at every fourth pixel.
static int64_t convolve(int64_t length, int64_t channels, uint8_t *dst) {
    const bool is_dense = channels == 32;
    const int64_t stride = is_dense ? 4 : 1, in = is_dense ? channels : 1;
    const int64_t out = is_dense ? 8 : channels, outputs = (length - 1) / stride + 1;
    kilnn_conv_args args = {.src = signal_at(source, length, channels),
                            .weights = small_weights(KILNN_LIST(out, in, 3)),
                            .dst = signal_at(dst, outputs, out),
                            .stride = KILNN_LIST(stride),
                            .padding = KILNN_LIST(1),
                            .groups = channels / in};
    args.dst.scale = one_value(KILNN_F32, 12.0 * (double)in);
    assert_ok(kilnn_conv(&args));
    return outputs * out;
}

static void product_of_windows(void) {
    check_repeats(convolve, 1);
    check_repeats(convolve, 32);
    check_repeats(convolve, 64);
}

static int64_t multiply(int64_t length, int64_t channels, uint8_t *dst) {
    const kilnn_list shape = KILNN_LIST(length, channels);
    kilnn_matmul_args args = {.src = kilnn_dense(source, KILNN_U8, shape),
                              .weights = small_weights(KILNN_LIST(channels, channels)),
                              .dst = kilnn_dense(dst, KILNN_U8, shape)};
    args.dst.scale = one_value(KILNN_F32, 4.0 * (double)channels);
    assert_ok(kilnn_matmul(&args));
    return length * channels;
}

static void product_of_matrices(void) {
    check_repeats(multiply, 16);
}

// The sum wraps around.
static void product_of_long_vectors(void) {
    uint32_t period_sum = 0, sum = 0;
    for (int64_t i = 0; i < PERIOD; i++)
        period_sum += (uint32_t)(source[i] * (int8_t)source[i]);
    assert_ok(kilnn_matmul(
        &(kilnn_matmul_args){.src = line(source, BYTES),
                             .weights = kilnn_dense(source, KILNN_S8, KILNN_LIST(BYTES)),
                             .dst = kilnn_dense(&sum, KILNN_S32, KILNN_EMPTY_LIST)}));
    assert_int_equal(sum, (uint32_t)(period_sum * PERIODS));
}

// An argument such as "product*" picks tests by name.
int main(int count, char **arguments) {
    const struct CMUnitTest tests[] = {TEST(reversed_slice),
                                       TEST(transposition),
                                       TEST(concat),
                                       TEST(conversion),
                                       TEST(elementwise),
                                       TEST(reduction_of_rows),
                                       TEST(reduction_of_one_axis),
                                       TEST(pooling),
                                       TEST(product_of_windows),
                                       TEST(product_of_matrices),
                                       TEST(product_of_long_vectors)};
    if (count > 1)
        cmocka_set_test_filter(arguments[1]);
    return cpu_lacks_requested_isa() ? 77 : cmocka_run_group_tests(tests, make_source, NULL);
}

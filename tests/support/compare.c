#include "support/compare.h"

#include <float.h>
#include <inttypes.h>
#include <math.h>
#include <string.h>

#include "support/asserts.h"
#include "support/codings.h"
#include "support/far.h"
#include "support/harness.h"
#include "support/memory.h"

static bool is_close(double actual, double expected, double error) {
    if (isnan(expected))
        return isnan(actual);
    if (isinf(expected))
        return actual == expected;
    // An inexact result may also underflow.
    return fabs(actual - expected) <= (error > 0 ? error + FLT_MIN : 0);
}

static bool holds(const cursor *c, double expected, double error) {
    const bool is_scaled = c->tensor->scale || c->tensor->zero_point;
    if (!is_scaled && (c->tensor->type == KILNN_F32 || c->tensor->type == KILNN_S64))
        return is_close(load(c), expected, error);
    if (!isfinite(expected) || (error == 0 && !is_scaled))
        return is_close(load(c), encoded(c, expected), 0);
    // Scaling rounds twice.
    error += FLT_MIN + (is_scaled ? 2 * FLT_EPSILON * fabs(expected) : 0);
    const double low = encoded(c, expected - error), high = encoded(c, expected + error);
    return load(c) >= fmin(low, high) && load(c) <= fmax(low, high);
}

void assert_close(const kilnn_tensor *actual, const ref_array *expected) {
    assert_list_equal(shape_of(actual), expected->shape);
    int64_t wrong = 0;
    for (cursor c = first_of(actual); c.index < c.count; advance(&c)) {
        double value = expected->values[c.index], error = expected->errors[c.index];
        if (holds(&c, value, error) || ++wrong > 4)
            continue;
        note("\n ");
        note_list("at", ref_coordinates(expected->shape, c.index));
        note(" %.9g is not within %.3g of %.9g", decoded(&c, load(&c)), error, value);
    }
    if (wrong)
        fail_test("%" PRId64 " of %" PRId64 " elements are wrong", wrong, expected->count);
}

void check_values(const kilnn_tensor *actual, const double *values, size_t count) {
    ref_array expected = ref_zeros(shape_of(actual));
    assert_int_equal(expected.count, count);
    memcpy(expected.values, values, count * sizeof *values);
    assert_close(actual, &expected);
}

void assert_same_bits(const kilnn_tensor *actual, const kilnn_tensor *expected) {
    assert_int_equal(actual->type, expected->type);
    assert_list_equal(shape_of(actual), shape_of(expected));
    cursor e = first_of(expected);
    for (cursor a = first_of(actual); a.index < a.count; advance(&a), advance(&e))
        if (memcmp(a.element, e.element, (size_t)a.bytes) != 0) {
            note_list("at", ref_coordinates(shape_of(actual), a.index));
            fail_test("%.9g does not have the bits of %.9g", load(&a), load(&e));
        }
}

static void check_gaps_of_island(const kilnn_tensor *tensor) {
    snapshot saved = take_snapshot(tensor);
    unsigned char *copy = saved.copy;
    for (cursor c = first_of(tensor); c.index < c.count; advance(&c))
        memset(copy + (c.element - saved.memory.start), POISON, (size_t)c.bytes);
    if (!is_poison(copy, saved.memory.bytes))
        fail_test("a gap between the output's elements was written");
}

void assert_gaps_untouched(const kilnn_tensor *tensor) {
    const kilnn_tensor islands = islands_of(tensor);
    for (cursor c = first_of(&islands); c.index < c.count; advance(&c)) {
        const kilnn_tensor island = island_at(tensor, c.element);
        check_gaps_of_island(&island);
    }
}

void set_errors(ref_array *expected, double error) {
    for (int64_t i = 0; i < expected->count; i++)
        expected->errors[i] = error;
}

double largest_magnitude(const ref_array *array) {
    double largest = 0;
    for (int64_t i = 0; i < array->count; i++)
        if (isfinite(array->values[i]))
            largest = fmax(largest, fabs(array->values[i]));
    return largest;
}

static span island_of(const snapshot *saved, const cursor *first) {
    return (span){saved->memory.start + (first->element - (unsigned char *)saved->islands.data),
                  saved->memory.bytes};
}

static unsigned char *copy_of(const snapshot *saved, const cursor *first) {
    return saved->copy + (size_t)first->index * saved->memory.bytes;
}

snapshot take_snapshot(const kilnn_tensor *tensor) {
    const kilnn_tensor island = island_at(tensor, tensor->data);
    snapshot saved = {span_of(&island), islands_of(tensor), NULL};
    saved.copy = zeroed_memory((size_t)ref_count(shape_of(&saved.islands)) * saved.memory.bytes);
    for (cursor c = first_of(&saved.islands); c.index < c.count; advance(&c))
        memcpy(copy_of(&saved, &c), island_of(&saved, &c).start, saved.memory.bytes);
    return saved;
}

void restore(const snapshot *saved) {
    for (cursor c = first_of(&saved->islands); c.index < c.count; advance(&c))
        memcpy(island_of(saved, &c).start, copy_of(saved, &c), saved->memory.bytes);
}

void assert_matches(const snapshot *saved, const char *cause) {
    for (cursor c = first_of(&saved->islands); c.index < c.count; advance(&c))
        if (memcmp(island_of(saved, &c).start, copy_of(saved, &c), saved->memory.bytes) != 0)
            fail_test("%s changed the output's bits", cause);
}

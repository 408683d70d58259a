#include "ops/elements.h"

#include <inttypes.h>
#include <math.h>
#include <string.h>

enum {
    MAX_BLOCKS = 32 * MAX_OPERANDS,
    MOST_ELEMENTS = 1 << 17,
    LONGEST_REACH = 1 << 19
};

static void *blocks[MAX_BLOCKS];
static int block_count;

void *allocate(int64_t bytes) {
    REQUIRE(block_count < MAX_BLOCKS, "too many blocks");
    char *block = malloc((size_t)kn_max(bytes, 1));
    REQUIRE(block, "no memory for %" PRId64 " bytes", bytes);
    blocks[block_count++] = block;
    return block;
}

void free_memory(void) {
    while (block_count > 0)
        free(blocks[--block_count]);
}

bool measure(const kilnn_tensor *tensor, kn_extent *extent) {
    const int bits = kilnn_type_bits(tensor->type);
    *extent = (kn_extent){0, 0};
    if (!bits || tensor->rank < 0 || tensor->rank > KILNN_MAX_RANK)
        return false;
    for (int i = 0; i < tensor->rank; i++)
        if (tensor->shape[i] < 0)
            return false;
    const double count = volume(kn_shape_of(tensor));
    if (count == 0 || count > MOST_ELEMENTS)
        return count == 0;
    double low = 0, high = 1;
    for (int i = 0; i < tensor->rank; i++) {
        const double reach = (double)(tensor->shape[i] - 1) * (double)tensor->strides[i];
        *(reach < 0 ? &low : &high) += reach;
    }
    if (high - low > LONGEST_REACH)
        return false;
    *extent = (kn_extent){(int64_t)floor(low * bits / 8), (int64_t)ceil(high * bits / 8)};
    return true;
}

static uint64_t next_random(void) {
    problem.seed = problem.seed * 6364136223846793005U + 1442695040888963407U;
    return problem.seed >> 32;
}

// For a value that is normal in f16.
static uint64_t bits_of(kilnn_type type, float value) {
    uint32_t bits;
    memcpy(&bits, &value, sizeof bits);
    if (type == KILNN_F16)
        return value == 0 ? 0 : (bits >> 16 & 0x8000) | ((bits >> 13 & 0x3FFFF) - (112 << 10));
    return type == KILNN_BF16 ? bits >> 16 : bits;
}

static uint64_t wild_bits(kilnn_type type, const operand *wanted) {
    const int bits = kilnn_type_bits(type);
    const uint64_t sign = UINT64_C(1) << (bits - 1), high = next_random();
    const uint64_t infinity = type == KILNN_F16 ? 0x7C00 : bits_of(type, INFINITY);
    const uint64_t choices[] = {sign,
                                sign - 1,
                                ~UINT64_C(0),
                                infinity,
                                sign | infinity,
                                high << 32 | next_random(),
                                0,
                                (uint64_t)wanted->high + 1};
    return choices[next_random() % KN_COUNT_OF(choices)];
}

static uint64_t tame_bits(kilnn_type type, const operand *wanted) {
    const uint64_t random = next_random();
    const bool is_float = kn_is_in(type, KN_FLOATS);
    if (wanted->contents == WHOLE_NUMBERS) {
        const int64_t value =
            wanted->low + (int64_t)(random % (uint64_t)(wanted->high - wanted->low + 1));
        return is_float ? bits_of(type, (float)value) : (uint64_t)value;
    }
    if (!is_float)
        return type == KILNN_U8 ? random % 16 : random % 16 - 8;
    if (wanted->contents == POWERS_OF_TWO)
        return bits_of(type, (float)(1 << random % 4) / 4);
    return bits_of(type, (float)(random % 33) / 8 - 2);
}

static uint64_t load(const void *data, int bits, int64_t offset) {
    if (bits == 4)
        return ((const uint8_t *)data)[kn_floor_div(offset, 2)] >> (offset & 1) * 4 & 15;
    return bits == 8    ? ((const uint8_t *)data)[offset]
           : bits == 16 ? ((const uint16_t *)data)[offset]
           : bits == 32 ? ((const uint32_t *)data)[offset]
                        : ((const uint64_t *)data)[offset];
}

static void store(void *data, int bits, int64_t offset, uint64_t value) {
    if (bits == 4) {
        uint8_t *byte = (uint8_t *)data + kn_floor_div(offset, 2);
        const int shift = (int)(offset & 1) * 4;
        *byte = (uint8_t)((*byte & ~(15U << shift)) | (value & 15) << shift);
    } else if (bits == 8) {
        ((uint8_t *)data)[offset] = (uint8_t)value;
    } else if (bits == 16) {
        ((uint16_t *)data)[offset] = (uint16_t)value;
    } else if (bits == 32) {
        ((uint32_t *)data)[offset] = (uint32_t)value;
    } else {
        ((uint64_t *)data)[offset] = value;
    }
}

void fill(void *memory, int64_t bytes, kilnn_type type, const operand *wanted) {
    const int bits = kilnn_type_bits(type);
    const bool is_wild =
        wanted->has_wild_values || (problem.has_wild_values && wanted->contents == ANY_VALUES);
    const int64_t count = bytes * 8 / bits;
    memset(memory, 0, (size_t)bytes);
    for (int64_t i = 0; i < count; i++) {
        const uint64_t value = is_wild && next_random() % (count < 8 ? 2 : 8) == 0
                                   ? wild_bits(type, wanted)
                                   : tame_bits(type, wanted);
        store(memory, bits, i, type == KILNN_BOOL ? value & 1 : value);
    }
}

bool give_memory(kilnn_tensor *tensor, const operand *wanted) {
    kn_extent extent;
    if (!measure(tensor, &extent))
        return false;
    char *block = allocate(extent.high - extent.low);
    fill(block, extent.high - extent.low, tensor->type, wanted);
    tensor->data = block - extent.low;
    return true;
}

static void move_elements(const kilnn_tensor *tensor, elements values, bool writes) {
    const int bits = kilnn_type_bits(tensor->type);
    int64_t index[KILNN_MAX_RANK] = {0}, offset = 0;
    for (int64_t i = 0; i < values.count; i++) {
        if (writes)
            store(tensor->data, bits, offset, values.bits[i]);
        else
            values.bits[i] = load(tensor->data, bits, offset);
        for (int axis = tensor->rank - 1; axis >= 0; axis--) {
            offset += kn_stride(tensor, axis);
            if (++index[axis] < tensor->shape[axis])
                break;
            offset -= kn_stride(tensor, axis) * index[axis];
            index[axis] = 0;
        }
    }
}

elements read_elements(const kilnn_tensor *tensor) {
    elements values = {tensor->type, kn_element_count(tensor), NULL};
    values.bits = allocate(values.count * (int64_t)sizeof(uint64_t));
    move_elements(tensor, values, false);
    return values;
}

void write_elements(const kilnn_tensor *tensor, elements values) {
    move_elements(tensor, values, true);
}

static double half_value(uint64_t bits) {
    const int exponent = (int)(bits >> 10 & 31), fraction = (int)(bits & 1023);
    const double magnitude = exponent == 31 ? (fraction ? NAN : INFINITY)
                             : exponent     ? ldexp(1024 + fraction, exponent - 25)
                                            : ldexp(fraction, -24);
    return bits & 0x8000 ? -magnitude : magnitude;
}

double value_of(elements values, int64_t index) {
    const uint64_t bits = values.bits[index];
    if (values.type == KILNN_F16)
        return half_value(bits);
    if (kn_is_in(values.type, KN_FLOATS)) {
        const uint32_t wide = (uint32_t)(values.type == KILNN_BF16 ? bits << 16 : bits);
        float value;
        memcpy(&value, &wide, sizeof value);
        return value;
    }
    const int unused = 64 - kilnn_type_bits(values.type);
    const bool is_unsigned = values.type == KILNN_U8 || values.type == KILNN_U4;
    return is_unsigned ? (double)bits : (double)((int64_t)(bits << unused) >> unused);
}

double largest_magnitude(elements values) {
    double largest = 0;
    for (int64_t i = 0; i < values.count; i++) {
        const double magnitude = fabs(value_of(values, i));
        largest = isnan(magnitude) ? INFINITY : magnitude > largest ? magnitude : largest;
    }
    return largest;
}

void require_same_bits(const char *what, elements a, elements b) {
    REQUIRE(a.type == b.type && a.count == b.count, "%s: the types or the counts differ", what);
    for (int64_t i = 0; i < a.count; i++)
        REQUIRE(a.bits[i] == b.bits[i] || (isnan(value_of(a, i)) && isnan(value_of(b, i))),
                "%s: element %" PRId64 " is %g (%" PRIx64 "), or %g (%" PRIx64 ")", what, i,
                value_of(a, i), a.bits[i], value_of(b, i), b.bits[i]);
}

void require_close(const char *what, elements a, elements b, double tolerance) {
    REQUIRE(a.type == b.type && a.count == b.count, "%s: the types or the counts differ", what);
    for (int64_t i = 0; i < a.count; i++) {
        if (a.bits[i] == b.bits[i])
            continue;
        const double x = value_of(a, i), y = value_of(b, i);
        REQUIRE(fabs(x - y) <= tolerance || (isnan(x) && isnan(y)),
                "%s: element %" PRId64 " is %.9g, or %.9g", what, i, x, y);
    }
}

#include "ops/draw.h"

#include <float.h>
#include <math.h>

// Wild values take their bytes from the end, so that a flaw leaves the other choices as they were.
static struct {
    const uint8_t *data;
    size_t next, end;
    int flaws_left;
    bool has_flaws, allows_huge;
    int64_t budget;
} source;

static int next_byte(void) {
    return source.next < source.end ? source.data[source.next++] : 0;
}

static int last_byte(void) {
    return source.next < source.end ? source.data[--source.end] : 0;
}

void start_drawing(const uint8_t *data, size_t size) {
    source.data = data;
    source.next = 0;
    source.end = size;
    source.has_flaws = false;
    source.flaws_left = below(5) / 2;
    source.allows_huge = one_in(4);
    source.budget = one_in(8) ? 1 << 15 : 1 << 11;
}

int below(int count) {
    return next_byte() % count;
}

bool one_in(int count) {
    return below(count) == count - 1;
}

int draw_rank(int least, int usual) {
    const int most = one_in(16) ? KILNN_MAX_RANK : usual;
    return least + below(most - least + 1);
}

bool flawed(void) {
    return next_byte() >= 244 && spend_flaw();
}

bool spend_flaw(void) {
    if (source.flaws_left == 0)
        return false;
    source.flaws_left--;
    source.has_flaws = true;
    return true;
}

bool has_flaws(void) {
    return source.has_flaws;
}

// Near a power of two, and most often near those where a limit or a type ends.
static int64_t near_power(int choice) {
    static const int edges[] = {15, 16, 20, 24, 28, 30, 31, 31, 31, 32, 32, 40, 55, 56, 62, 63};
    const int exponent = choice < 64 ? choice : edges[choice % KN_COUNT_OF(edges)];
    return plus((int64_t)(UINT64_C(1) << exponent), last_byte() % 4 - 2);
}

int64_t wild_integer(void) {
    const int kind = last_byte(), choice = last_byte();
    if (kind % 4 == 0)
        return choice % 8 - 3;
    if (kind % 4 == 1)
        return choice - 32;
    return times(near_power(choice), kind % 8 == 7 ? -1 : 1);
}

float wild_real(void) {
    static const float values[] = {NAN,     INFINITY, -INFINITY, 0,     -0.0F,   FLT_MAX, -FLT_MAX,
                                   FLT_MIN, 1e-45F,   -1,        1e10F, -1e10F,  1e-10F,  0x1p31F,
                                   0x1p63F, -0x1p63F, 1e19F,     255,   65536.F, -0.5F};
    return values[last_byte() % KN_COUNT_OF(values)];
}

int64_t integer(int64_t low, int64_t high) {
    const int64_t value = low + next_byte() % (kn_clamp(high, low, low + 255) - low + 1);
    return flawed() ? wild_integer() : value;
}

int32_t integer32(int32_t low, int32_t high) {
    return (int32_t)kn_clamp(integer(low, high), INT32_MIN, INT32_MAX);
}

int32_t draw_axis(int rank) {
    return integer32(-rank, rank - 1);
}

float real(float usual) {
    static const float others[] = {1, 0.5F, 2, 0.25F, 3, 0.75F};
    const int choice = below(2 * KN_COUNT_OF(others)) - KN_COUNT_OF(others);
    return flawed() ? wild_real() : choice < 0 ? usual : others[choice];
}

kilnn_scalar draw_scalar(void) {
    kilnn_scalar value = {0};
    const int fields = flawed() ? 3 : below(3);
    if (fields & 1)
        value.real = real(7);
    if (fields & 2)
        value.integer = integer(0, 100);
    return value;
}

kilnn_list spoiled(kilnn_list list) {
    if (flawed())
        list.count = (int32_t)wild_integer();
    return list;
}

kilnn_list draw_list(int count, int64_t low, int64_t high) {
    kilnn_list list = {.count = count};
    const bool is_uniform = !one_in(3);
    for (int i = 0; i < count; i++) {
        list.values[i] = i > 0 && is_uniform ? list.values[0] : integer(low, high);
        if (source.allows_huge && one_in(12))
            list.values[i] = near_power(last_byte());
    }
    return spoiled(list);
}

kilnn_list optional_list(int count, int64_t low, int64_t high) {
    return one_in(2) ? draw_list(count, low, high) : KILNN_EMPTY_LIST;
}

static int64_t usual_size(int choice) {
    static const int64_t round[] = {16, 32, 48, 64, 64, 96, 128, 192, 256, 512, 1024, 4096};
    if (choice < 128)
        return 1 + choice % 8;
    if (choice < 176)
        return choice - 120;
    return round[choice % KN_COUNT_OF(round)] + (choice < 224 ? 0 : choice / 12 % 3 - 1);
}

int64_t draw_size(void) {
    const int choice = next_byte();
    if (choice >= 251)
        return 0;
    if (choice >= 200 && source.allows_huge)
        return kn_max(near_power(last_byte()), 0);
    const int64_t size = kn_min(usual_size(choice), kn_max(source.budget, 1 + choice % 2));
    source.budget /= size;
    return size;
}

// Any axis may come first, while the budget is whole.
kilnn_list draw_shape(int rank) {
    kilnn_list shape = {.count = rank};
    const int first = below(KILNN_MAX_RANK);
    for (int i = 0; i < rank; i++)
        shape.values[(first + i) % rank] = draw_size();
    return shape;
}

void scale_budget(int factor) {
    source.budget = kn_max(source.budget, 1) * factor;
}

kilnn_list joined(kilnn_list first, kilnn_list second) {
    for (int i = 0; i < second.count && first.count < KILNN_MAX_RANK; i++)
        first.values[first.count++] = second.values[i];
    return first;
}

kilnn_list part(kilnn_list list, int begin, int end) {
    kilnn_list result = {0};
    for (int64_t i = kn_max(begin, 0); i < kn_min(end, list.count); i++)
        result.values[result.count++] = list.values[i];
    return result;
}

kilnn_list narrowed(kilnn_list shape) {
    if (!one_in(2))
        return shape;
    const int ones = next_byte();
    for (int i = 0; i < shape.count; i++)
        if (ones >> i % 8 & 1)
            shape.values[i] = 1;
    return one_in(2) ? part(shape, below(shape.count + 1), shape.count) : shape;
}

double volume(kilnn_list shape) {
    double product = 1;
    for (int i = 0; i < shape.count; i++)
        product *= (double)shape.values[i];
    return product;
}

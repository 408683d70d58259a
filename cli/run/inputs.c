// A run's inputs: from files, or seeded.
#include "elements.h"
#include "run/run.h"
#include "types.h"

#include <stdlib.h>
#include <string.h>

enum {
    SEEDED_CHUNK = 4096
};

struct feeds {
    const struct run_options *options;
    const kilnn_signature *inputs;
    const char *const *files;
    kilnn_feed *items;
    int count;
};

bool new_tensor(kilnn_type type, kilnn_list shape, kilnn_tensor *tensor) {
    size_t bytes;
    *tensor = kilnn_dense(NULL, type, shape);
    if (!succeeded(kilnn_tensor_bytes(tensor, &bytes)))
        return false;
    if (bytes > KILNN_MAX_VALUE_BYTES)
        return fail("%s is past the limit of %lld bytes", shape_text(shape).text,
                    (long long)KILNN_MAX_VALUE_BYTES);
    tensor->data = malloc(bytes + 1);
    return tensor->data || fail("out of memory for %zu bytes", bytes);
}

// Such as "1x3x224x224", or one number.
static bool parse_shape(const char *word, const char *text, kilnn_list *shape) {
    for (shape->count = 0; shape->count < KILNN_MAX_RANK;) {
        char *end = NULL;
        shape->values[shape->count++] = strtoll(text, &end, 10);
        if (*text < '0' || *text > '9' || (*end && *end != 'x' && *end != ','))
            break;
        if (!*end)
            return true;
        text = end + 1;
    }
    return fail("--size %s: expected a size, or an input's shape as in 1x3x224x224", word);
}

// Leaves the shape as it is unless --size gives one for the name.
static bool given_shape(const struct words *sizes, const char *name, kilnn_list *shape) {
    for (int i = 0; i < sizes->count; i++) {
        const char *text = value_for(name, sizes->items[i]);
        if (text && !parse_shape(sizes->items[i], text, shape))
            return false;
    }
    return true;
}

// What --size says, or else what a file has for the same symbol, or else 1.
static bool size_of(const struct feeds *feeds, const char *symbol, int64_t *size) {
    kilnn_list given = KILNN_LIST(1);
    for (int i = 0; symbol && i < feeds->count; i++)
        for (int axis = 0; feeds->files[i] && axis < feeds->items[i].tensor.rank; axis++)
            if (feeds->inputs[i].symbols[axis] && !strcmp(feeds->inputs[i].symbols[axis], symbol))
                given.values[0] = feeds->items[i].tensor.shape[axis];
    if (symbol && !given_shape(&feeds->options->sizes, symbol, &given))
        return false;
    *size = given.values[0];
    return given.count == 1 || fail("--size: %s is one size, and not a shape", symbol);
}

static bool seeded_shape(const struct feeds *feeds, const kilnn_signature *input,
                         kilnn_list *shape) {
    shape->count = input->rank;
    for (int axis = 0; axis < input->rank; axis++) {
        shape->values[axis] = input->shape[axis];
        if (input->shape[axis] == KILNN_ANY_SIZE &&
            !size_of(feeds, input->symbols[axis], &shape->values[axis]))
            return false;
    }
    return given_shape(&feeds->options->sizes, input->name, shape) &&
           (shape->count != KILNN_ANY_SIZE ||
            fail("the model gives it no shape: pass a file, or --size NAME=SHAPE"));
}

// Wide integers are mostly indices and masks, for which 0 and 1 are safe.
static struct range seeded_range(kilnn_type type) {
    if (!is_integer(type))
        return (struct range){-1, 1};
    return type == KILNN_BOOL || kilnn_type_bits(type) > 8 ? (struct range){0, 1} : range_of(type);
}

static bool fill_seeded(const kilnn_tensor *tensor, uint64_t *state) {
    const struct range range = seeded_range(tensor->type);
    const int64_t count = (int64_t)element_count(tensor);
    float values[SEEDED_CHUNK];
    for (int64_t done = 0; done < count; done += SEEDED_CHUNK) {
        const kilnn_list part =
            KILNN_LIST(count - done < SEEDED_CHUNK ? count - done : SEEDED_CHUNK);
        for (int64_t i = 0; i < part.values[0]; i++) {
            const double share = next_random(state) * 0x1p-32, span = range.high - range.low;
            const double step = is_integer(tensor->type) ? (int)(share * (span + 1)) : share * span;
            values[i] = (float)(range.low + step);
        }
        char *data = (char *)tensor->data + done * kilnn_type_bits(tensor->type) / 8;
        const kilnn_reorder_args copy = {kilnn_dense(values, KILNN_F32, part),
                                         kilnn_dense(data, tensor->type, part)};
        if (!succeeded(kilnn_reorder(&copy)))
            return false;
    }
    return true;
}

// Narrowing would saturate the others without a word.
static bool check_nibbles(kilnn_type wanted, const kilnn_tensor *bytes) {
    const struct range range = range_of(wanted);
    for (int64_t i = 0, count = (int64_t)element_count(bytes); i < count; i++) {
        const int value = wanted == KILNN_S4 ? ((const int8_t *)bytes->data)[i]
                                             : ((const uint8_t *)bytes->data)[i];
        if (value < range.low || value > range.high)
            return fail("it holds %d, but %s goes from %.0f to %.0f", value,
                        kilnn_type_name(wanted), range.low, range.high);
    }
    return true;
}

// NumPy's files cannot name these types, so they are read from those that write_npy widens them to.
static bool narrow(kilnn_type wanted, kilnn_tensor *tensor) {
    const kilnn_type wide = wanted == KILNN_BF16 ? KILNN_F32
                            : wanted == KILNN_S4 ? KILNN_S8
                            : wanted == KILNN_U4 ? KILNN_U8
                                                 : KILNN_NO_TYPE;
    if (tensor->type != wide)
        return true;
    if (is_integer(wanted) && !check_nibbles(wanted, tensor))
        return false;
    const kilnn_tensor read = *tensor;
    const bool is_done = new_tensor(wanted, shape_of(&read), tensor) &&
                         succeeded(kilnn_reorder(&(kilnn_reorder_args){read, *tensor}));
    free(read.data);
    return is_done;
}

static bool is_size_used(const struct feeds *feeds, const char *word) {
    for (int i = 0; i < feeds->count; i++) {
        const kilnn_signature *input = &feeds->inputs[i];
        bool is_used = value_for(input->name, word) != NULL;
        for (int axis = 0; axis < input->rank; axis++)
            is_used |= input->symbols[axis] && value_for(input->symbols[axis], word);
        if (is_used && !feeds->files[i])
            return true;
    }
    return fail("--size %s names neither a seeded input nor one of their sizes", word);
}

bool make_feeds(const struct run_options *options, const kilnn_signature *inputs, int count,
                const char *const *files, kilnn_feed *items) {
    const struct feeds feeds = {options, inputs, files, items, count};
    for (int i = 0; i < options->sizes.count; i++)
        if (!is_size_used(&feeds, options->sizes.items[i]))
            return false;
    for (int i = 0; i < count; i++)
        if (files[i] &&
            !(read_npy(files[i], &items[i].tensor) && narrow(inputs[i].type, &items[i].tensor)))
            return fail("input \"%s\" (%s): %s", inputs[i].name, kilnn_type_name(inputs[i].type),
                        failure());
    uint64_t state = (uint64_t)options->seed;
    for (int i = 0; i < count; i++) {
        kilnn_list shape = {0};
        if (!files[i] && !(seeded_shape(&feeds, &inputs[i], &shape) &&
                           new_tensor(inputs[i].type, shape, &items[i].tensor) &&
                           fill_seeded(&items[i].tensor, &state)))
            return fail("input \"%s\": %s", inputs[i].name, failure());
    }
    return true;
}

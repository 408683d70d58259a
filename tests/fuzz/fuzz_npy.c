// The reader of .npy files. What it accepts must come back the same after being written.
#include "elements.h"
#include "files.h"
#include "run/run.h"

#include <string.h>

static void check_round_trip(const kilnn_tensor *array) {
    kilnn_reorder_args copy = {.src = *array};
    size_t bytes = 0;
    REQUIRE(new_tensor(array->type, shape_of(array), &copy.dst) &&
                succeeded(kilnn_reorder(&copy)) && succeeded(kilnn_tensor_bytes(&copy.dst, &bytes)),
            "an array was read that cannot be used: %s", failure());
    FILE *file = tmpfile();
    REQUIRE(file && write_npy(file, &copy.dst), "cannot write a temporary file");
    rewind(file);
    kilnn_tensor again = {0};
    REQUIRE(read_npy_from(file, &again), "what was written is refused: %s", failure());
    REQUIRE(again.type == array->type && again.rank == array->rank &&
                !memcmp(again.shape, array->shape, (size_t)again.rank * sizeof *again.shape) &&
                !memcmp(again.data, copy.dst.data, bytes),
            "what was written reads as another array");
    fclose(file);
    free(again.data);
    free(copy.dst.data);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    FILE *file = file_of(data, size);
    kilnn_tensor array = {0};
    fail("%s", "");
    if (read_npy_from(file, &array))
        check_round_trip(&array);
    else
        REQUIRE(*failure(), "a file was refused without a cause");
    free(array.data);
    fclose(file);
    return 0;
}

// Changing bytes seldom keeps a header's length, its shape and the data's size in step.
static size_t make_file(uint64_t *state, uint8_t *data, size_t most) {
    static const char *const codes[] = {"f4", "f2", "i1", "u1", "i2", "i4", "i8", "b1", "f8", "V2"};
    const char *code = ONE_OF(state, codes), order = "<>|="[choose(state, 4)];
    char header[1024];
    int used = sprintf(header, "{'descr': '%c%s', 'fortran_order': %s, 'shape': (", order, code,
                       choose(state, 2) ? "True" : "False");
    double bytes = code[1] - '0';
    for (size_t axes = choose(state, choose(state, 4) ? 5 : 14); axes > 0; axes--) {
        const int64_t axis = choose(state, 4) ? choose_size(state) : 1;
        used += sprintf(header + used, "%lld, ", (long long)axis);
        bytes *= (double)axis;
    }
    used += sprintf(header + used, ")}\n");
    const uint8_t version = (uint8_t)(1 + choose(state, 3));
    const uint8_t start[12] = {0x93, 'N', 'U', 'M', 'P', 'Y', version, 0, used % 256, used / 256};
    const size_t start_bytes = version == 1 ? 10 : 12, before = start_bytes + (size_t)used;
    if (before > most)
        return 0;
    memcpy(data, start, start_bytes);
    memcpy(data + start_bytes, header, (size_t)used);
    const size_t size = bytes <= (double)(most - before) ? before + (size_t)bytes : before;
    for (size_t i = before; i < size; i++)
        data[i] = (uint8_t)choose(state, 256);
    return size;
}

size_t LLVMFuzzerCustomMutator(uint8_t *data, size_t size, size_t most, unsigned seed) {
    uint64_t state = seed;
    return choose(&state, 4) ? LLVMFuzzerMutate(data, size, most) : make_file(&state, data, most);
}

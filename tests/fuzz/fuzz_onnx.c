// The ONNX loader, and the graphs and sessions behind it. A model that loads is run, as far as
// onnx/budget.c allows, and must give the same outputs again after a run with other sizes.
#include "files.h"
#include "onnx/budget.h"

#include <kilnn/kilnn.h>
#include <string.h>

enum {
    MOST_INPUTS = 16,
    MOST_INPUT_ELEMENTS = 1 << 14
};

static bool succeeds(kilnn_status status) {
    char plain[2048];
    kilnn_plain_text(kilnn_last_error(), plain, sizeof plain);
    REQUIRE(status == KILNN_OK || (*plain && strcmp(plain, kilnn_last_error()) == 0),
            "a message is empty, or is not plain text: %s", plain);
    return status == KILNN_OK;
}

// Floats have both signs. Integers are 0 and 1, which are valid indices, sizes and conditions.
static void fill(const kilnn_tensor *tensor, int64_t count) {
    static float values[MOST_INPUT_ELEMENTS];
    const bool is_real =
        tensor->type == KILNN_F32 || tensor->type == KILNN_F16 || tensor->type == KILNN_BF16;
    for (int64_t i = 0; i < count; i++)
        values[i] = is_real ? (float)(i * 5 % 13 - 4) / 4 : (float)(i % 3 < 2);
    const kilnn_reorder_args copy = {kilnn_dense(values, KILNN_F32, KILNN_LIST(count)),
                                     kilnn_dense(tensor->data, tensor->type, KILNN_LIST(count))};
    REQUIRE(kilnn_reorder(&copy) == KILNN_OK, "%s", kilnn_last_error());
}

// Sizes that the model leaves open are `open_size`. Returns false if the input is too large.
static bool make_input(const kilnn_signature *input, int64_t open_size, kilnn_tensor *tensor) {
    kilnn_list shape = {.count = input->rank == KILNN_ANY_SIZE ? 2 : input->rank};
    double count = 1;
    for (int i = 0; i < shape.count; i++) {
        const bool is_open = input->rank == KILNN_ANY_SIZE || input->shape[i] == KILNN_ANY_SIZE;
        shape.values[i] = is_open ? open_size : input->shape[i];
        count *= (double)shape.values[i];
    }
    *tensor = kilnn_dense(NULL, input->type, shape);
    size_t bytes;
    if (count > MOST_INPUT_ELEMENTS || !succeeds(kilnn_tensor_bytes(tensor, &bytes)))
        return false;
    tensor->data = calloc(bytes ? bytes : 1, 1);
    fill(tensor, (int64_t)count);
    return true;
}

// Reading every byte lets the sanitizers judge an output's memory. A last half byte may hold
// anything, so 4-bit types are only read.
static uint64_t digest_of(const kilnn_tensor *output, uint64_t digest) {
    size_t bytes;
    REQUIRE(output && kilnn_tensor_bytes(output, &bytes) == KILNN_OK, "an output is not a tensor");
    const volatile uint8_t *data = output->data;
    for (size_t i = 0; i < bytes; i++)
        digest = digest * 31 + data[i] * (kilnn_type_bits(output->type) >= 8);
    for (int i = 0; i < output->rank; i++)
        digest = digest * 31 + (uint64_t)output->shape[i];
    return digest;
}

// Returns a digest of the outputs, or 0 on failure.
static uint64_t run(const kilnn_model *model, kilnn_session *session, int64_t open_size) {
    int input_count, output_count;
    const kilnn_signature *inputs = kilnn_model_inputs(model, &input_count);
    kilnn_model_outputs(model, &output_count);
    kilnn_feed feeds[MOST_INPUTS] = {0};
    bool has_run = input_count <= MOST_INPUTS;
    for (int i = 0; has_run && i < input_count; i++)
        has_run = make_input(&inputs[i], open_size, &feeds[i].tensor);
    renew_budget();
    has_run = has_run && succeeds(kilnn_session_run(session, feeds, input_count));
    uint64_t digest = 0;
    for (int i = 0; has_run && i < output_count; i++)
        digest = digest_of(kilnn_session_output(session, i), digest) << 1 | 1;
    for (int i = 0; i < MOST_INPUTS; i++)
        free(feeds[i].tensor.data);
    return digest;
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    kilnn_model *model;
    kilnn_session *session;
    renew_budget();
    if (!succeeds(kilnn_onnx_parse(data, size, EXTERNAL_FOLDER, &model)))
        return 0;
    REQUIRE(kilnn_session_create(model, &(kilnn_session_options){.threads = 1}, &session) ==
                KILNN_OK,
            "%s", kilnn_last_error());
    const uint64_t first = run(model, session, 2);
    if (first) {
        run(model, session, (int64_t)(size % 5));
        REQUIRE(run(model, session, 2) == first || !has_budget(),
                "the same inputs gave other outputs, or failed: %s", kilnn_last_error());
    }
    kilnn_session_destroy(session);
    kilnn_model_destroy(model);
    return 0;
}

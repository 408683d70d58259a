// Classifies a photo with ResNet-18: plans every layer once, and then runs the plans in order.
#include "support/classes.h"
#include "support/host.h"
#include "support/photo.h"
#include "support/seeded.h"
#include "support/weights.h"

#include <kilnn/kilnn.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

const char program_name[] = "resnet18";

enum {
    MAX_LAYERS = 32,
    MAX_BUFFERS = 4 * MAX_LAYERS,
    TIMED_RUNS = 5
};

static const char usage[] =
    "usage: resnet18 [--logits] [PHOTO WEIGHTS CLASSES]\n"
    "  PHOTO     a JPEG or PNG file\n"
    "  WEIGHTS   model.safetensors of timm/resnet18.a1_in1k\n"
    "  CLASSES   a JSON file that names ImageNet's classes in \"id2label\"\n"
    "  --logits  print only the 1000 logits, one a line\n"
    "Without files, the network runs on seeded weights and data.";

typedef struct network {
    kilnn_plan *layers[MAX_LAYERS];
    int layer_count;
    void *buffers[MAX_BUFFERS];
    int buffer_count;
    kilnn_tensor input, logits;
    kilnn_run_args run;
} network;

// A convolution, with the batch norm that follows it.
typedef struct conv_layer {
    const char *prefix, *conv, *norm; // the parameters' names are the prefix and one of the others
    int64_t channels, kernel, stride;
    kilnn_post post;
} conv_layer;

// Hands memory over to the network, which frees it at the end.
static void *keep(network *net, void *buffer) {
    return net->buffers[net->buffer_count++] = buffer;
}

static kilnn_tensor with_memory(network *net, kilnn_tensor tensor) {
    size_t bytes = 0;
    check(kilnn_tensor_bytes(&tensor, &bytes));
    tensor.data = keep(net, allocate(bytes));
    return tensor;
}

static kilnn_tensor new_image(network *net, kilnn_list shape) {
    return with_memory(net, kilnn_channels_last(NULL, KILNN_F32, shape));
}

static kilnn_tensor pack(network *net, kilnn_tensor plain, kilnn_tensor packed_form) {
    kilnn_reorder_args reorder = {.src = plain, .dst = with_memory(net, packed_form)};
    check(kilnn_reorder(&reorder));
    return reorder.dst;
}

// At inference a batch norm is a scale and a shift for each channel. This multiplies the filters
// by the scale, and returns the shift as a bias.
static kilnn_tensor fold_batch_norm(network *net, weights *model, const conv_layer *layer,
                                    const kilnn_tensor *filters) {
    kilnn_list shape = KILNN_LIST(layer->channels);
    float *gain = read_parameter(model, shape, "%s%s.weight", layer->prefix, layer->norm);
    float *bias = read_parameter(model, shape, "%s%s.bias", layer->prefix, layer->norm);
    float *mean = read_parameter(model, shape, "%s%s.running_mean", layer->prefix, layer->norm);
    float *variance = read_parameter(model, shape, "%s%s.running_var", layer->prefix, layer->norm);
    for (int64_t channel = 0; channel < layer->channels; channel++) {
        float scale = gain[channel] / sqrtf(variance[channel] + 1e-5f);
        float *filter = (float *)filters->data + channel * filters->strides[0];
        for (int64_t i = 0; i < filters->strides[0]; i++)
            filter[i] *= scale;
        bias[channel] -= mean[channel] * scale;
    }
    free(gain);
    free(mean);
    free(variance);
    return kilnn_dense(keep(net, bias), KILNN_F32, shape);
}

static kilnn_tensor add_conv(network *net, weights *model, kilnn_tensor x, conv_layer layer) {
    kilnn_list shape = KILNN_LIST(layer.channels, x.shape[1], layer.kernel, layer.kernel);
    float *filters = read_parameter(model, shape, "%s%s.weight", layer.prefix, layer.conv);
    kilnn_conv_args conv = {
        .src = x,
        .weights = kilnn_dense(filters, KILNN_F32, shape),
        .stride = KILNN_LIST(layer.stride, layer.stride),
        .padding = KILNN_LIST(layer.kernel / 2, layer.kernel / 2),
        .post = layer.post,
    };
    conv.bias = fold_batch_norm(net, model, &layer, &conv.weights);
    check(kilnn_conv_shape(&conv, &shape));
    conv.dst = new_image(net, shape);

    kilnn_tensor packed_form;
    check(kilnn_conv_packed(&conv, &packed_form));
    conv.weights = pack(net, conv.weights, packed_form);
    free(filters);
    check(kilnn_conv_plan(&conv, &net->layers[net->layer_count++]));
    return conv.dst;
}

// relu(conv2(relu(conv1(x))) + x). The sum and both ReLUs happen inside the convolutions.
static kilnn_tensor add_block(network *net, weights *model, kilnn_tensor x, int stage, int block) {
    char name[32];
    snprintf(name, sizeof name, "layer%d.%d.", stage, block);
    int64_t channels = INT64_C(32) << stage;
    int64_t stride = channels == x.shape[1] ? 1 : 2;

    kilnn_tensor skip = x;
    if (stride != 1)
        skip =
            add_conv(net, model, x,
                     (conv_layer){name, "downsample.0", "downsample.1", channels, 1, stride, {0}});
    kilnn_post relu = KILNN_POST(kilnn_post_relu());
    kilnn_post add_relu = KILNN_POST(kilnn_post_add(&skip), kilnn_post_relu());
    x = add_conv(net, model, x, (conv_layer){name, "conv1", "bn1", channels, 3, stride, relu});
    return add_conv(net, model, x, (conv_layer){name, "conv2", "bn2", channels, 3, 1, add_relu});
}

static kilnn_tensor add_pool(network *net, kilnn_pool_args pool) {
    kilnn_list shape;
    check(kilnn_pool_shape(&pool, &shape));
    pool.dst = new_image(net, shape);
    check(kilnn_pool_plan(&pool, &net->layers[net->layer_count++]));
    return pool.dst;
}

static kilnn_tensor add_classifier(network *net, weights *model, kilnn_tensor x) {
    kilnn_list shape = KILNN_LIST(CLASS_COUNT, x.shape[1]);
    float *rows = read_parameter(model, shape, "fc.weight");
    float *bias = keep(net, read_parameter(model, KILNN_LIST(CLASS_COUNT), "fc.bias"));
    kilnn_matmul_args matmul = {
        .weights = kilnn_dense(rows, KILNN_F32, shape),
        .bias = kilnn_dense(bias, KILNN_F32, KILNN_LIST(CLASS_COUNT)),
        .dst = with_memory(net, kilnn_dense(NULL, KILNN_F32, KILNN_LIST(1, CLASS_COUNT))),
    };
    check(kilnn_reshape(&x, KILNN_LIST(1, -1), &matmul.src));
    check(kilnn_permute(&matmul.weights, KILNN_LIST(1, 0), &matmul.weights));

    kilnn_tensor packed_form;
    check(kilnn_matmul_packed(&matmul, &packed_form));
    matmul.weights = pack(net, matmul.weights, packed_form);
    free(rows);
    check(kilnn_matmul_plan(&matmul, &net->layers[net->layer_count++]));
    return matmul.dst;
}

// The layers share one scratch space, so that a run allocates nothing.
static void add_scratch(network *net) {
    for (int i = 0; i < net->layer_count; i++) {
        size_t bytes = kilnn_plan_scratch_bytes(net->layers[i], 0);
        if (bytes > net->run.scratch_bytes)
            net->run.scratch_bytes = bytes;
    }
    net->run.scratch = keep(net, allocate(net->run.scratch_bytes));
}

static void add_layers(network *net, weights *model) {
    conv_layer stem = {"", "conv1", "bn1", 64, 7, 2, KILNN_POST(kilnn_post_relu())};
    kilnn_tensor x = add_conv(net, model, net->input, stem);
    x = add_pool(net, (kilnn_pool_args){.kind = KILNN_POOL_MAX,
                                        .src = x,
                                        .kernel = KILNN_LIST(3, 3),
                                        .stride = KILNN_LIST(2, 2),
                                        .padding = KILNN_LIST(1, 1)});
    for (int stage = 1; stage <= 4; stage++)
        for (int block = 0; block < 2; block++)
            x = add_block(net, model, x, stage, block);
    x = add_pool(net, (kilnn_pool_args){.kind = KILNN_POOL_AVERAGE,
                                        .src = x,
                                        .kernel = KILNN_LIST(x.shape[2], x.shape[3])});
    net->logits = add_classifier(net, model, x);
    add_scratch(net);
}

static void run_network(const network *net) {
    for (int i = 0; i < net->layer_count; i++)
        check(kilnn_run(net->layers[i], &net->run));
}

static void free_network(network *net) {
    for (int i = 0; i < net->layer_count; i++)
        kilnn_plan_destroy(net->layers[i]);
    for (int i = 0; i < net->buffer_count; i++)
        free(net->buffers[i]);
}

static void print_time(const network *net) {
    double best = INFINITY;
    for (int i = 0; i < TIMED_RUNS; i++) {
        double start = seconds_now();
        run_network(net);
        best = fmin(best, seconds_now() - start);
    }
    kilnn_info info;
    check(kilnn_get_info(&info));
    printf("ResNet-18 took %.2f ms (best of %d) on the %s kernels, with %d thread%s.\n", best * 1e3,
           TIMED_RUNS, info.isa, info.threads, info.threads == 1 ? "" : "s");
}

int main(int argc, char **argv) {
    if (argc == 2 && strcmp(argv[1], "--help") == 0)
        return puts(usage) == EOF;
    bool only_logits = argc > 1 && strcmp(argv[1], "--logits") == 0;
    char **files = argv + 1 + only_logits;
    int file_count = argc - 1 - only_logits;
    if (file_count != 0 && file_count != 3)
        fail("expected three files or none, but got %d\n%s", file_count, usage);
    bool seeded = file_count == 0;

    network net = {0};
    net.input = new_image(&net, KILNN_LIST(1, 3, PHOTO_SIDE, PHOTO_SIDE));
    if (seeded)
        fill_seeded(net.input.data, (size_t)3 * PHOTO_SIDE * PHOTO_SIDE, "photo", 0, 2);
    else
        read_photo(files[0], net.input.data);
    weights *model = open_weights(seeded ? NULL : files[1]);
    add_layers(&net, model);
    close_weights(model);

    run_network(&net);
    const float *logits = net.logits.data;
    if (only_logits) {
        for (int i = 0; i < CLASS_COUNT; i++)
            printf("%.9g\n", logits[i]);
    } else {
        if (seeded)
            puts("No photo was given: the weights and data are seeded, so the classes mean "
                 "nothing.");
        print_top_classes(logits, seeded ? NULL : files[2]);
        print_time(&net);
    }
    free_network(&net);
    return 0;
}

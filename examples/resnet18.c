// Classifies a photo with ResNet-18: plans every layer once, and then runs the plans in order.
// The layers are the same in every type; support/precision.c gives the tensors theirs.
#include "support/classes.h"
#include "support/host.h"
#include "support/network.h"
#include "support/photo.h"
#include "support/precision.h"
#include "support/seeded.h"
#include "support/weights.h"

#include <getopt.h>
#include <kilnn/kilnn.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

const char program_name[] = "resnet18";

enum {
    TIMED_RUNS = 5
};

static const char usage[] =
    "usage: resnet18 [--type TYPE] [--logits] [PHOTO WEIGHTS CLASSES]\n"
    "  PHOTO     a JPEG or PNG file\n"
    "  WEIGHTS   model.safetensors of timm/resnet18.a1_in1k\n"
    "  CLASSES   a JSON file that names ImageNet's classes in \"id2label\"\n"
    "  --type    f32 (the default), bf16, or int8, which first calibrates itself in f32\n"
    "  --logits  print only the 1000 logits, one a line\n"
    "Without files, the network runs on seeded weights and data.";

typedef struct options {
    bool only_logits;
    kilnn_type type;
    const char *photo, *weights, *classes; // all null for seeded data
} options;

// A convolution, with the batch norm that follows it.
typedef struct conv_layer {
    const char *prefix, *conv, *norm; // the parameters' names are the prefix and one of the others
    int64_t channels, kernel, stride;
    kilnn_post post;
} conv_layer;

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
    float *values = read_parameter(model, shape, "%s%s.weight", layer.prefix, layer.conv);
    kilnn_tensor filters = kilnn_dense(values, KILNN_F32, shape);
    kilnn_tensor bias = fold_batch_norm(net, model, &layer, &filters);
    kilnn_conv_args conv = {
        .src = x,
        .weights = narrow_weights(net, &filters),
        .bias = bias,
        .stride = KILNN_LIST(layer.stride, layer.stride),
        .padding = KILNN_LIST(layer.kernel / 2, layer.kernel / 2),
        .post = layer.post,
    };
    correct_bias(net, &x, &filters, &conv.weights, bias.data);
    check(kilnn_conv_shape(&conv, &shape));
    conv.dst = new_image(net, shape);

    kilnn_tensor packed_form;
    check(kilnn_conv_packed_layout(&conv, &packed_form));
    conv.weights = pack(net, &filters, packed_form);
    free(values);
    check(kilnn_conv_plan(&conv, next_layer(net)));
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
    check(kilnn_pool_plan(&pool, next_layer(net)));
    return pool.dst;
}

static kilnn_tensor add_classifier(network *net, weights *model, kilnn_tensor x) {
    kilnn_list shape = KILNN_LIST(CLASS_COUNT, x.shape[1]);
    kilnn_tensor rows = kilnn_dense(read_parameter(model, shape, "fc.weight"), KILNN_F32, shape);
    float *bias = keep(net, read_parameter(model, KILNN_LIST(CLASS_COUNT), "fc.bias"));
    kilnn_linear_args linear = {
        .weights = narrow_weights(net, &rows),
        .bias = kilnn_dense(bias, KILNN_F32, KILNN_LIST(CLASS_COUNT)),
        .dst = with_memory(net, kilnn_dense(NULL, KILNN_F32, KILNN_LIST(1, CLASS_COUNT))),
    };
    check(kilnn_reshape(&x, KILNN_LIST(1, -1), &linear.src));

    kilnn_tensor packed_form;
    check(kilnn_linear_packed_layout(&linear, &packed_form));
    linear.weights = pack(net, &rows, packed_form);
    free(rows.data);
    check(kilnn_linear_plan(&linear, next_layer(net)));
    return linear.dst;
}

// The photo is converted in every run, so that the time includes it.
static kilnn_tensor add_input(network *net, const float *photo) {
    kilnn_list shape = KILNN_LIST(1, 3, PHOTO_SIDE, PHOTO_SIDE);
    kilnn_reorder_args convert = {.src = kilnn_channels_last(photo, KILNN_F32, shape),
                                  .dst = new_image(net, shape)};
    check(kilnn_reorder_plan(&convert, next_layer(net)));
    return convert.dst;
}

// Returns where each run leaves the logits.
static const float *add_layers(network *net, weights *model, const float *photo) {
    conv_layer stem = {"", "conv1", "bn1", 64, 7, 2, KILNN_POST(kilnn_post_relu())};
    kilnn_tensor x = add_conv(net, model, add_input(net, photo), stem);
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
    x = add_classifier(net, model, x);
    add_scratch(net);
    return x.data;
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
    printf("ResNet-18 in %s took %.2f ms (best of %d) on the %s kernels, with %d thread%s.\n",
           net->type == KILNN_U8 ? "int8" : kilnn_type_name(net->type), best * 1e3, TIMED_RUNS,
           info.isa, info.threads, info.threads == 1 ? "" : "s");
}

static kilnn_type type_named(const char *name) {
    if (strcmp(name, "int8") == 0)
        return KILNN_U8;
    if (strcmp(name, "bf16") == 0)
        return KILNN_BF16;
    if (strcmp(name, "f32") != 0)
        fail("--type %s: expected f32, bf16 or int8", name);
    return KILNN_F32;
}

static options read_options(int argc, char **argv) {
    static const struct option known[] = {{"help", no_argument, NULL, 'h'},
                                          {"logits", no_argument, NULL, 'l'},
                                          {"type", required_argument, NULL, 't'},
                                          {0}};
    options given = {.type = KILNN_F32};
    for (int option; (option = getopt_long(argc, argv, ":", known, NULL)) != -1;) {
        if (option == 'h')
            exit(puts(usage) == EOF);
        else if (option == 'l')
            given.only_logits = true;
        else if (option == 't')
            given.type = type_named(optarg);
        else
            fail("%s\n%s", option == ':' ? "--type needs a value" : "unknown option", usage);
    }
    char **files = argv + optind;
    int file_count = argc - optind;
    if (file_count != 0 && file_count != 3)
        fail("expected three files or none, but got %d\n%s", file_count, usage);
    return file_count ? (options){given.only_logits, given.type, files[0], files[1], files[2]}
                      : given;
}

// int8 needs the range of every image. A real program would gather them beforehand, over many
// photos; this one runs the network in f32 on the photo at hand.
static const float *build_network(network *net, const char *weights_path, const float *photo) {
    weights *model = open_weights(weights_path);
    network calibration = {.type = KILNN_F32};
    if (net->type == KILNN_U8) {
        add_layers(&calibration, model, photo);
        run_network(&calibration);
        net->calibration = &calibration;
    }
    const float *logits = add_layers(net, model, photo);
    net->calibration = NULL;
    free_network(&calibration);
    close_weights(model);
    return logits;
}

static void print_results(const network *net, const float *logits, const options *given) {
    if (given->only_logits) {
        for (int i = 0; i < CLASS_COUNT; i++)
            printf("%.9g\n", logits[i]);
        return;
    }
    if (!given->photo)
        puts("No photo was given: the weights and data are seeded, so the classes mean nothing.");
    print_top_classes(logits, given->classes);
    if (net->type == KILNN_U8)
        puts("The activations' scales come from a calibration pass in f32 on the same input.");
    print_time(net);
}

int main(int argc, char **argv) {
    const options given = read_options(argc, argv);
    const size_t values = (size_t)3 * PHOTO_SIDE * PHOTO_SIDE;
    network net = {.type = given.type};
    float *photo = keep(&net, allocate(values * sizeof(float)));
    if (given.photo)
        read_photo(given.photo, photo);
    else
        fill_seeded(photo, values, "photo", 0, 2);

    const float *logits = build_network(&net, given.weights, photo);
    run_network(&net);
    print_results(&net, logits, &given);
    free_network(&net);
    return 0;
}

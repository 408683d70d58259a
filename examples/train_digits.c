// Trains a small network on handwritten digits, by gradient descent with momentum:
//
//   2 x (convolution, batch norm, ReLU, max pooling), inner product, log-softmax
//
// docs/training.md explains it, and support/digits.h says where the data comes from.
#include "support/digits.h"
#include "support/host.h"
#include "support/seeded.h"
#include "support/tensors.h"

#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

const char program_name[] = "train_digits";

enum {
    BATCH = 64,
    EPOCHS = 15,
    HELD_OUT_EVERY = 5
};
static const float first_rate = 0.1F, momentum = 0.9F, weight_decay = 5e-4F, epsilon = 1e-5F;

typedef struct activation {
    kilnn_tensor value, grad;
} activation;

typedef struct parameter {
    kilnn_tensor value, grad, velocity;
} parameter;

typedef struct block {
    parameter weights, scale, shift;
    kilnn_tensor running_mean, running_variance;
    activation convolved, normalised, pooled;
    kilnn_tensor mean, inverse_deviation, indices; // kept for the backward pass
} block;

typedef struct network {
    activation images; // without a gradient
    block first, second;
    parameter weights, bias;
    activation logits, log_probs;
    kilnn_tensor guesses;
} network;

static activation new_activation(kilnn_list shape) {
    return (activation){new_tensor(KILNN_F32, shape), new_tensor(KILNN_F32, shape)};
}

static parameter new_parameter(kilnn_list shape, float middle, float spread) {
    parameter made = {new_tensor(KILNN_F32, shape), new_tensor(KILNN_F32, shape),
                      new_tensor(KILNN_F32, shape)};
    char seed[16];
    snprintf(seed, sizeof seed, "%d", tensor_count());
    fill_seeded(made.value.data, element_count(&made.value), seed, middle, spread);
    return made;
}

static block new_block(int64_t in, int64_t out, int64_t side) {
    kilnn_list channels = KILNN_LIST(out), full = KILNN_LIST(BATCH, out, side, side),
               half = KILNN_LIST(BATCH, out, side / 2, side / 2);
    block made;
    made.weights = new_parameter(KILNN_LIST(out, in, 3, 3), 0, 1 / sqrtf((float)in * 9));
    made.scale = new_parameter(channels, 1, 0);
    made.shift = new_parameter(channels, 0, 0);
    made.running_mean = new_tensor(KILNN_F32, channels);
    made.running_variance = new_tensor(KILNN_F32, channels);
    check(kilnn_fill(&(kilnn_fill_args){.dst = made.running_variance, .value.real = 1}));
    made.convolved = new_activation(full);
    made.normalised = new_activation(full);
    made.pooled = new_activation(half);
    made.mean = new_tensor(KILNN_F32, channels);
    made.inverse_deviation = new_tensor(KILNN_F32, channels);
    made.indices = new_tensor(KILNN_S32, half);
    return made;
}

static network new_network(void) {
    network net = {0};
    net.images.value = new_tensor(KILNN_F32, KILNN_LIST(BATCH, 1, DIGIT_SIDE, DIGIT_SIDE));
    net.first = new_block(1, 16, DIGIT_SIDE);
    net.second = new_block(16, 32, DIGIT_SIDE / 2);
    net.weights =
        new_parameter(KILNN_LIST(DIGIT_CLASSES, 32, DIGIT_SIDE / 4, DIGIT_SIDE / 4), 0, 0.1F);
    net.bias = new_parameter(KILNN_LIST(DIGIT_CLASSES), 0, 0);
    net.logits = new_activation(KILNN_LIST(BATCH, DIGIT_CLASSES));
    net.log_probs = new_activation(KILNN_LIST(BATCH, DIGIT_CLASSES));
    net.guesses = new_tensor(KILNN_S32, KILNN_LIST(BATCH));
    return net;
}

static void block_forward(const block *b, const activation *input, bool is_training) {
    check(kilnn_conv(&(kilnn_conv_args){.src = input->value,
                                        .weights = b->weights.value,
                                        .dst = b->convolved.value,
                                        .padding = KILNN_LIST(1, 1)}));
    kilnn_norm_args norm = {.kind = KILNN_NORM_BATCH,
                            .epsilon = epsilon,
                            .src = b->convolved.value,
                            .dst = b->normalised.value,
                            .scale = b->scale.value,
                            .shift = b->shift.value,
                            .post = KILNN_POST(kilnn_post_relu())};
    if (is_training) {
        norm.mean = b->mean;
        norm.inverse_deviation = b->inverse_deviation;
        norm.running_mean = b->running_mean;
        norm.running_variance = b->running_variance;
        norm.momentum = 0.1F;
    } else {
        norm.uses_given_statistics = true;
        norm.mean = b->running_mean;
        norm.variance = b->running_variance;
    }
    check(kilnn_norm(&norm));
    check(kilnn_pool(&(kilnn_pool_args){.kind = KILNN_POOL_MAX,
                                        .src = b->normalised.value,
                                        .dst = b->pooled.value,
                                        .indices = b->indices,
                                        .kernel = KILNN_LIST(2, 2)}));
}

static void block_backward(const block *b, const activation *input) {
    check(kilnn_pool_backward(&(kilnn_pool_backward_args){.kind = KILNN_POOL_MAX,
                                                          .dst_grad = b->pooled.grad,
                                                          .indices = b->indices,
                                                          .src_grad = b->normalised.grad,
                                                          .kernel = KILNN_LIST(2, 2)}));
    check(kilnn_norm_backward(&(kilnn_norm_backward_args){
        .kind = KILNN_NORM_BATCH,
        .epsilon = epsilon,
        .src = b->convolved.value,
        .relu_dst = b->normalised.value,
        .dst_grad = b->normalised.grad,
        .scale = b->scale.value,
        .mean = b->mean,
        .inverse_deviation = b->inverse_deviation,
        .src_grad = b->convolved.grad,
        .scale_grad = b->scale.grad,
        .shift_grad = b->shift.grad,
    }));
    check(kilnn_conv_backward_weights(&(kilnn_conv_backward_weights_args){
        .src = input->value,
        .dst_grad = b->convolved.grad,
        .weights_grad = b->weights.grad,
        .padding = KILNN_LIST(1, 1),
    }));
    if (input->grad.type != KILNN_NO_TYPE)
        check(kilnn_conv_backward_src(&(kilnn_conv_backward_src_args){
            .dst_grad = b->convolved.grad,
            .weights = b->weights.value,
            .src_grad = input->grad,
            .padding = KILNN_LIST(1, 1),
        }));
}

// `count` may be less than a batch only in inference, where the stale rows affect no others.
static void forward(const network *net, const digit *digits, int count, bool is_training) {
    for (int i = 0; i < count; i++)
        memcpy((float *)net->images.value.data + i * DIGIT_PIXELS, digits[i].pixels,
               sizeof digits[i].pixels);
    block_forward(&net->first, &net->images, is_training);
    block_forward(&net->second, &net->first.pooled, is_training);
    check(kilnn_linear(&(kilnn_linear_args){.src = net->second.pooled.value,
                                            .weights = net->weights.value,
                                            .bias = net->bias.value,
                                            .dst = net->logits.value}));
    check(kilnn_softmax(
        &(kilnn_softmax_args){.src = net->logits.value, .dst = net->log_probs.value, .log = true}));
}

// Returns the loss, the batch's mean of -log(the label's probability), and writes its gradient.
static float cross_entropy(const activation *log_probs, const digit *digits) {
    const float *value = log_probs->value.data;
    float *grad = log_probs->grad.data, loss = 0;
    check(kilnn_fill(&(kilnn_fill_args){.dst = log_probs->grad}));
    for (int i = 0; i < BATCH; i++) {
        int place = i * DIGIT_CLASSES + digits[i].label;
        loss -= value[place] / BATCH;
        grad[place] = -1.0F / BATCH;
    }
    return loss;
}

static void backward(const network *net) {
    check(kilnn_softmax_backward(&(kilnn_softmax_backward_args){.dst = net->log_probs.value,
                                                                .dst_grad = net->log_probs.grad,
                                                                .src_grad = net->logits.grad,
                                                                .log = true}));
    check(kilnn_linear_backward(&(kilnn_linear_backward_args){.src = net->second.pooled.value,
                                                              .weights = net->weights.value,
                                                              .dst_grad = net->logits.grad,
                                                              .src_grad = net->second.pooled.grad,
                                                              .weights_grad = net->weights.grad,
                                                              .bias_grad = net->bias.grad}));
    block_backward(&net->second, &net->first.pooled);
    block_backward(&net->first, &net->images);
}

static void update(const parameter *p, float rate) {
    check(kilnn_weighted_sum(
        &(kilnn_weighted_sum_args){.src_count = 3,
                                   .src = (kilnn_tensor[]){p->velocity, p->grad, p->value},
                                   .scales = (float[]){momentum, 1, weight_decay},
                                   .dst = p->velocity}));
    check(kilnn_weighted_sum(
        &(kilnn_weighted_sum_args){.src_count = 2,
                                   .src = (kilnn_tensor[]){p->value, p->velocity},
                                   .scales = (float[]){1, -rate},
                                   .dst = p->value}));
}

static void update_block(const block *b, float rate) {
    update(&b->weights, rate);
    update(&b->scale, rate);
    update(&b->shift, rate);
}

// Returns the mean loss. Images that do not fill a batch wait for another epoch.
static float train_epoch(const network *net, digit_set set, float rate) {
    int batches = set.count / BATCH;
    float loss = 0;
    for (int i = 0; i < batches; i++) {
        const digit *batch = set.digits + i * BATCH;
        forward(net, batch, BATCH, true);
        loss += cross_entropy(&net->log_probs, batch);
        backward(net);
        update_block(&net->first, rate);
        update_block(&net->second, rate);
        update(&net->weights, rate);
        update(&net->bias, rate);
    }
    return loss / (float)batches;
}

static int count_right(const network *net, digit_set set) {
    const int32_t *guesses = net->guesses.data;
    int right = 0;
    for (int first = 0; first < set.count; first += BATCH) {
        int count = set.count - first < BATCH ? set.count - first : BATCH;
        forward(net, set.digits + first, count, false);
        check(kilnn_reduce(&(kilnn_reduce_args){.kind = KILNN_REDUCE_ARGMAX,
                                                .src = net->log_probs.value,
                                                .dst = net->guesses,
                                                .axes = KILNN_LIST(1)}));
        for (int i = 0; i < count; i++)
            right += guesses[i] == set.digits[first + i].label;
    }
    return right;
}

static void save(const network *net, const char *path) {
    const block *a = &net->first, *b = &net->second;
    const kilnn_tensor *tensors[] = {&a->weights.value,
                                     &a->scale.value,
                                     &a->shift.value,
                                     &a->running_mean,
                                     &a->running_variance,
                                     &b->weights.value,
                                     &b->scale.value,
                                     &b->shift.value,
                                     &b->running_mean,
                                     &b->running_variance,
                                     &net->weights.value,
                                     &net->bias.value,
                                     NULL};
    save_tensors(tensors, path);
}

int main(int argc, char **argv) {
    if (argc < 2 || argc > 3 || argv[1][0] == '-')
        fail("usage: train_digits DIGITS.csv.gz [NEW_WEIGHTS_FILE]");
    digit_set training = read_digits(argv[1]);
    digit_set held_out = hold_out_digits(&training, HELD_OUT_EVERY);
    if (training.count < BATCH)
        fail("%s: %d images to train on, but a batch needs %d", argv[1], training.count, BATCH);

    network net = new_network();
    double started = seconds_now();
    for (int epoch = 0; epoch < EPOCHS; epoch++) {
        shuffle_digits(training, epoch);
        float loss = train_epoch(&net, training, first_rate * (float)(EPOCHS - epoch) / EPOCHS);
        printf("epoch %2d: loss %.4f\n", epoch + 1, loss);
    }
    printf("trained on %d images in %.2f s\n", training.count, seconds_now() - started);
    int right = count_right(&net, held_out);
    printf("held out: %d of %d right (%.1f%%)\n", right, held_out.count,
           100.0 * right / held_out.count);
    if (argc == 3)
        save(&net, argv[2]);

    free_tensors();
    free(training.digits);
    free(held_out.digits);
    return 0;
}

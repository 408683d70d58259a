// Recurrent networks. Denormal numbers may be taken as zero, and sigmoid and tanh are within 3e-7
// of the true values.
//
// Each tensor may be any float, except for the lengths and the workspace. Sums, states and what
// passes between layers stay in f32, but whatever meets bf16 weights, or goes into their gradient,
// may be rounded to bf16 for that product.
//
// For inference, src may be bytes, with one scale and one zero point, which may be a float with a
// fraction. The matrices must then all be s8, without a zero point, each with one scale or with one
// per row, of shape (rows, 1). Their sums are exact. Every h, the initial one included, is rounded
// to the nearest value that src could hold, and so is anything else that meets a matrix. dst,
// initial_state and final_state are floats, or have src's type: they then take src's scale and zero
// point, and have none of their own. The other tensors are floats, and there is no workspace.
// oneDNN's scales are the inverses of these, and its shift is the zero point.
#ifndef KILNN_RNN_H
#define KILNN_RNN_H

#include "plan.h"
#include "tensor.h"

#define KILNN_MAX_RNN_LAYERS 256

KILNN_BEGIN_C

// One step takes the input x and the state h, and for an LSTM c, to the next h and c. For a gate g,
//   X_g = src weights_g @ x + src_bias_g      H_g(h) = state weights_g @ h + state_bias_g.
typedef enum kilnn_rnn_cell {
    // One gate: h = function(X + H(h)).
    KILNN_RNN_TANH = 1,
    KILNN_RNN_RELU,
    KILNN_RNN_SIGMOID,
    // i = sigmoid(X_i + H_i(h) + peephole_i * c), f likewise, g = tanh(X_g + H_g(h));
    // then c = f * c + i * g, o like i with the new c, and h = projection @ (o * tanh(c)).
    KILNN_LSTM,
    // r = sigmoid(X_r + H_r(h)), z = (1 - attention) * sigmoid(X_z + H_z(h)),
    // n = tanh(X_n + r * H_n(h)); then h = (1 - z) * n + z * h. This is PyTorch's GRU, and what
    // oneDNN and ONNX call "linear before reset".
    KILNN_GRU,
    // The same with n = tanh(X_n + H_n(r * h)): the default of oneDNN and ONNX.
    KILNN_GRU_RESET_FIRST
} kilnn_rnn_cell;

// The order of the gates in the weights and biases.
typedef enum kilnn_gate_order {
    KILNN_GATES_PYTORCH = 0, // i f g o; r z n; peepholes i f o
    KILNN_GATES_ONEDNN,      // i f g o; z r n; peepholes i f o
    KILNN_GATES_ONNX         // i o f g; z r n; peepholes i o f
} kilnn_gate_order;

typedef enum kilnn_rnn_direction {
    KILNN_RNN_FORWARD = 0,
    KILNN_RNN_REVERSE,
    KILNN_RNN_BOTH_CONCAT, // two directions: the forward one's outputs, then the reverse one's
    KILNN_RNN_BOTH_SUM     // two directions, whose outputs are added
} kilnn_rnn_direction;

// The weights of one direction of one layer, or their gradients. All layers have the same units and
// outputs, at least 1 of each; outputs = units unless there is a projection, which all layers or
// none must have. A binding's name is, for instance, "weights[2].src_bias".
typedef struct kilnn_rnn_weights {
    kilnn_tensor src;      // (gates * units, the layer's inputs); plain or packed
    kilnn_tensor state;    // (gates * units, outputs); plain or packed
    kilnn_tensor src_bias; // (gates * units); optional
    // (gates * units); optional. For KILNN_GRU it may also be (units): that of n alone.
    kilnn_tensor state_bias;
    kilnn_tensor peephole;   // (3 * units); LSTM only, and optional
    kilnn_tensor projection; // (outputs, units); LSTM only, and optional; plain or packed
} kilnn_rnn_weights;

typedef struct kilnn_rnn_network {
    kilnn_rnn_cell cell;
    kilnn_gate_order gate_order;
    kilnn_rnn_direction direction;
    // By default a layer reads the concatenation or sum of the two directions below it, as in
    // PyTorch. With this each direction reads only its own, as in oneDNN, until they meet in dst.
    bool separate_stacks;
    float relu_slope; // of KILNN_RNN_RELU, below 0; must not be negative
    int32_t layers;   // 1 to KILNN_MAX_RNN_LAYERS
    // One for each layer and direction, at [layer * directions + direction]. The array is read when
    // the operation is called or planned.
    const kilnn_rnn_weights *weights;
} kilnn_rnn_network;

// For batch-first data, pass permuted views. A final state may be its initial state exactly; no
// output may otherwise overlap another tensor. Every output is optional.
typedef struct kilnn_rnn_args {
    kilnn_rnn_network network;
    kilnn_tensor src; // (steps, batch, inputs)
    // (batch), s32 or s64, from 0 to steps; optional. Past a sequence's length src is ignored, dst
    // is 0 and the states stand still, so the reverse direction begins at the sequence's own end.
    kilnn_tensor lengths;
    kilnn_tensor attention;     // (steps, batch), for all layers; GRUs only; default: 0
    kilnn_tensor initial_state; // (layers * directions, batch, outputs); default: 0
    kilnn_tensor initial_cell;  // (layers * directions, batch, units); LSTM only; default: 0
    // (steps, batch, outputs). With KILNN_RNN_BOTH_CONCAT it is (steps, batch, 2 * outputs), or
    // (steps, batch, 2, outputs), of which ONNX's order is a view.
    kilnn_tensor dst;
    kilnn_tensor final_state, final_cell;
    // What the backward pass needs: dense f32, with the shape from kilnn_rnn_workspace_shape.
    kilnn_tensor workspace;
} kilnn_rnn_args;

KILNN_API kilnn_status kilnn_rnn(const kilnn_rnn_args *args);
// These four look at the network and src alone. The first gives dst's shape with 3 axes.
KILNN_API kilnn_status kilnn_rnn_shape(const kilnn_rnn_args *args, kilnn_list *shape);
KILNN_API kilnn_status kilnn_rnn_state_shape(const kilnn_rnn_args *args, kilnn_list *shape);
KILNN_API kilnn_status kilnn_rnn_cell_shape(const kilnn_rnn_args *args, kilnn_list *shape);
KILNN_API kilnn_status kilnn_rnn_workspace_shape(const kilnn_rnn_args *args, kilnn_list *shape);
KILNN_API kilnn_status kilnn_rnn_plan(const kilnn_rnn_args *args, kilnn_plan **plan);

// Describes the packed forms of src, state and projection, each of which is used as the result of
// kilnn_conv_packed_layout is, and copies the other fields. `packed` may be `weights`. Plain
// weights are packed in every run, except for floats in very short runs.
KILNN_API kilnn_status kilnn_rnn_packed_layout(kilnn_rnn_cell cell,
                                               const kilnn_rnn_weights *weights,
                                               kilnn_rnn_weights *packed);

// The first five fields are as they were in the forward pass; biases are not read, and packed
// weights are unpacked in every run. No output may overlap another tensor.
typedef struct kilnn_rnn_backward_args {
    kilnn_rnn_network network;
    kilnn_tensor src, lengths, attention, workspace;
    kilnn_tensor dst_grad, final_state_grad, final_cell_grad; // default: 0
    // The outputs, each of which is optional.
    kilnn_tensor src_grad, attention_grad, initial_state_grad, initial_cell_grad;
    const kilnn_rnn_weights *weights_grad; // as many as the weights, and plain
    bool accumulates;                      // adds to the weights' gradients, as oneDNN does
} kilnn_rnn_backward_args;

KILNN_API kilnn_status kilnn_rnn_backward(const kilnn_rnn_backward_args *args);
KILNN_API kilnn_status kilnn_rnn_backward_plan(const kilnn_rnn_backward_args *args,
                                               kilnn_plan **plan);

KILNN_END_C

#endif

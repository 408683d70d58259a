#include "kernels/cell.h"

#include "kernels/vecmath.h"
#include "simd/level.h"

// exp(x * scale) = power * (1 + fraction * slope), where power is infinite from 2^128 on. Gates
// need only a small absolute error, under 3e-7, which takes half the work of vecmath.h's functions.
typedef struct exponential {
    vec power, fraction, slope;
} exponential;

KN_INLINE exponential split_exponential(vec x, float scale, float low, float high) {
    static const float series[] = {0.693147004F, 0.240222424F, 0.0555073358F, 0.00967151299F,
                                   0.00132647273F};
    const vec to_base_two = vec_splat(scale * 1.44269504F);
    x = vec_clamp(x, vec_splat(low), vec_splat(high));
    vec rounded = vec_fma(x, to_base_two, vec_splat(VEC_EXPONENT_ROUNDER));
    vec fraction = vec_fma(x, to_base_two, VEC_EXPONENT_ROUNDER - rounded);
    return (exponential){vec_power_of_two(rounded), fraction, VEC_POLYNOMIAL(fraction, series)};
}

KN_INLINE vec gate_sigmoid(vec x) {
    const vec one = vec_splat(1);
    const exponential e = split_exponential(x, -1, -88.7F, 80);
    return 1 / vec_fma(vec_fma(e.fraction, e.slope, one), e.power, one);
}

KN_INLINE vec gate_tanh(vec x) {
    const exponential e = split_exponential(x, 2, -10, 10);
    vec grown = vec_fma(e.fraction * e.power, e.slope, e.power - 1);
    return grown / (grown + 2);
}

// One vector of units in one row of a block.
typedef struct spot {
    const kn_cell_block *block;
    const kn_cell_form *cell;
    int64_t row, column;
    bool partial;
    vec_part part;
} spot;

KN_INLINE vec load_at(spot s, const float *data, int64_t offset) {
    return vec_load_if(s.partial, data + offset + s.column, s.part);
}

KN_INLINE void store_at(spot s, float *data, int64_t offset, vec value) {
    vec_store_if(s.partial, data + offset + s.column, value, s.part);
}

KN_INLINE vec load(spot s, const float *data) {
    return load_at(s, data, s.row * s.cell->units);
}

KN_INLINE void store(spot s, float *data, vec value) {
    store_at(s, data, s.row * s.cell->units, value);
}

KN_INLINE int64_t gate_offset(spot s, int gate) {
    return s.cell->position[gate] * s.cell->units;
}

KN_INLINE vec load_gate(spot s, int gate) {
    return load_at(s, s.block->gates, s.row * s.cell->gates_step + gate_offset(s, gate));
}

KN_INLINE vec keep_gate(spot s, int gate, vec value) {
    store_at(s, s.block->gates, s.row * s.cell->gates_step + gate_offset(s, gate), value);
    return value;
}

KN_INLINE vec load_sum(spot s, int position) {
    return load_at(s, s.block->sums,
                   s.row * s.block->sums_step + position * s.block->sums_gate_step);
}

KN_INLINE vec gate_input(spot s, int gate) {
    return load_gate(s, gate) + load_sum(s, s.cell->position[gate]);
}

KN_INLINE void store_grad(spot s, int64_t offset, vec value) {
    store_at(s, s.block->grads, s.row * s.cell->grads_step + offset, value);
}

KN_INLINE void simple_forward(spot s) {
    vec x = gate_input(s, 0);
    if (s.cell->kind == KILNN_RNN_RELU)
        x = vec_select(vec_lt(x, vec_zero()), vec_gated(x, vec_splat(s.cell->slope)), x);
    else
        x = s.cell->kind == KILNN_RNN_TANH ? gate_tanh(x) : gate_sigmoid(x);
    store(s, s.block->state, x);
}

KN_INLINE void simple_backward(spot s) {
    vec h = load(s, s.block->state), slope;
    if (s.cell->kind == KILNN_RNN_RELU)
        slope = vec_select(vec_le(h, vec_zero()), vec_splat(s.cell->slope), vec_splat(1));
    else
        slope = s.cell->kind == KILNN_RNN_TANH ? 1 - h * h : h * (1 - h);
    store_grad(s, 0, load(s, s.block->state_carry) * slope);
    store(s, s.block->state_carry, vec_zero());
}

KN_INLINE int64_t peephole_offset(spot s, int gate) {
    return s.cell->peephole_position[gate] * s.cell->units;
}

// sum + peephole * value
KN_INLINE vec add_peephole(spot s, int gate, vec value, vec sum) {
    if (!s.block->peephole)
        return sum;
    return vec_fma(load_at(s, s.block->peephole, peephole_offset(s, gate)), value, sum);
}

KN_INLINE vec lstm_gate(spot s, int gate, vec c) {
    return keep_gate(s, gate, gate_sigmoid(add_peephole(s, gate, c, gate_input(s, gate))));
}

KN_INLINE void lstm_memory(spot s) {
    vec c = load(s, s.block->old_memory);
    vec i = lstm_gate(s, KN_GATE_I, c), f = lstm_gate(s, KN_GATE_F, c);
    c = vec_fma(f, c, i * keep_gate(s, KN_GATE_G, gate_tanh(gate_input(s, KN_GATE_G))));
    store(s, s.block->memory, c);
}

KN_INLINE void lstm_output(spot s) {
    vec c = load(s, s.block->memory);
    store(s, s.block->state, lstm_gate(s, KN_GATE_O, c) * gate_tanh(c));
}

// Takes the gradient of a gate that looked at c, and adds what it gives to c's.
KN_INLINE vec lstm_gate_backward(spot s, int gate, vec value, vec grad, vec c, vec c_grad) {
    grad *= value * (1 - value);
    store_grad(s, gate_offset(s, gate), grad);
    if (s.block->peephole)
        store_grad(s, s.cell->extra_grads + peephole_offset(s, gate), grad * c);
    return add_peephole(s, gate, grad, c_grad);
}

KN_INLINE void lstm_backward(spot s) {
    vec i = load_gate(s, KN_GATE_I), f = load_gate(s, KN_GATE_F);
    vec g = load_gate(s, KN_GATE_G), o = load_gate(s, KN_GATE_O);
    vec c = load(s, s.block->memory), old = load(s, s.block->old_memory), squashed = gate_tanh(c);
    vec h_grad = load(s, s.block->state_carry);
    vec c_grad = vec_fma(h_grad * o, 1 - squashed * squashed, load(s, s.block->memory_carry));
    c_grad = lstm_gate_backward(s, KN_GATE_O, o, h_grad * squashed, c, c_grad);
    store_grad(s, gate_offset(s, KN_GATE_G), c_grad * i * (1 - g * g));
    vec old_grad = lstm_gate_backward(s, KN_GATE_I, i, c_grad * g, old, c_grad * f);
    store(s, s.block->memory_carry,
          lstm_gate_backward(s, KN_GATE_F, f, c_grad * old, old, old_grad));
    store(s, s.block->state_carry, vec_zero());
}

KN_INLINE vec gru_gate(spot s, int gate) {
    return keep_gate(s, gate, gate_sigmoid(gate_input(s, gate)));
}

KN_INLINE vec attend(spot s, vec value) {
    return s.block->attention ? value * (1 - s.block->attention[s.row]) : value;
}

KN_INLINE void gru_update(spot s, vec z, vec n_input) {
    vec n = keep_gate(s, KN_GATE_N, gate_tanh(n_input));
    store(s, s.block->state, vec_fma(attend(s, z), load(s, s.block->old_state) - n, n));
}

KN_INLINE void gru_gates(spot s) {
    gru_gate(s, KN_GATE_R);
    gru_gate(s, KN_GATE_Z);
}

KN_INLINE void gru_output(spot s) {
    vec linear = load_sum(s, KN_GATE_N) + load_at(s, s.block->n_bias, 0);
    store(s, s.block->extra, linear);
    gru_update(s, load_gate(s, KN_GATE_Z),
               vec_fma(load_gate(s, KN_GATE_R), linear, load_gate(s, KN_GATE_N)));
}

KN_INLINE void reset_forward(spot s) {
    gru_gate(s, KN_GATE_Z);
    store(s, s.block->extra, gru_gate(s, KN_GATE_R) * load(s, s.block->old_state));
}

KN_INLINE void update_forward(spot s) {
    gru_update(s, load_gate(s, KN_GATE_Z), load_gate(s, KN_GATE_N) + load_sum(s, 0));
}

KN_INLINE void store_both_grads(spot s, int gate, vec of_x, vec of_h) {
    store_grad(s, gate_offset(s, gate), of_x);
    if (s.cell->state_grads)
        store_grad(s, s.cell->state_grads + gate_offset(s, gate), of_h);
}

// All but r. Returns the gradient of X_n.
KN_INLINE vec update_backward(spot s) {
    vec z = load_gate(s, KN_GATE_Z), n = load_gate(s, KN_GATE_N);
    vec h_grad = load(s, s.block->state_carry), kept = h_grad * attend(s, z);
    vec change = load(s, s.block->old_state) - n, z_grad = kept * change * (1 - z);
    vec n_grad = (h_grad - kept) * (1 - n * n);
    store(s, s.block->state_carry, kept);
    store_both_grads(s, KN_GATE_Z, z_grad, z_grad);
    store_both_grads(s, KN_GATE_N, n_grad, n_grad * load_gate(s, KN_GATE_R));
    if (s.block->attention)
        store_grad(s, s.cell->extra_grads, -h_grad * change * z);
    return n_grad;
}

KN_INLINE void gru_backward(spot s) {
    vec r = load_gate(s, KN_GATE_R);
    vec r_grad = update_backward(s) * load(s, s.block->extra) * r * (1 - r);
    store_both_grads(s, KN_GATE_R, r_grad, r_grad);
}

KN_INLINE void reset_backward(spot s) {
    vec r = load_gate(s, KN_GATE_R), grad = load_sum(s, 0);
    store_grad(s, gate_offset(s, KN_GATE_R), grad * load(s, s.block->extra) * (1 - r));
    store(s, s.block->state_carry, vec_fma(grad, r, load(s, s.block->state_carry)));
}

// The copies of the block and the cell tell the compiler that stores do not change them.
#define DEFINE_KERNEL(body)                                                      \
    static void body##_block(const kn_cell_block *given) {                       \
        const kn_cell_block block = *given;                                      \
        const kn_cell_form cell = *block.cell;                                   \
        for (int64_t row = 0; row < block.rows; row++)                           \
            for (int64_t at = 0; at < block.columns; at += VEC_LANES) {          \
                int count = (int)kn_min(block.columns - at, VEC_LANES);          \
                bool partial = VEC_PARTS_ARE_FREE || count < VEC_LANES;          \
                body((spot){&block, &cell, row, at, partial, vec_first(count)}); \
            }                                                                    \
    }

DEFINE_KERNEL(simple_forward)
DEFINE_KERNEL(simple_backward)
DEFINE_KERNEL(lstm_memory)
DEFINE_KERNEL(lstm_output)
DEFINE_KERNEL(lstm_backward)
DEFINE_KERNEL(gru_gates)
DEFINE_KERNEL(gru_output)
DEFINE_KERNEL(gru_backward)
DEFINE_KERNEL(reset_forward)
DEFINE_KERNEL(update_forward)
DEFINE_KERNEL(update_backward)
DEFINE_KERNEL(reset_backward)

// Two passes, since one would be a longer chain of dependent operations than the CPU can overlap.
static void lstm_forward_block(const kn_cell_block *block) {
    lstm_memory_block(block);
    lstm_output_block(block);
}

static void gru_forward_block(const kn_cell_block *block) {
    gru_gates_block(block);
    gru_output_block(block);
}

#define BY_KIND(direction, first, second)                                                      \
    {                                                                                          \
        [KILNN_RNN_TANH] = {simple_##direction##_block},                                       \
        [KILNN_RNN_RELU] = {simple_##direction##_block},                                       \
        [KILNN_RNN_SIGMOID] = {simple_##direction##_block},                                    \
        [KILNN_LSTM] = {lstm_##direction##_block}, [KILNN_GRU] = {gru_##direction##_block},    \
        [KILNN_GRU_RESET_FIRST] = {first##_##direction##_block, second##_##direction##_block}, \
    }

KN_KERNELS(kn_cell_kernels) = {BY_KIND(forward, reset, update), BY_KIND(backward, update, reset)};

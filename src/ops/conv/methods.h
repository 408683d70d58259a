// Convolution's methods. Each estimate is of the whole job, in cycles, and infinite
// if the method does not apply.
#ifndef KN_OPS_CONV_METHODS_H
#define KN_OPS_CONV_METHODS_H

#include "kernels/depthwise_words.h"
#include "ops/conv/cells.h"

double kn_direct_cycles(const kn_geometry *geometry);
// The same on weights that are packed in words.
double kn_word_cycles(const kn_geometry *geometry, const kn_packing *packing, kilnn_type src_type,
                      kilnn_type weights_type);
// How many of the last axes are better staged with their padding, since their cells would be tiny.
int kn_direct_padded_axes(const kn_sliding_plan *plan);
void kn_direct_plan(kn_sliding_plan *plan);
// For another method to hand it boxes of up to these sizes: reserve, build the cells, multiply.
void kn_direct_reserve(kn_sliding_plan *plan, const int64_t *sizes);
void kn_direct_multiply(const kn_sliding_work *work, const kn_panel *panel);

// The plan takes its form from its packing.
double kn_winograd_cycles(const kn_geometry *geometry, int form);
void kn_winograd_plan(kn_sliding_plan *plan);

// These three slide along lines, which gives each sum an order of its own. They run on the kernels
// for words that they are given, or in f32, and are planned for the plan's kernel_type.
double kn_depthwise_cycles(const kn_geometry *geometry, const kn_word_depthwise *words);
void kn_depthwise_plan(kn_sliding_plan *plan);
double kn_grouped_cycles(const kn_geometry *geometry, const kn_word_depthwise *words);
void kn_grouped_plan(kn_sliding_plan *plan);
double kn_rowwise_cycles(const kn_geometry *geometry, kilnn_type src_type,
                         const kn_word_depthwise *words);
void kn_rowwise_plan(kn_sliding_plan *plan);

double kn_depthwise_cell_cycles(const kn_geometry *geometry);
void kn_depthwise_cell_plan(kn_sliding_plan *plan);

bool kn_is_one_point(const kn_geometry *geometry);
// Finite only where it is the fastest.
double kn_dots_cycles(const kn_geometry *geometry);
void kn_dots_plan(kn_sliding_plan *plan);

// On words of this depth, if the method suits the plan's types and tail.
double kn_pointwise_cycles(const kn_geometry *geometry, int depth);
bool kn_pointwise_suits(const kn_sliding_plan *plan);
void kn_pointwise_plan(kn_sliding_plan *plan);

// Of moving an element between a tensor and planes with rows of this width.
double kn_plane_cycles(bool has_rows, int64_t width, int64_t channels);
double kn_planar_cycles(const kn_geometry *geometry);
void kn_planar_plan(kn_sliding_plan *plan);

double kn_scatter_cycles(const kn_geometry *geometry);
void kn_scatter_plan(kn_sliding_plan *plan);

#endif

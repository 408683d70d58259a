// Networks whose src is bytes. States stay in f32, but hold only values that src's coding has.
// That coding's zero point may have a fraction, which the shared conversions do not take.
#ifndef KN_OPS_RNN_QUANTIZED_H
#define KN_OPS_RNN_QUANTIZED_H

#include "ops/rnn/product.h"
#include "ops/shared/packed.h"

// Copies and converts, in any network. Integers stand for values in src's coding, less or plus 128
// if they are the other kind of byte.
void kn_rnn_convert(const kn_coding *coding, kn_rnn_rows dst, kn_rnn_rows src, int64_t rows,
                    int64_t columns);

// Rounds f32 rows in place to the numbers of a coding. Either side may be those numbers themselves,
// and not the values that they stand for.
typedef struct kn_rnn_rounding {
    bool from_numbers, to_numbers;
} kn_rnn_rounding;

void kn_rnn_round(const kn_coding *coding, kn_rnn_rounding rounding, float *data, int64_t step,
                  int64_t rows, int64_t columns);

// Fills in the scales of a matrix of s8, which is operand `slot`, and takes what src's zero point
// adds to the sums out of its bias.
void kn_rnn_list_scales(const kn_run *run, const kn_rnn_matrix *matrix, int slot);

#endif

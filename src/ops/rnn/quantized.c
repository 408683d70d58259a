#include "ops/rnn/quantized.h"

#include "kernels/convert.h"
#include "kernels/gemm.h"
#include "ops/shared/channel_values.h"

// What is added to src's numbers when they are held in `type`.
static float shift_for(kilnn_type src, kilnn_type type) {
    return type == src || !kn_is_in(type, KN_BYTES) ? 0.0F : type == KILNN_U8 ? 128.0F : -128.0F;
}

static kn_requantization to_numbers(const kn_coding *coding, kn_rnn_rows dst, kn_rnn_rows src,
                                    int64_t rows, int64_t columns) {
    return (kn_requantization){.rows = rows,
                               .columns = columns,
                               .dst = (void *)dst.data,
                               .src = src.data,
                               .dst_step = dst.step,
                               .src_step = src.step,
                               .dst_type = dst.type,
                               .gain = coding->inverse,
                               .shift = coding->zero_point,
                               .lowest = coding->type == KILNN_S8 ? INT8_MIN : 0,
                               .offset = shift_for(coding->type, dst.type),
                               .scale = 1};
}

void kn_rnn_convert(const kn_coding *coding, kn_rnn_rows dst, kn_rnn_rows src, int64_t rows,
                    int64_t columns) {
    if (src.type == KILNN_F32 && !kn_is_in(dst.type, KN_FLOATS)) {
        const kn_requantization job = to_numbers(coding, dst, src, rows, columns);
        kn_cell_rows()->requantize(&job);
    } else if (src.type == dst.type) {
        kn_move()->copy_rows((void *)dst.data, src.data,
                             &(kn_row_copy){rows, columns, dst.step, 1, src.step, 1},
                             (int)kn_type_bytes(dst.type));
    } else {
        kn_convert()->convert(
            &(kn_conversion){rows,
                             columns,
                             (void *)dst.data,
                             {NULL, dst.step},
                             src.data,
                             {NULL, src.step},
                             kn_scaled_coding(dst.type, 1, shift_for(src.type, dst.type)),
                             kn_plain_coding(src.type)});
    }
}

void kn_rnn_round(const kn_coding *coding, kn_rnn_rounding rounding, float *data, int64_t step,
                  int64_t rows, int64_t columns) {
    const kn_rnn_rows both = {data, KILNN_F32, step};
    kn_requantization job = to_numbers(coding, both, both, rows, columns);
    if (rounding.from_numbers) {
        job.gain = 1;
        job.shift = 0;
    }
    if (!rounding.to_numbers) {
        job.offset = -coding->zero_point;
        job.scale = coding->scale;
    }
    kn_cell_rows()->requantize(&job);
}

static void scale_panel(float *restrict scales, float *restrict bias,
                        const int32_t *restrict column_sums, int64_t count, float scale,
                        float zero_point) {
    for (int64_t i = 0; i < count; i++) {
        scales[i] *= scale;
        bias[i] -= zero_point * (float)column_sums[i] * scales[i];
    }
}

void kn_rnn_list_scales(const kn_run *run, const kn_rnn_matrix *m, int slot) {
    const kn_operand *operand = &run->plan->operands[slot];
    const kilnn_tensor *scale = operand->tensor.scale;
    const int64_t gates = m->shape.matrices, width = kn_gemm()->panel_columns;
    const kn_coding coding = m->coding;
    const float zero_point = coding.zero_point + shift_for(coding.type, m->words->a_type), one = 1;
    float *scales = m->scales.data, *bias = m->bias.data;
    kn_list_by_channel(kn_plain(scales, KILNN_F32),
                       scale ? kn_plain(run->data[operand->scale_slot], scale->type)
                             : kn_plain(&one, KILNN_F32),
                       &operand->tensor, scale, &(kn_channels){{0, -1}, {gates * m->columns, 1}});
    // Weights without terms have no memory, and their sums are 0 at any scale.
    for (int64_t gate = 0; gate < gates && m->terms > 0; gate++) {
        for (int64_t column = 0; column < m->columns; column += width) {
            const int64_t count = kn_min(width, m->columns - column),
                          at = gate * m->columns + column;
            const char *sums =
                (const char *)m->weights.data + kn_panel_offset(&m->shape, gate, column) +
                kn_round_up(count, kn_gemm()->lanes) * m->shape.run_words * m->shape.word_bytes;
            scale_panel(scales + at, bias + at, (const int32_t *)sums, count, coding.scale,
                        zero_point);
        }
    }
}

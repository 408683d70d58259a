// From f32 to bf16 with the CPU's own instruction, and with the same results as without it.
#include "kernels/convert.h"
#include "kernels/prefetch.h"
#include "simd/narrow.h"

#ifdef VEC_HAS_BF16
static void encode(const kn_conversion *given) {
    const kn_conversion c = *given;
    const uintptr_t ahead = ahead_of_tile(c.rows, c.count, c.dst_rows, KILNN_BF16);
    for (int64_t r = 0; r < c.rows; r++) {
        uint16_t *to = (uint16_t *)c.dst + kn_row(c.dst_rows, r);
        const float *from = (const float *)c.src + kn_row(c.src_rows, r);
        for (int64_t i = 0; i < c.count; i += VEC_LANES) {
            while (i + 2 * VEC_LANES <= c.count &&
                   vec_try_store_bf16(to + i, vec_load(from + i), vec_load(from + i + VEC_LANES))) {
                if (ahead)
                    fetch_ahead(to + i, ahead);
                i += 2 * VEC_LANES;
            }
            const int count = (int)kn_min(c.count - i, VEC_LANES);
            if (count)
                vec_store_as(KILNN_BF16, to + i, vec_load_words(from + i, count), count);
        }
    }
}

KN_KERNELS(kn_convert_bf16) = {encode};
#endif

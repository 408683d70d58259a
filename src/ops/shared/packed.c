#include "ops/shared/packed.h"

#include "kernels/gemm.h"
#include "kernels/winograd.h"

enum {
    TRANSPOSED_BIT = 4,
    TILE_BIT = 5,
    WIDTH_BIT = 9,
    GROUPS_BIT = 20
};

kn_packing kn_packing_of(const kilnn_tensor *packed) {
    uint64_t code = packed->packing;
    return (kn_packing){.form = (kn_packed_form)(code & 15),
                        .transposed = code >> TRANSPOSED_BIT & 1,
                        .winograd_tile = (int)(code >> TILE_BIT & 15),
                        .width = (int)(code >> WIDTH_BIT & 2047),
                        .groups = (int64_t)(code >> GROUPS_BIT)};
}

kilnn_tensor kn_packed_like(const kilnn_tensor *weights, kn_packing packing) {
    kilnn_tensor packed = kilnn_dense(NULL, weights->type, kn_shape_of(weights));
    packed.packing = (uint64_t)packing.form | (uint64_t)packing.transposed << TRANSPOSED_BIT |
                     (uint64_t)packing.winograd_tile << TILE_BIT |
                     (uint64_t)packing.width << WIDTH_BIT | (uint64_t)packing.groups << GROUPS_BIT;
    return packed;
}

static bool is_possible(const kilnn_tensor *tensor) {
    kn_packing p = kn_packing_of(tensor);
    bool has_panels = p.width == kn_gemm()->panel_columns;
    if (tensor->type != KILNN_F32)
        return false;
    if (p.form == KN_PACKED_MATRIX)
        return tensor->rank >= 1 && (has_panels || p.width == 1);
    if (p.form == KN_PACKED_LINEAR)
        return tensor->rank >= 2 && (has_panels || p.width == 1) && p.groups >= 1 &&
               tensor->shape[0] % p.groups == 0 && !p.transposed;
    if (!has_panels || tensor->rank < 3 || tensor->rank > 5 || p.groups < 1 ||
        tensor->shape[0] % p.groups != 0 || p.winograd_tile % 2 != 0 ||
        p.winograd_tile > KN_WINOGRAD_MAX_TILE)
        return false;
    if (p.form == KN_PACKED_CHANNELWISE)
        return tensor->shape[0] == p.groups && tensor->shape[1] == 1;
    return p.form == KN_PACKED_PANELS || (p.form == KN_PACKED_SCATTER && p.transposed);
}

kilnn_status kn_check_packing(const char *operation, const char *name, const kilnn_tensor *tensor) {
    KN_TRY(kn_start(operation));
    if (tensor->packing && !is_possible(tensor))
        return KN_INVALID(operation,
                          "%s has packing %#llx, which this process would not give %s "
                          "weights of shape %s; a plain tensor has packing 0",
                          name, (unsigned long long)tensor->packing, kilnn_type_name(tensor->type),
                          kn_shape_text(tensor).text);
    return KILNN_OK;
}

// Plain weights as axes in the packed order, innermost first: (size, stride) each.
typedef struct packed_order {
    int64_t columns, column_stride, width;
    int inner_count, count; // the panel axis stands after the inner ones
    int64_t size[KILNN_MAX_RANK], stride[KILNN_MAX_RANK];
} packed_order;

static void add_axis(packed_order *order, int64_t size, int64_t stride) {
    order->size[order->count] = size;
    order->stride[order->count++] = stride;
}

static packed_order matrix_order(const kilnn_tensor *plain, kn_packing packing) {
    int k_axis = (int)kn_max(plain->rank - 2, 0);
    packed_order order = {.columns = 1, .width = packing.width, .inner_count = 1};
    if (plain->rank > 1) {
        order.columns = plain->shape[plain->rank - 1];
        order.column_stride = kn_stride(plain, plain->rank - 1);
    }
    for (int axis = k_axis; axis >= 0; axis--)
        add_axis(&order, plain->shape[axis], kn_stride(plain, axis));
    return order;
}

static packed_order conv_order(const kilnn_tensor *plain, kn_packing packing) {
    const int64_t per_group = plain->shape[0] / packing.groups;
    const int64_t sizes[] = {per_group, plain->shape[1]};
    const int in = packing.transposed ? 0 : 1, out = 1 - in;
    packed_order order = {.columns = sizes[out], .column_stride = kn_stride(plain, out)};
    if (packing.form == KN_PACKED_CHANNELWISE) {
        order.columns = packing.groups;
        order.column_stride = kn_stride(plain, 0);
    }
    const bool has_panels = packing.form == KN_PACKED_PANELS || packing.form == KN_PACKED_LINEAR;
    order.width = has_panels ? packing.width : order.columns;
    if (has_panels)
        add_axis(&order, sizes[in], kn_stride(plain, in));
    for (int axis = plain->rank - 1; axis >= 2; axis--)
        add_axis(&order, plain->shape[axis], kn_stride(plain, axis));
    if (packing.form == KN_PACKED_SCATTER)
        add_axis(&order, sizes[in], kn_stride(plain, in));
    order.inner_count = order.count;
    if (packing.form != KN_PACKED_CHANNELWISE)
        add_axis(&order, packing.groups, per_group * kn_stride(plain, 0));
    return order;
}

static void add_loop(kn_nest *nest, bool unpacks, int64_t size, int64_t packed, int64_t plain) {
    kn_nest_add(nest, (kn_loop){size, {unpacks ? plain : packed, unpacks ? packed : plain}});
}

static void prepare_panels(kn_copy *copy, const packed_order *order, bool unpacks,
                           int64_t first_column, int64_t panels, int64_t width) {
    kn_nest nest;
    kn_nest_clear(&nest);
    add_loop(&nest, unpacks, width, 1, order->column_stride);
    int64_t rows = 1;
    for (int i = 0; i < order->inner_count; rows *= order->size[i++])
        add_loop(&nest, unpacks, order->size[i], rows * width, order->stride[i]);
    add_loop(&nest, unpacks, panels, rows * width, width * order->column_stride);
    nest.offset[unpacks] = first_column * rows;
    nest.offset[!unpacks] = first_column * order->column_stride;
    for (int i = order->inner_count; i < order->count; rows *= order->size[i++])
        add_loop(&nest, unpacks, order->size[i], rows * order->columns, order->stride[i]);
    kn_copy_prepare(copy, &nest, sizeof(float));
}

void kn_repack_prepare(kn_repack *repack, const kilnn_tensor *plain, kn_packing packing,
                       bool unpacks) {
    packed_order order = packing.form == KN_PACKED_MATRIX ? matrix_order(plain, packing)
                                                          : conv_order(plain, packing);
    int64_t panels = order.columns / order.width, rest = order.columns % order.width;
    repack->count = 0;
    if (panels)
        prepare_panels(&repack->copies[repack->count++], &order, unpacks, 0, panels, order.width);
    if (rest)
        prepare_panels(&repack->copies[repack->count++], &order, unpacks, order.columns - rest, 1,
                       rest);
}

void kn_repack_run(const kn_repack *repack, const kn_run *run, void *dst, const void *src) {
    for (int i = 0; i < repack->count; i++)
        kn_copy_in_parallel(&repack->copies[i], run, dst, src);
}

// A user's C++ program: it fits a convolution, a max pooling and an inner product to fixed targets
// by gradient descent, and prints the loss before and after.
#include <oneapi/dnnl/dnnl.hpp>

#include <cmath>
#include <cstdio>

using namespace dnnl;
using tag = memory::format_tag;

namespace {

struct device {
    engine cpu{engine::kind::cpu, 0};
    stream queue{cpu};

    memory filled(const memory::dims &dims, tag layout, float amplitude) const {
        memory made({dims, memory::data_type::f32, layout}, cpu);
        for (size_t i = 0; i < count(made); i++)
            values(made)[i] = amplitude * std::sin(static_cast<float>(i * i % 251));
        return made;
    }

    // The memory itself if it already has that layout.
    memory as(const memory::desc &wanted, memory from) {
        if (from.get_desc() == wanted)
            return from;
        memory to(wanted, cpu);
        reorder(from, to).execute(queue, from, to);
        return to;
    }

    void descend(const memory &weights, const memory &gradient) {
        const memory::desc md = weights.get_desc();
        sum(sum::primitive_desc(cpu, md, {1, -0.002f}, {md, md}))
            .execute(queue, {{DNNL_ARG_MULTIPLE_SRC, weights},
                             {DNNL_ARG_MULTIPLE_SRC + 1, as(md, gradient)},
                             {DNNL_ARG_DST, weights}});
    }

    static float *values(const memory &m) {
        return static_cast<float *>(m.get_data_handle());
    }

    static size_t count(const memory &m) {
        return m.get_desc().get_size() / sizeof(float);
    }
};

memory::desc any(const memory::dims &dims) {
    return {dims, memory::data_type::f32, tag::any};
}

float train(device &d, const memory &images, const memory &filters, const memory &matrix,
            const memory &targets) {
    const memory::dims one = {1, 1}, two = {2, 2}, zero = {0, 0};
    const memory::desc src = any(images.get_desc().get_dims()),
                       kernel = any(filters.get_desc().get_dims());
    const memory::desc dense = any(matrix.get_desc().get_dims());
    const convolution_forward::primitive_desc conv(d.cpu, prop_kind::forward_training,
                                                   algorithm::convolution_direct, src, kernel,
                                                   any({4, 16, 8, 8}), one, one, one);
    const pooling_forward::primitive_desc pool(d.cpu, prop_kind::forward_training,
                                               algorithm::pooling_max, conv.dst_desc(),
                                               any({4, 16, 4, 4}), two, two, zero, zero, zero);
    const inner_product_forward::primitive_desc linear(d.cpu, prop_kind::forward_training,
                                                       pool.dst_desc(), dense, targets.get_desc());
    const memory features(conv.dst_desc(), d.cpu), pooled(pool.dst_desc(), d.cpu);
    const memory workspace(pool.workspace_desc(), d.cpu), errors(targets.get_desc(), d.cpu);
    convolution_forward(conv).execute(d.queue,
                                      {{DNNL_ARG_SRC, d.as(conv.src_desc(), images)},
                                       {DNNL_ARG_WEIGHTS, d.as(conv.weights_desc(), filters)},
                                       {DNNL_ARG_DST, features}});
    pooling_forward(pool).execute(
        d.queue,
        {{DNNL_ARG_SRC, features}, {DNNL_ARG_DST, pooled}, {DNNL_ARG_WORKSPACE, workspace}});
    inner_product_forward(linear).execute(d.queue,
                                          {{DNNL_ARG_SRC, pooled},
                                           {DNNL_ARG_WEIGHTS, d.as(linear.weights_desc(), matrix)},
                                           {DNNL_ARG_DST, errors}});
    d.queue.wait();
    float loss = 0;
    for (size_t i = 0; i < device::count(errors); i++) {
        device::values(errors)[i] -= device::values(targets)[i];
        loss += device::values(errors)[i] * device::values(errors)[i];
    }

    const inner_product_backward_data::primitive_desc linear_data(d.cpu, pool.dst_desc(), dense,
                                                                  errors.get_desc(), linear);
    const inner_product_backward_weights::primitive_desc linear_weights(
        d.cpu, pool.dst_desc(), dense, errors.get_desc(), linear);
    const pooling_backward::primitive_desc unpool(d.cpu, algorithm::pooling_max, conv.dst_desc(),
                                                  pool.dst_desc(), two, two, zero, zero, zero,
                                                  pool);
    const convolution_backward_weights::primitive_desc conv_weights(
        d.cpu, algorithm::convolution_direct, src, kernel, any({4, 16, 8, 8}), one, one, one, conv);
    const memory pooled_grad(pool.dst_desc(), d.cpu), features_grad(conv.dst_desc(), d.cpu);
    const memory matrix_grad(linear_weights.diff_weights_desc(), d.cpu),
        filters_grad(conv_weights.diff_weights_desc(), d.cpu);
    inner_product_backward_data(linear_data)
        .execute(d.queue, {{DNNL_ARG_DIFF_DST, errors},
                           {DNNL_ARG_WEIGHTS, d.as(linear_data.weights_desc(), matrix)},
                           {DNNL_ARG_DIFF_SRC, pooled_grad}});
    inner_product_backward_weights(linear_weights)
        .execute(d.queue, {{DNNL_ARG_SRC, pooled},
                           {DNNL_ARG_DIFF_DST, errors},
                           {DNNL_ARG_DIFF_WEIGHTS, matrix_grad}});
    pooling_backward(unpool).execute(d.queue, {{DNNL_ARG_DIFF_DST, pooled_grad},
                                               {DNNL_ARG_WORKSPACE, workspace},
                                               {DNNL_ARG_DIFF_SRC, features_grad}});
    convolution_backward_weights(conv_weights)
        .execute(d.queue, {{DNNL_ARG_SRC, d.as(conv_weights.src_desc(), images)},
                           {DNNL_ARG_DIFF_DST, d.as(conv_weights.diff_dst_desc(), features_grad)},
                           {DNNL_ARG_DIFF_WEIGHTS, filters_grad}});
    d.descend(matrix, matrix_grad);
    d.descend(filters, filters_grad);
    d.queue.wait();
    return loss;
}

} // namespace

int main() try {
    device d;
    const memory images = d.filled({4, 8, 8, 8}, tag::nChw8c, 1),
                 targets = d.filled({4, 5}, tag::nc, 1);
    const memory filters = d.filled({16, 8, 3, 3}, tag::oihw, 0.1f),
                 matrix = d.filled({5, 16, 4, 4}, tag::oihw, 0.05f);
    const float first = train(d, images, filters, matrix, targets);
    float last = first;
    for (int step = 0; step < 20; step++)
        last = train(d, images, filters, matrix, targets);
    std::printf("%s %f %f\n", version()->hash, first, last);
    return last < first / 2 ? 0 : 1;
} catch (const std::exception &failure) {
    std::fprintf(stderr, "%s\n", failure.what());
    return 1;
}

// What frameworks do with oneDNN beyond its examples. It must pass on either library: each result
// is compared with that of the same work on plain tensors.
#include <oneapi/dnnl/dnnl.hpp>

#include <cmath>
#include <cstdio>
#include <cstring>

using namespace dnnl;
using dims = memory::dims;
using tag = memory::format_tag;
constexpr auto f32 = memory::data_type::f32;

// NOLINTBEGIN(cert-err58-cpp): empty handles throw nothing
static engine cpu;
static stream queue;
// NOLINTEND(cert-err58-cpp)
static int failures;

static memory::desc plain(const dims &shape) {
    return {shape, f32, dims{}};
}
static memory::desc any(const dims &shape) {
    return {shape, f32, tag::any};
}
static float *values(const memory &m) {
    return static_cast<float *>(m.get_data_handle());
}
static size_t count(const memory &m) {
    return m.get_desc().get_size() / sizeof(float);
}

static memory filled(const dims &shape) {
    memory m(plain(shape), cpu);
    for (size_t i = 0; i < count(m); i++)
        values(m)[i] = static_cast<float>(i * i % 251 % 9) - 4;
    return m;
}

static memory as(memory from, const memory::desc &md, const primitive_attr &attr = {}) {
    if (from.get_desc() == md)
        return from;
    memory to(md, cpu);
    reorder(from, to, attr).execute(queue, from, to);
    return to;
}

static memory view(const memory &m, const memory::desc &md) {
    return {md, cpu, m.get_data_handle()};
}

static void expect_same(const char *what, const memory &actual, const memory &expected) {
    const memory::desc md = plain(expected.get_desc().get_dims());
    const memory a = as(actual, md), b = as(expected, md);
    for (size_t i = 0; i < count(a); i++)
        if (!(std::fabs(values(a)[i] - values(b)[i]) < 0.05f)) {
            std::printf("%s: element %zu is %g, not %g\n", what, i, values(a)[i], values(b)[i]);
            failures++;
            return;
        }
}

// The weights' descriptor is taken as it is, and those of the data are left to the library.
template <typename Layer>
static typename Layer::primitive_desc describe(algorithm method, const dims &src,
                                               const memory::desc &weights, int64_t stride) {
    const dims w = weights.get_dims();
    const int64_t channels = w.size() == 5 ? w[0] * w[1] : w[0];
    const int64_t side = method == algorithm::deconvolution_direct ? (src[2] - 1) * stride + 1
                                                                   : (src[2] - 1) / stride + 1;
    return {cpu,     prop_kind::forward_training,         method,           any(src),
            weights, any({src[0], channels, side, side}), {stride, stride}, {1, 1},
            {1, 1}};
}

template <typename Layer>
static memory run(const typename Layer::primitive_desc &pd, const memory &weights) {
    memory dst(pd.dst_desc(), cpu);
    Layer(pd).execute(queue, {{DNNL_ARG_SRC, as(filled(pd.src_desc().get_dims()), pd.src_desc())},
                              {DNNL_ARG_WEIGHTS, weights},
                              {DNNL_ARG_DST, dst}});
    return dst;
}

static auto convolution(const dims &src, const memory::desc &weights, int64_t stride = 1) {
    return describe<convolution_forward>(algorithm::convolution_direct, src, weights, stride);
}

static int64_t inputs_of(const dims &w) {
    return w.size() == 5 ? w[0] * w[2] : w[1];
}

static void weights_outlive_their_primitive(const dims &shape) {
    const memory weights = filled(shape);
    const auto first = describe<convolution_forward>(algorithm::convolution_auto,
                                                     {1, inputs_of(shape), 28, 28}, any(shape), 1);
    const std::vector<uint8_t> blob = first.weights_desc().get_blob();
    const memory packed = as(weights, memory::desc(blob));
    for (const int64_t stride : {1, 2}) {
        const dims src{3, inputs_of(shape), 5, 5};
        const memory expected =
            run<convolution_forward>(convolution(src, weights.get_desc(), stride), weights);
        const auto given = convolution(src, packed.get_desc(), stride),
                   chosen = convolution(src, any(shape), stride);
        expect_same("kept weights", run<convolution_forward>(given, packed), expected);
        expect_same("repacked weights",
                    run<convolution_forward>(chosen, as(packed, chosen.weights_desc())), expected);
        if (std::strstr(given.impl_info_str(), "winograd"))
            failures += std::printf("convolution_direct runs %s\n", given.impl_info_str());
    }
}

// A step of training in which the weights never leave the forward pass's form.
static std::pair<memory, memory> train(const dims &shape, const memory::desc &wanted) {
    const dims src{2, inputs_of(shape), 6, 6}, ones{1, 1};
    const auto forward = convolution(src, wanted);
    const memory::desc md = forward.weights_desc();
    const memory weights = as(filled(shape), md), gradient(md, cpu),
                 src_gradient(forward.src_desc(), cpu);
    const std::unordered_map<int, memory> args{
        {DNNL_ARG_SRC, as(filled(src), forward.src_desc())},
        {DNNL_ARG_DIFF_DST, as(filled(forward.dst_desc().get_dims()), forward.dst_desc())}};
    convolution_backward_data({cpu, algorithm::convolution_direct, forward.src_desc(), md,
                               forward.dst_desc(), ones, ones, ones, forward})
        .execute(queue, {{DNNL_ARG_DIFF_DST, args.at(DNNL_ARG_DIFF_DST)},
                         {DNNL_ARG_WEIGHTS, weights},
                         {DNNL_ARG_DIFF_SRC, src_gradient}});
    auto with_output = args;
    with_output[DNNL_ARG_DIFF_WEIGHTS] = gradient;
    convolution_backward_weights({cpu, algorithm::convolution_direct, forward.src_desc(), md,
                                  forward.dst_desc(), ones, ones, ones, forward})
        .execute(queue, with_output);
    sum({cpu, md, {1, -0.5f}, {md, md}})
        .execute(queue, {{DNNL_ARG_MULTIPLE_SRC, weights},
                         {DNNL_ARG_MULTIPLE_SRC + 1, gradient},
                         {DNNL_ARG_DST, weights}});
    return {src_gradient, weights};
}

static void gradients_take_the_forward_weights(const dims &shape) {
    const auto actual = train(shape, any(shape)), expected = train(shape, plain(shape));
    expect_same("the source's gradient", actual.first, expected.first);
    expect_same("updated weights", actual.second, expected.second);
}

// PyTorch keeps a deconvolution's weights with inputs first, packed or not.
static void packed_weights_are_transposed(const dims &shape) {
    const std::vector<int> swap =
        shape.size() == 5 ? std::vector<int>{0, 2, 1, 3, 4} : std::vector<int>{1, 0, 2, 3};
    const auto pd = describe<deconvolution_forward>(algorithm::deconvolution_direct,
                                                    {1, inputs_of(shape), 5, 5}, any(shape), 2);
    const memory::desc transposed = pd.weights_desc().permute_axes(swap);
    const memory weights = filled(transposed.get_dims()), packed = as(weights, transposed);
    const memory untransposed = view(weights, weights.get_desc().permute_axes(swap));
    expect_same("transposed weights", packed, weights);
    expect_same("converted from a transposed form",
                as(packed, {transposed.get_dims(), memory::data_type::s8, dims{}}), weights);
    expect_same(
        "their deconvolution",
        run<deconvolution_forward>(pd, view(packed, transposed.permute_axes(swap).reshape(shape))),
        run<deconvolution_forward>(pd, as(untransposed, pd.weights_desc())));
}

// oneDNN reads a memory as the primitive describes it, whatever the memory's own axes.
static void memories_have_other_axes() {
    const memory weights = filled({2, 4, 3, 3, 3});
    const auto pd = convolution({1, 6, 5, 5}, weights.get_desc());
    for (const dims &shape : {dims{8, 3, 3, 3}, dims{216}, dims{2, 2, 2, 3, 3, 3}})
        expect_same("regrouped weights", run<convolution_forward>(pd, view(weights, plain(shape))),
                    run<convolution_forward>(pd, weights));
}

// A concat by reorders into sub-memories, for which the whole tensor's memory is passed.
static void a_parent_is_passed_for_its_part() {
    const memory half = filled({2, 8, 3, 3});
    for (const tag layout : {tag::nchw, tag::nChw8c}) {
        const memory whole({{2, 16, 3, 3}, f32, layout}, cpu);
        for (const memory::dim first : {0, 8}) {
            const memory::desc part =
                whole.get_desc().submemory_desc({2, 8, 3, 3}, {0, first, 0, 0});
            reorder({cpu, half.get_desc(), cpu, part})
                .execute(queue, {{DNNL_ARG_FROM, half}, {DNNL_ARG_TO, whole}});
            expect_same("a part", view(whole, part), half);
        }
    }
}

static void a_reorder_gets_no_scratchpad() {
    primitive_attr attr;
    attr.set_scratchpad_mode(scratchpad_mode::user);
    const memory image = filled({1, 5, 3, 3});
    expect_same("blocks", as(image, {{1, 5, 3, 3}, f32, tag::nChw8c}, attr), image);
}

static void tensors_are_empty() {
    const memory none(plain({2, 0}), cpu, nullptr), some = filled({2, 3}), dst = filled({2, 3});
    matmul({cpu, none.get_desc(), plain({0, 3}), dst.get_desc()})
        .execute(queue,
                 {{DNNL_ARG_SRC, none}, {DNNL_ARG_WEIGHTS, filled({0, 3})}, {DNNL_ARG_DST, dst}});
    concat({cpu, 1, {none.get_desc(), some.get_desc()}})
        .execute(queue, {{DNNL_ARG_MULTIPLE_SRC, none},
                         {DNNL_ARG_MULTIPLE_SRC + 1, some},
                         {DNNL_ARG_DST, dst}});
    expect_same("a concat with nothing", dst, some);
    run<convolution_forward>(convolution({0, 3, 5, 5}, plain({4, 3, 3, 3})), filled({4, 3, 3, 3}));
}

// The descriptors and attributes are gone before the first run, and the sizes change between runs.
static void a_primitive_is_cached() {
    const memory::dim unknown = DNNL_RUNTIME_DIM_VAL;
    const memory weights = filled({7, 20});
    matmul cached({cpu, {{unknown, 7}, f32, tag::ab}, any({7, 20}), {{unknown, 20}, f32, tag::ab}});
    dnnl_primitive_desc_t clone = nullptr;
    error::wrap_c_api(dnnl_primitive_desc_clone(&clone, cached.get_primitive_desc()), "no clone");
    const matmul::primitive_desc pd(clone);
    cached = matmul(pd);
    for (const memory::dim rows : {1, 9}) {
        const memory src = filled({rows, 7}), moved(src.get_desc(), cpu, DNNL_MEMORY_NONE),
                     dst = filled({rows, 20});
        moved.set_data_handle(values(src));
        cached.execute(queue, {{DNNL_ARG_SRC, moved},
                               {DNNL_ARG_WEIGHTS, as(weights, pd.weights_desc())},
                               {DNNL_ARG_DST, dst}});
        expect_same(
            "run-time rows", dst,
            run<matmul>({cpu, src.get_desc(), weights.get_desc(), dst.get_desc()}, weights));
    }
}

template <typename Habit> static void attempt(const char *name, Habit habit) {
    try {
        habit();
    } catch (const error &e) {
        failures += std::printf("%s: %s\n", name, e.what());
    }
}

#define ATTEMPT(call) attempt(#call, [&] { call; })

int main() {
    cpu = engine(engine::kind::cpu, 0);
    queue = stream(cpu);
    for (const dims &shape :
         {dims{32, 32, 3, 3}, dims{5, 3, 3, 3}, dims{2, 16, 8, 3, 3}, dims{16, 1, 1, 3, 3}}) {
        ATTEMPT(weights_outlive_their_primitive(shape));
        ATTEMPT(gradients_take_the_forward_weights(shape));
        ATTEMPT(packed_weights_are_transposed(shape));
    }
    ATTEMPT(memories_have_other_axes());
    ATTEMPT(a_parent_is_passed_for_its_part());
    ATTEMPT(a_reorder_gets_no_scratchpad());
    ATTEMPT(tensors_are_empty());
    ATTEMPT(a_primitive_is_cached());
    std::printf("%s on %s\n", failures ? "wrong" : "right", version()->hash);
    return failures != 0;
}

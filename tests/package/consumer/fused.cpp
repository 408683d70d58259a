// A fused call from strict C++17 and C++20.
#include <kilnn/kilnn.h>

#include <array>
#include <cstdio>

int main() {
    const std::array<float, 4> x{1, 2, 3, 4};
    const std::array<float, 2> w{1, 10};
    const float shift = -30;
    std::array<float, 3> y{-1, -1, -1};
    const kilnn_tensor scalar = kilnn_dense(&shift, KILNN_F32, KILNN_EMPTY_LIST);
    kilnn_conv_args conv{};
    conv.src = kilnn_dense(x.data(), KILNN_F32, KILNN_LIST(1, 1, x.size()));
    conv.weights = kilnn_dense(w.data(), KILNN_F32, KILNN_LIST(1, 1, w.size()));
    conv.dst = kilnn_dense(y.data(), KILNN_F32, KILNN_LIST(1, 1, y.size()));
    conv.post = KILNN_POST(kilnn_post_add(&scalar), kilnn_post_relu());
    if (kilnn_conv(&conv) != KILNN_OK)
        std::puts(kilnn_last_error());
    std::printf("%g %g %g\n", y[0], y[1], y[2]);
    return y == std::array<float, 3>{0, 2, 13} ? 0 : 1;
}

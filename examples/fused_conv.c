// y = relu(conv(x, w) + skip), in one call.
#include <kilnn/kilnn.h>
#include <stdio.h>

int main(void) {
    float x[] = {1, 2, 3, 4, 5, 6, 7, 8, 9}, w[] = {1, 0, 0, 1}, s[] = {-10, 0, 10, 20}, y[4] = {0};
    kilnn_tensor skip = kilnn_dense(s, KILNN_F32, KILNN_LIST(1, 1, 2, 2));
    kilnn_conv_args conv = {
        .src = kilnn_dense(x, KILNN_F32, KILNN_LIST(1, 1, 3, 3)),
        .weights = kilnn_dense(w, KILNN_F32, KILNN_LIST(1, 1, 2, 2)),
        .dst = kilnn_dense(y, KILNN_F32, KILNN_LIST(1, 1, 2, 2)),
        .post = KILNN_POST(kilnn_post_add(&skip), kilnn_post_relu()),
    };
    if (kilnn_conv(&conv) != KILNN_OK) {
        fprintf(stderr, "%s\n", kilnn_last_error());
        return 1;
    }
    printf("%g %g %g %g\n", y[0], y[1], y[2], y[3]); // 0 8 22 34
    return 0;
}

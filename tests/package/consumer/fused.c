// A fused call from strict C11.
#include <kilnn/kilnn.h>
#include <stdio.h>

int main(void) {
    float x[] = {1, 2, 3, 4}, w[] = {1, 10}, shift = -30, y[3] = {-1, -1, -1};
    kilnn_tensor scalar = kilnn_dense(&shift, KILNN_F32, KILNN_EMPTY_LIST);
    kilnn_conv_args conv = {
        .src = kilnn_dense(x, KILNN_F32, KILNN_LIST(1, 1, 4)),
        .weights = kilnn_dense(w, KILNN_F32, KILNN_LIST(1, 1, 2)),
        .dst = kilnn_dense(y, KILNN_F32, KILNN_LIST(1, 1, 3)),
        .post = KILNN_POST(kilnn_post_add(&scalar), kilnn_post_relu()),
    };
    if (kilnn_conv(&conv) != KILNN_OK)
        puts(kilnn_last_error());
    printf("%g %g %g\n", y[0], y[1], y[2]);
    return y[0] == 0 && y[1] == 2 && y[2] == 13 ? 0 : 1;
}

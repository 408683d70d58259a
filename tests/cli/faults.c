// Spoils matmul as the variable FAULT says, to show that the command notices.
#include <kilnn/kilnn.h>

#include <stdlib.h>
#include <string.h>

kilnn_status __real_kilnn_matmul_plan(const kilnn_matmul_args *args, kilnn_plan **plan);

kilnn_status __wrap_kilnn_matmul_plan(const kilnn_matmul_args *args, kilnn_plan **plan) {
    const char *fault = getenv("FAULT");
    kilnn_matmul_args spoilt = *args;
    if (fault && strcmp(fault, "scaled") == 0)
        spoilt.post = KILNN_POST(kilnn_post_scale(1.001F));
    if (fault && strcmp(fault, "unwritten") == 0)
        spoilt.src.shape[0] = --spoilt.dst.shape[0];
    static const float specks[40][50] = {[17][23] = 100};
    const kilnn_tensor speck = kilnn_dense(specks, KILNN_F32, KILNN_LIST(40, 50));
    if (fault && strcmp(fault, "speck") == 0)
        spoilt.post = KILNN_POST(kilnn_post_add(&speck));
    return __real_kilnn_matmul_plan(&spoilt, plan);
}

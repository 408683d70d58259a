// Loads an ONNX image classifier, and prints its best class for a grey image.
#include <kilnn/kilnn.h>
#include <stdio.h>

int main(int argc, char **argv) {
    if (argc != 2) {
        fputs("usage: run_onnx MODEL.onnx\n", stderr);
        return 2;
    }
    static float image[3 * 224 * 224];
    for (size_t i = 0; i < sizeof image / sizeof *image; i++)
        image[i] = 0.5F;
    kilnn_feed feed = {.tensor = kilnn_dense(image, KILNN_F32, KILNN_LIST(1, 3, 224, 224))};
    int64_t best = 0;
    kilnn_reduce_args argmax = {.kind = KILNN_REDUCE_ARGMAX,
                                .dst = kilnn_dense(&best, KILNN_S64, KILNN_EMPTY_LIST)};

    kilnn_model *model = NULL;
    kilnn_session *session = NULL;
    bool ok = kilnn_onnx_load(argv[1], &model) == KILNN_OK &&
              kilnn_session_create(model, NULL, &session) == KILNN_OK &&
              kilnn_session_run(session, &feed, 1) == KILNN_OK;
    if (ok) {
        argmax.src = *kilnn_session_output(session, 0);
        ok = kilnn_reduce(&argmax) == KILNN_OK;
    }
    if (ok)
        printf("class %lld\n", (long long)best);
    else
        fprintf(stderr, "%s\n", kilnn_last_error());
    kilnn_session_destroy(session);
    kilnn_model_destroy(model);
    return !ok;
}

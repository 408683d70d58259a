// Loads a model, runs it, and reports.
#include "run/run.h"
#include "elements.h"

#include "bench.h"
#include "system.h"
#include "text.h"
#include "timing.h"

#include <errno.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

struct run {
    const struct run_options *options;
    kilnn_model *model;
    kilnn_session *session;
    const kilnn_signature *inputs, *outputs;
    int input_count, output_count;
    // A path or null for each input and then the model, and for each output and then the trace.
    const char **read, **written;
    char **made_paths; // those in the folder
    kilnn_feed *feeds;
    double loading, best, *layer_seconds;
};

static bool load(struct run *run) {
    const double start = now();
    const char *path = run->options->model;
    if (!succeeded(kilnn_onnx_load(path, &run->model)))
        return strstr(failure(), "onnx: cannot read") ? false : fail("%s: %s", path, failure());
    if (!succeeded(kilnn_session_create(run->model, NULL, &run->session)))
        return false;
    run->loading = now() - start;
    run->inputs = kilnn_model_inputs(run->model, &run->input_count);
    run->outputs = kilnn_model_outputs(run->model, &run->output_count);
    run->read = calloc((size_t)run->input_count + 1, sizeof *run->read);
    run->feeds = calloc((size_t)run->input_count + 1, sizeof *run->feeds);
    run->written = calloc((size_t)run->output_count + 1, sizeof *run->written);
    run->made_paths = calloc((size_t)run->output_count, sizeof *run->made_paths);
    return (run->read && run->feeds && run->written && run->made_paths) || fail("out of memory");
}

static bool name_files(struct run *run) {
    const struct run_options *options = run->options;
    if (!assign_files(&options->inputs, run->inputs, run->input_count, "input", run->read) ||
        !assign_files(&options->outputs, run->outputs, run->output_count, "output", run->written))
        return false;
    for (int i = 0; options->folder && i < run->output_count; i++) {
        if (run->written[i])
            continue;
        run->made_paths[i] = path_in_folder(options->folder, run->outputs[i].name, i);
        run->written[i] = run->made_paths[i];
        if (!run->written[i])
            return fail("out of memory");
    }
    run->read[run->input_count] = options->model;
    run->written[run->output_count] = options->trace;
    return true;
}

static bool check_files(const struct run *run) {
    const struct run_options *options = run->options;
    if (options->folder && !make_folder(options->folder) && errno != EEXIST)
        return fail("cannot make %s: %s", options->folder, strerror(errno));
    if (!check_distinct(run->written, run->output_count + 1, run->read, run->input_count + 1))
        return false;
    for (int i = 0; i < run->output_count; i++)
        if (!check_replaceable(run->written[i], '\x93', "an .npy file"))
            return false;
    return check_replaceable(options->trace, '{', "JSON");
}

static void print_tensor(const char *role, const char *name, const kilnn_tensor *tensor,
                         const char *path, const char *otherwise) {
    printf("%-7s", role);
    print_plain(stdout, name);
    printf("  %s %s%s", kilnn_type_name(tensor->type), shape_text(shape_of(tensor)).text,
           path ? "  " : otherwise);
    print_plain(stdout, path ? path : "");
    putchar('\n');
}

// The inputs stay the same, and so do the layers.
static bool run_once(struct run *run) {
    const double start = now();
    if (!succeeded(kilnn_session_run(run->session, run->feeds, run->input_count)))
        return false;
    const bool is_first = !run->layer_seconds;
    run->best = fmin(now() - start, is_first ? INFINITY : run->best);
    int count;
    const kilnn_layer *layers = kilnn_session_profile(run->session, &count);
    if (is_first && !(run->layer_seconds = calloc((size_t)count + 1, sizeof(double))))
        return fail("out of memory");
    for (int i = 0; i < count; i++)
        run->layer_seconds[i] =
            fmin(layers[i].seconds, is_first ? INFINITY : run->layer_seconds[i]);
    return true;
}

// A size that the model leaves free is seeded as 1, which its layers may not take.
static bool advise_sizes(const struct run *run) {
    for (int i = 0; i < run->input_count; i++)
        for (int axis = 1; !run->read[i] && axis < run->inputs[i].rank; axis++)
            if (run->inputs[i].shape[axis] == KILNN_ANY_SIZE &&
                run->feeds[i].tensor.shape[axis] == 1)
                return fail("%s; axis %d of \"%s\" was seeded as 1, which --size can change",
                            failure(), axis, run->inputs[i].name);
    return false;
}

static bool compute(struct run *run) {
    for (int i = 0; i < run->input_count; i++)
        print_tensor("input", run->inputs[i].name, &run->feeds[i].tensor, run->read[i], "  seeded");
    const double start = now();
    const kilnn_status status = kilnn_session_prepare(run->session, run->feeds, run->input_count);
    if (!succeeded(status))
        return status == KILNN_INVALID_ARGUMENT && !run->options->sizes.count && advise_sizes(run);
    run->loading += now() - start;
    for (int64_t i = 0; i < run->options->repeat; i++)
        if (!run_once(run))
            return false;
    return true;
}

static bool report(const struct run *run) {
    struct draft draft;
    for (int i = 0; i < run->output_count; i++) {
        const kilnn_tensor *output = kilnn_session_output(run->session, i);
        if (run->written[i] && !(begin_draft(run->written[i], &draft) &&
                                 end_draft(&draft, write_npy(draft.file, output))))
            return false;
        print_tensor("output", run->outputs[i].name, output, run->written[i], "");
    }
    printf("loaded in %.1f ms, ran in %.3f ms, with %.1f MiB of activations\n", run->loading * 1e3,
           run->best * 1e3, (double)kilnn_session_arena_bytes(run->session) / (1 << 20));
    int count;
    const kilnn_layer *layers = kilnn_session_profile(run->session, &count);
    double peak = 0;
    if (run->options->profile && !succeeded(kilnn_measure_peak(&peak)))
        return false;
    if (run->options->profile)
        print_profile(layers, run->layer_seconds, count, peak);
    if (!run->options->trace)
        return true;
    if (!begin_draft(run->options->trace, &draft))
        return false;
    write_trace(draft.file, layers, count);
    return end_draft(&draft, true);
}

static void end_run(struct run *run) {
    for (int i = 0; run->feeds && i < run->input_count; i++)
        free(run->feeds[i].tensor.data);
    for (int i = 0; run->made_paths && i < run->output_count; i++)
        free(run->made_paths[i]);
    free(run->made_paths);
    free(run->feeds);
    free(run->read);
    free(run->written);
    free(run->layer_seconds);
    kilnn_session_destroy(run->session);
    kilnn_model_destroy(run->model);
}

int run_model(const struct run_options *options) {
    struct run run = {.options = options};
    const bool is_done = load(&run) && name_files(&run) && check_files(&run) &&
                         make_feeds(options, run.inputs, run.input_count, run.read, run.feeds) &&
                         compute(&run) && report(&run);
    end_run(&run);
    return is_done ? EXIT_SUCCESS : EXIT_BAD_INPUT;
}

// The kilnn command. docs/command.md is its manual.
#include "bench.h"
#include "run/run.h"
#include "system.h"
#include "text.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static const char usage[] =
    "usage: kilnn info [--threads N]\n"
    "       kilnn bench [options] SUITE_FILE... | 'PROBLEM' [key=value ...]\n"
    "       kilnn bench [options] --random N [--seed S] [key=value ...]\n"
    "       kilnn run [options] MODEL.onnx [[NAME=]INPUT.npy ...]\n"
    "       kilnn --version\n"
    "\n"
    "info shows the CPU, the chosen kernels, the threads and the measured peak.\n"
    "bench checks and times problems such as 'conv ic=64 oc=64 in=56x56 k=3 p=1 act=relu'.\n"
    "Words such as type=bf16, layout=nchw, weights=plain or alg=direct apply to every problem.\n"
    "\n"
    "  --threads N            threads, for both libraries\n"
    "  --time SECONDS         time per problem (default 0.3)\n"
    "  --only TEXT|LINES      the problems that contain TEXT, or on lines such as 2,5-7\n"
    "  --random N             draw N plausible problems; with a peer, the worst comes first\n"
    "  --seed S               for those (default 0)\n"
    "  --csv                  CSV on standard output, summaries on standard error\n"
    "  --peer PATH            also time oneDNN: its libdnnl, or the prefix that holds it\n"
    "  --peer self            or kilnn itself\n"
    "  --peer-with KEY=VALUE  another type, layout, weights or alg for the peer alone\n"
    "\n"
    "run runs an ONNX model. Inputs that are given no file get seeded values.\n"
    "\n"
    "  -o, --output [NAME=]FILE  write an output as an .npy file; repeatable\n"
    "  --output-dir FOLDER       write every other output there, under its name\n"
    "  --size NAME=SIZE          a seeded input's symbolic size (default 1), or its shape as 2x3\n"
    "  --seed N                  for the seeded inputs (default 0)\n"
    "  --threads N               threads\n"
    "  --repeat N                runs, of which the best time counts (default 1; 5 in a profile)\n"
    "  --profile                 print each fused layer's time, GFLOP/s and share of peak\n"
    "  --trace FILE              write the last run's layers as JSON, for Perfetto\n";

static bool start_library(int threads, kilnn_info *info) {
    if (!succeeded(kilnn_set_threads(threads)) || !succeeded(kilnn_get_info(info)))
        return false;
    return threads <= 1 || strcmp(info->threading, "none") != 0 ||
           fail("--threads %d: this build of kilnn has no OpenMP", threads);
}

static bool show_info(const struct options *options, const kilnn_info *info) {
    if (options->source_count || options->variations[0] || options->csv || options->peer ||
        options->only)
        return fail("info takes only --threads");
    double peak = 0;
    if (!succeeded(kilnn_measure_peak(&peak)))
        return false;
    printf("version  %s\n", info->version);
    printf("cpu      %s\n", info->cpu);
    printf("caches   L1 %" PRId64 " KiB, L2 %" PRId64 " KiB\n", info->l1_bytes / 1024,
           info->l2_bytes / 1024);
    printf("kernels  %s\n", info->isa);
    printf("threads  %d (%s)\n", info->threads, info->threading);
    printf("peak     %.1f GFLOP/s\n", peak);
    return true;
}

static int run_onnx(int argc, char **argv) {
    struct run_options options;
    kilnn_info info;
    const bool is_parsed = parse_run_options(argc, argv, &options);
    int status = EXIT_BAD_INPUT;
    if (is_parsed && options.help) {
        printf("%s", usage);
        status = EXIT_SUCCESS;
    } else if (is_parsed && start_library(options.threads, &info)) {
        status = run_model(&options);
    }
    free_run_options(&options);
    return status;
}

static int show_version(void) {
    kilnn_info info;
    if (!start_library(0, &info))
        return EXIT_BAD_INPUT;
    printf("kilnn %s\n", info.version);
    return EXIT_SUCCESS;
}

static int run_command(int argc, char **argv) {
    const char *command = argv[0];
    if (strcmp(command, "--version") == 0)
        return show_version();
    if (strcmp(command, "run") == 0)
        return run_onnx(argc, argv);
    bool is_info = strcmp(command, "info") == 0;
    struct options options = {.help = !strcmp(command, "--help") || !strcmp(command, "-h") ||
                                      !strcmp(command, "help")};
    if (!options.help && !is_info && strcmp(command, "bench") != 0) {
        fail("unknown command '%s': expected info, bench or run; see kilnn --help", command);
        return EXIT_BAD_INPUT;
    }
    if (!options.help && !parse_options(argc, argv, &options))
        return EXIT_BAD_INPUT;
    if (options.help) {
        printf("%s", usage);
        return EXIT_SUCCESS;
    }
    kilnn_info info;
    if (!start_library(options.threads, &info))
        return EXIT_BAD_INPUT;
    if (is_info)
        return show_info(&options, &info) ? EXIT_SUCCESS : EXIT_BAD_INPUT;
    return bench(&options, &info);
}

int main(int argc, char **argv) {
    prepare_streams();
    if (argc < 2) {
        fputs(usage, stderr);
        return EXIT_BAD_INPUT;
    }
    int status = run_command(argc - 1, argv + 1);
    if (status == EXIT_BAD_INPUT) {
        fputs("kilnn: ", stderr);
        print_plain(stderr, failure());
        fputc('\n', stderr);
    }
    if (fflush(stdout) != 0 || ferror(stdout)) {
        fputs("kilnn: cannot write to standard output\n", stderr);
        return EXIT_FAILURE;
    }
    return status;
}

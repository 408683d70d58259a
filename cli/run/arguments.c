// The command line of kilnn run.
#include "options.h"
#include "run/run.h"

#include <getopt.h>
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

enum {
    MAX_REPEATS = 1000000,
    PROFILED_REPEATS = 5
};

static const struct option known_options[] = {
    {"help", no_argument, NULL, 'h'},
    {"profile", no_argument, NULL, 'p'},
    {"trace", required_argument, NULL, 't'},
    {"threads", required_argument, NULL, 'n'},
    {"repeat", required_argument, NULL, 'r'},
    {"seed", required_argument, NULL, 'e'},
    {"size", required_argument, NULL, 's'},
    {"output", required_argument, NULL, 'o'},
    {"output-dir", required_argument, NULL, 'd'},
    {0},
};

static bool take_path(const char *option, const char **path) {
    if (*path)
        return fail("%s is given twice", option);
    *path = optarg;
    return *optarg || fail("%s needs a value", option);
}

static bool append(struct words *words, const char *word) {
    words->items[words->count++] = word;
    return true;
}

static bool take_option(int option, const char *word, struct run_options *options) {
    switch (option) {
    case 'h':
        options->help = true;
        return true;
    case 'p':
        options->profile = true;
        return true;
    case 't':
        return take_path("--trace", &options->trace);
    case 'd':
        return take_path("--output-dir", &options->folder);
    case 'n':
        return parse_threads(optarg, &options->threads);
    case 'r':
        return parse_number("--repeat", 1, MAX_REPEATS, &options->repeat);
    case 'e':
        return parse_number("--seed", 0, INT64_MAX, &options->seed);
    case 's':
        return append(&options->sizes, optarg);
    case 'o':
        return append(&options->outputs, optarg);
    default:
        return fail_for_option(option, word);
    }
}

bool parse_run_options(int argc, char **argv, struct run_options *options) {
    const char **room = calloc(3 * (size_t)argc, sizeof *room);
    *options = (struct run_options){.inputs.items = room};
    if (!room)
        return fail("out of memory");
    options->outputs.items = room + argc;
    options->sizes.items = options->outputs.items + argc;
    for (int option; (option = getopt_long(argc, argv, ":ho:", known_options, NULL)) != -1;)
        if (!take_option(option, argv[optind - 1], options))
            return false;
    options->model = argv[optind];
    for (int i = optind + 1; i < argc; i++)
        append(&options->inputs, argv[i]);
    if (!options->repeat)
        options->repeat = options->profile || options->trace ? PROFILED_REPEATS : 1;
    return options->model || options->help || fail("run needs an ONNX file; see kilnn --help");
}

void free_run_options(struct run_options *options) {
    free(options->inputs.items);
}

const char *value_for(const char *name, const char *word) {
    const size_t length = strlen(name);
    return strncmp(word, name, length) == 0 && word[length] == '=' ? word + length + 1 : NULL;
}

// A name may hold '=' too, so the longest one counts. Returns -1 for a word that is only a file.
static int named_in(const char *word, const kilnn_signature *signatures, int count) {
    int found = -1;
    for (int i = 0; i < count; i++)
        if (value_for(signatures[i].name, word) &&
            (found < 0 || strlen(signatures[i].name) > strlen(signatures[found].name)))
            found = i;
    return found;
}

static bool fail_with_names(const char *role, const kilnn_signature *signatures, int count) {
    fail("%s; the model's %ss are:", failure(), role);
    for (int i = 0; i < count; i++)
        fail("%s \"%s\"", failure(), signatures[i].name);
    return false;
}

bool assign_files(const struct words *words, const kilnn_signature *signatures, int count,
                  const char *role, const char **files) {
    for (int i = 0; i < words->count; i++) {
        const int at = named_in(words->items[i], signatures, count);
        if (at >= 0 && files[at])
            return fail("%s \"%s\" is given twice", role, signatures[at].name);
        if (at >= 0)
            files[at] = value_for(signatures[at].name, words->items[i]);
    }
    for (int i = 0, next = 0; i < words->count; i++) {
        const char *word = words->items[i];
        if (named_in(word, signatures, count) >= 0)
            continue;
        while (next < count && files[next])
            next++;
        const bool is_misnamed =
            strchr(word, '=') && *word != '/' && *word != '.' && access(word, F_OK) != 0;
        if (is_misnamed || next == count) {
            fail(is_misnamed ? "%s names no %s" : "%s is one %s too many", word, role);
            return fail_with_names(role, signatures, count);
        }
        files[next] = word;
    }
    return true;
}

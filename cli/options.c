#include "options.h"

#include "operation.h"

#include <ctype.h>
#include <errno.h>
#include <getopt.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

enum {
    MAX_SECONDS = 3600,
    MAX_RANDOM = 100000
};

static const struct option known_options[] = {
    {"help", no_argument, NULL, 'h'},          {"csv", no_argument, NULL, 'c'},
    {"threads", required_argument, NULL, 'n'}, {"time", required_argument, NULL, 't'},
    {"peer", required_argument, NULL, 'p'},    {"peer-with", required_argument, NULL, 'w'},
    {"only", required_argument, NULL, 'o'},    {"random", required_argument, NULL, 'r'},
    {"seed", required_argument, NULL, 's'},    {0},
};

bool parse_threads(const char *text, int *threads) {
    char *end = NULL;
    long value = strtol(text, &end, 10);
    if (*end || value < 1 || value > KILNN_MAX_THREADS)
        return fail("--threads %s: expected a whole number from 1 to %d", text, KILNN_MAX_THREADS);
    *threads = (int)value;
    return true;
}

bool parse_number(const char *option, int64_t least, int64_t most, int64_t *number) {
    char *end = NULL;
    errno = 0;
    *number = strtoll(optarg, &end, 10);
    return (end != optarg && !*end && !errno && *number >= least && *number <= most) ||
           fail("%s %s: expected a whole number from %" PRId64 " to %" PRId64, option, optarg,
                least, most);
}

static bool parse_seconds(const char *text, double *seconds) {
    char *end = NULL;
    *seconds = strtod(text, &end);
    return (end != text && !*end && *seconds >= 0 && *seconds <= MAX_SECONDS) ||
           fail("--time %s: expected seconds from 0 to %d, such as 0.3", text, MAX_SECONDS);
}

static bool append_words(char *words, const char *more) {
    size_t used = strlen(words);
    return (size_t)snprintf(words + used, MAX_LINE - used, " %s", more) < MAX_LINE - used ||
           fail("the key=value words are longer than %d characters", MAX_LINE - 1);
}

bool fail_for_option(int option, const char *word) {
    if (option == ':')
        return fail("%s needs a value", word);
    if (optopt && strncmp(word, "--", 2) != 0)
        return fail("unknown option -%c; see kilnn --help", optopt);
    return fail("unknown option %s; see kilnn --help", word);
}

static bool take_option(int option, const char *word, struct options *options) {
    switch (option) {
    case 'h':
        options->help = true;
        return true;
    case 'c':
        options->csv = true;
        return true;
    case 'n':
        return parse_threads(optarg, &options->threads);
    case 't':
        return parse_seconds(optarg, &options->seconds);
    case 'r':
        return parse_number("--random", 1, MAX_RANDOM, &options->random);
    case 's':
        return parse_number("--seed", 0, INT64_MAX, &options->seed);
    case 'p':
        options->peer = optarg;
        return true;
    case 'w':
        return append_words(options->peer_with, optarg);
    case 'o':
        if (options->only)
            return fail("--only is given twice; list line numbers as in --only 2,5-7");
        options->only = optarg;
        return true;
    default:
        return fail_for_option(option, word);
    }
}

static bool is_variation(const char *word) {
    return word[strcspn(word, "=/ \t")] == '=' && access(word, F_OK) != 0;
}

bool is_problem_line(const char *source) {
    return access(source, F_OK) != 0 &&
           (is_operation(source) || (strchr(source, '=') && strpbrk(source, " \t")));
}

bool parse_options(int argc, char **argv, struct options *options) {
    *options = (struct options){.seconds = 0.3};
    for (int option; (option = getopt_long(argc, argv, ":h", known_options, NULL)) != -1;)
        if (!take_option(option, argv[optind - 1], options))
            return false;
    options->sources = argv + optind;
    for (int i = optind; i < argc; i++) {
        if (!is_variation(argv[i]))
            options->sources[options->source_count++] = argv[i];
        else if (!append_words(options->variations, argv[i]))
            return false;
    }
    return options->peer || !options->peer_with[0] || fail("--peer-with needs --peer");
}

// `ranges` is like "2,5-7".
static bool in_ranges(const char *ranges, long line) {
    while (isdigit((unsigned char)*ranges)) {
        char *end = NULL;
        long first = strtol(ranges, &end, 10);
        long last = *end == '-' ? strtol(end + 1, &end, 10) : first;
        if (first <= line && line <= last)
            return true;
        ranges = end + (*end == ',');
    }
    return false;
}

bool selects_lines(const struct options *options) {
    return options->only && options->only[strspn(options->only, "0123456789,-")] == '\0';
}

bool is_selected(const struct options *options, long line, const struct problem *problem) {
    const char *only = options->only;
    if (!only)
        return true;
    if (selects_lines(options))
        return in_ranges(only, line);
    return strstr(problem->text, only) != NULL;
}

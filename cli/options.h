// The command line.
#ifndef CLI_OPTIONS_H
#define CLI_OPTIONS_H

#include "problem.h"

struct options {
    bool help, csv;
    int threads; // 0 for the library's default
    double seconds;
    int64_t random, seed;      // how many problems to draw, and from what
    const char *peer, *only;   // or null
    char variations[MAX_LINE]; // the key=value words
    char peer_with[MAX_LINE];
    int source_count;
    char **sources; // suite files and problem lines
};

// Parses the words after argv[0], which is the command's name, and reorders them.
bool parse_options(int argc, char **argv, struct options *options);
bool parse_threads(const char *text, int *threads);
// Reads getopt's optarg.
bool parse_number(const char *option, int64_t least, int64_t most, int64_t *number);
// For what getopt_long returns that is not a known option.
bool fail_for_option(int option, const char *word);
// Whether a source is a problem, and not a file's name.
bool is_problem_line(const char *source);
// Whether --only gives line numbers, and not text.
bool selects_lines(const struct options *options);
// Whether --only lets this problem run.
bool is_selected(const struct options *options, long line, const struct problem *problem);

#endif

// kilnn run.
#ifndef CLI_RUN_H
#define CLI_RUN_H

#include "failure.h"

#include <stdio.h>

// A repeatable option's arguments.
struct words {
    int count;
    const char **items;
};

struct run_options {
    bool help, profile;
    int threads; // 0 for the library's default
    int64_t repeat, seed;
    const char *model, *folder, *trace; // the last two may be null
    struct words inputs, outputs, sizes;
};

// arguments.c

// Parses the words after argv[0]. Free the options whether or not this succeeds.
bool parse_run_options(int argc, char **argv, struct run_options *options);
void free_run_options(struct run_options *options);
// What follows "name=" in the word, or null.
const char *value_for(const char *name, const char *word);
// Gives each signature the file that a word NAME=FILE names for it. Words that are only files go to
// the others in order. `role` is "input" or "output".
bool assign_files(const struct words *words, const kilnn_signature *signatures, int count,
                  const char *role, const char **files);

// npy.c: NumPy's files.

// The tensor's data is from malloc. Start it as null, and free it even on failure.
bool read_npy(const char *path, kilnn_tensor *tensor);
bool read_npy_from(FILE *file, kilnn_tensor *tensor);
// Of a dense tensor. Types that NumPy lacks are widened: bf16 to f32, and 4 bits to 8.
bool write_npy(FILE *file, const kilnn_tensor *tensor);

// inputs.c

// One feed for each input, read from its file or else seeded. Free their data, even on failure.
bool make_feeds(const struct run_options *options, const kilnn_signature *inputs, int count,
                const char *const *files, kilnn_feed *feeds);
// Describes a dense tensor, and gives it memory from malloc.
bool new_tensor(kilnn_type type, kilnn_list shape, kilnn_tensor *tensor);

// files.c: what a run writes.

// A path from malloc for the output in the folder, whatever its name holds. A name that had to be
// changed ends in the output's index, so that it stays distinct.
char *path_in_folder(const char *folder, const char *name, int index);
// Fails if one of the paths to be written is also another, or one that is read. Nulls are skipped.
bool check_distinct(const char *const *written, int count, const char *const *read, int read_count);
// Fails for a file with contents of another kind, which may be the model's external data.
bool check_replaceable(const char *path, char first_byte, const char *kind);
// A file that takes the place of `path` only when it is whole.
struct draft {
    FILE *file;
    char *path, *temporary;
};
bool begin_draft(const char *path, struct draft *draft);
// Returns whether the file was written, which `is_whole` says of the contents.
bool end_draft(struct draft *draft, bool is_whole);

// profile.c

// `seconds` has a time for each layer, and `peak` is in GFLOP/s.
void print_profile(const kilnn_layer *layers, const double *seconds, int count, double peak);
void write_trace(FILE *file, const kilnn_layer *layers, int count);
// As "1x3x224x224".
struct shape_text {
    char text[KILNN_MAX_RANK * 21];
};
struct shape_text shape_text(kilnn_list shape);

// run.c

// Returns the exit status, as bench does.
int run_model(const struct run_options *options);

#endif

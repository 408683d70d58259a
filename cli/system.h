// The calls that differ between POSIX and Windows. Those that fail set errno.
#ifndef CLI_SYSTEM_H
#define CLI_SYSTEM_H

#include <stdbool.h>
#include <stdint.h>
#include <stdio.h>
#include <sys/stat.h>

// Seconds, on a clock that never goes back.
double now(void);

// Lines end in LF on every system.
void prepare_streams(void);

// What all the paths of one file have in common.
struct node {
    uint64_t device, number;
};

// Finds regular files and folders only.
bool find_node(const char *path, struct node *node);
const char *last_part(const char *path);
// As strcmp, but without regard to case where the usual file system has none.
int compare_names(const char *a, const char *b);
// Whether a file of this name would be a device in any folder, as aux.npy is on Windows.
bool is_device_name(const char *name);

// For free().
char *real_path(const char *path);
bool make_folder(const char *path);
// A file that did not exist, for writing bytes; with the permissions of `like`, if that is given.
FILE *create_file(const char *path, const struct stat *like);
bool replace_file(const char *from, const char *to);

#endif

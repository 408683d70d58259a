// Families of problems that are planned without data, at any sizes.
#ifndef TESTS_LARGE_FAMILIES_H
#define TESTS_LARGE_FAMILIES_H

#include <kilnn/kilnn.h>

typedef struct member {
    int64_t sizes[6];
    kilnn_type type;
    bool is_channels_last; // or for matrices, transposed
} member;

typedef struct family {
    const char *name;
    kilnn_status (*plan)(const member *m, kilnn_plan **plan);
    // A letter for each size. A capital is one that scratch space may grow with.
    const char *axes;
    int64_t usual[6];
    bool takes_bytes;
    bool has_tables; // the plan has an entry for each position along an axis
} family;

// The last has no name.
extern const family families[];

#endif

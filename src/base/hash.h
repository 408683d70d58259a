// Hashing names, for tables whose size is a power of two.
#ifndef KN_BASE_HASH_H
#define KN_BASE_HASH_H

#include <stdint.h>

static inline uint64_t kn_hash_text(const char *text) {
    uint64_t hash = UINT64_C(14695981039346656037); // FNV-1a
    for (const char *c = text; *c; c++)
        hash = (hash ^ (uint8_t)*c) * UINT64_C(1099511628211);
    return hash ^ hash >> 32;
}

#endif

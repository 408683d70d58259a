// The memory of constants, which values and graphs share, and its packed forms.
#ifndef KN_GRAPH_STORAGE_H
#define KN_GRAPH_STORAGE_H

#include "base/system.h"
#include "base/tensor.h"

#include <stdatomic.h>

// What a packed form depends on. Compared as bytes, so start it from zero.
typedef struct kn_packing_key {
    const void *data;
    int64_t shape[KILNN_MAX_RANK], strides[KILNN_MAX_RANK];
    int64_t settings[8];
} kn_packing_key;

typedef struct kn_packed {
    struct kn_packed *next;
    kn_packing_key key;
    kilnn_tensor tensor;
    struct kn_storage *slab; // that holds its data
} kn_packed;

typedef struct kn_storage {
    atomic_int references;
    void *memory;
    bool is_lasting;     // it outlives sessions' shapes, so packing it pays
    bool is_only_packed; // its one reader packs it, after which `memory` is freed
    kn_lock lock;
    kn_packed *packed;
} kn_storage;

// Takes `memory` over, and frees it on failure.
kn_storage *kn_storage_new(void *memory, bool is_lasting);
// Both allow null.
kn_storage *kn_storage_share(kn_storage *storage);
void kn_storage_drop(kn_storage *storage);

// Packed weights lie one after another in slabs, so that small ones get huge pages too. This is
// where one thread puts the next. Start it from zero, and drop its slab at the end.
typedef struct kn_shelf {
    kn_storage *slab;
    size_t used, room, total;
} kn_shelf;

// Replaces `weights`, which lie in the storage, with their packed form. If there is none for the
// key yet, it is made as `form` describes. Past a few forms, weights are left plain.
kilnn_status kn_storage_pack(kn_storage *storage, kn_shelf *shelf, const kn_packing_key *key,
                             const kilnn_tensor *form, kilnn_tensor *weights);

#endif

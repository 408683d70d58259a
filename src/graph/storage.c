#include "graph/storage.h"

#include "kilnn/reorder.h"

#include <stdlib.h>
#include <string.h>

enum {
    // Slices of a constant may differ with every input size, and memory must not grow with those.
    MOST_PACKED_FORMS = 4,
    SLAB_BYTES = 16 * KN_HUGE_PAGE // those that are never touched cost nothing
};

kn_storage *kn_storage_new(void *memory, bool is_lasting) {
    kn_storage *storage = malloc(sizeof *storage);
    if (!storage) {
        free(memory);
        return NULL;
    }
    *storage = (kn_storage){.memory = memory, .is_lasting = is_lasting};
    atomic_init(&storage->references, 1);
    kn_lock_init(&storage->lock);
    return storage;
}

kn_storage *kn_storage_share(kn_storage *storage) {
    if (storage)
        atomic_fetch_add(&storage->references, 1);
    return storage;
}

void kn_storage_drop(kn_storage *storage) { // NOLINT(misc-no-recursion)
    if (!storage || atomic_fetch_sub(&storage->references, 1) > 1)
        return;
    for (kn_packed *packed = storage->packed, *next; packed; packed = next) {
        next = packed->next;
        kn_storage_drop(packed->slab);
        free(packed);
    }
    kn_lock_destroy(&storage->lock);
    free(storage->memory);
    free(storage);
}

// A small model would leave most of a huge page empty, so the first weights get slabs of their own.
static void *take_room(kn_shelf *shelf, size_t bytes) {
    bytes = (size_t)kn_round_up((int64_t)bytes, KN_CACHE_LINE);
    shelf->total += bytes;
    if (!shelf->slab || shelf->room - shelf->used < bytes) {
        const bool is_alone = shelf->total < KN_HUGE_PAGE / 4 || bytes >= SLAB_BYTES;
        kn_storage_drop(shelf->slab);
        shelf->room = is_alone ? bytes + KN_CACHE_LINE : SLAB_BYTES;
        void *memory = kn_allocate_tensor(shelf->room);
        shelf->used = -(uintptr_t)memory % KN_CACHE_LINE;
        shelf->slab = memory ? kn_storage_new(memory, true) : NULL;
        if (!shelf->slab)
            return NULL;
    }
    shelf->used += bytes;
    return (char *)shelf->slab->memory + shelf->used - bytes;
}

static kilnn_status fill(kn_shelf *shelf, kilnn_tensor *packed, const kilnn_tensor *weights) {
    size_t bytes;
    KN_TRY(kilnn_tensor_bytes(packed, &bytes));
    packed->data = take_room(shelf, bytes);
    if (!packed->data)
        return KN_NO_MEMORY("graph", "out of memory for %zu bytes of packed weights", bytes);
    kilnn_reorder_args copy = {.src = *weights, .dst = *packed};
    copy.src.scale = copy.src.zero_point = copy.dst.scale = copy.dst.zero_point = NULL;
    return kilnn_reorder(&copy);
}

static kilnn_status add_form(kn_storage *storage, kn_shelf *shelf, const kn_packing_key *key,
                             kilnn_tensor form, const kilnn_tensor *weights) {
    if (!storage->memory)
        return KN_INVALID("graph", "the weights are already packed for another type of source");
    KN_TRY(fill(shelf, &form, weights));
    kn_packed *packed = malloc(sizeof *packed);
    if (!packed)
        return KN_NO_MEMORY("graph", "out of memory for packed weights");
    *packed = (kn_packed){storage->packed, *key, form, kn_storage_share(shelf->slab)};
    storage->packed = packed;
    if (storage->is_only_packed) {
        const kn_extent plain = kn_extent_of(weights);
        kn_discard_pages((char *)weights->data + plain.low, (size_t)(plain.high - plain.low));
        free(storage->memory);
        storage->memory = NULL;
    }
    return KILNN_OK;
}

kilnn_status kn_storage_pack(kn_storage *storage, kn_shelf *shelf, const kn_packing_key *key,
                             const kilnn_tensor *form, kilnn_tensor *weights) {
    kilnn_status status = KILNN_OK;
    kn_lock_take(&storage->lock);
    int count = 0;
    const kn_packed *packed = storage->packed;
    for (; packed && memcmp(&packed->key, key, sizeof *key) != 0; packed = packed->next)
        count++;
    if (!packed && count < MOST_PACKED_FORMS) {
        status = add_form(storage, shelf, key, *form, weights);
        packed = status == KILNN_OK ? storage->packed : NULL;
    }
    kn_lock_release(&storage->lock);
    if (packed) {
        const kilnn_tensor plain = *weights;
        *weights = packed->tensor;
        weights->scale = plain.scale;
        weights->zero_point = plain.zero_point;
    }
    return status;
}

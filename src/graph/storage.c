#include "graph/storage.h"

#include "kilnn/reorder.h"

#include <stdlib.h>
#include <string.h>

enum {
    // Slices of a constant may differ with every input size, and memory must not grow with those.
    MOST_PACKED_FORMS = 4
};

kn_storage *kn_storage_new(void *memory, bool is_lasting) {
    kn_storage *storage = malloc(sizeof *storage);
    if (!storage) {
        free(memory);
        return NULL;
    }
    *storage = (kn_storage){.memory = memory, .is_lasting = is_lasting};
    atomic_init(&storage->references, 1);
    pthread_mutex_init(&storage->lock, NULL);
    return storage;
}

kn_storage *kn_storage_share(kn_storage *storage) {
    if (storage)
        atomic_fetch_add(&storage->references, 1);
    return storage;
}

void kn_storage_drop(kn_storage *storage) {
    if (!storage || atomic_fetch_sub(&storage->references, 1) > 1)
        return;
    for (kn_packed *packed = storage->packed, *next; packed; packed = next) {
        next = packed->next;
        free(packed->tensor.data);
        free(packed);
    }
    pthread_mutex_destroy(&storage->lock);
    free(storage->memory);
    free(storage);
}

static kilnn_status fill(kilnn_tensor *packed, const kilnn_tensor *weights) {
    size_t bytes;
    KN_TRY(kilnn_tensor_bytes(packed, &bytes));
    packed->data = kn_allocate_tensor(bytes);
    if (!packed->data)
        return KN_NO_MEMORY("graph", "out of memory for %zu bytes of packed weights", bytes);
    kilnn_reorder_args copy = {.src = *weights, .dst = *packed};
    copy.src.scale = copy.src.zero_point = copy.dst.scale = copy.dst.zero_point = NULL;
    const kilnn_status status = kilnn_reorder(&copy);
    if (status != KILNN_OK)
        free(packed->data);
    return status;
}

static kilnn_status add_form(kn_storage *storage, const kn_packing_key *key, kilnn_tensor form,
                             const kilnn_tensor *weights) {
    if (!storage->memory)
        return KN_INVALID("graph", "the weights are already packed for another type of source");
    KN_TRY(fill(&form, weights));
    kn_packed *packed = malloc(sizeof *packed);
    if (!packed) {
        free(form.data);
        return KN_NO_MEMORY("graph", "out of memory for packed weights");
    }
    *packed = (kn_packed){storage->packed, *key, form};
    storage->packed = packed;
    if (storage->is_only_packed) {
        free(storage->memory);
        storage->memory = NULL;
    }
    return KILNN_OK;
}

kilnn_status kn_storage_pack(kn_storage *storage, const kn_packing_key *key,
                             const kilnn_tensor *form, kilnn_tensor *weights) {
    kilnn_status status = KILNN_OK;
    pthread_mutex_lock(&storage->lock);
    int count = 0;
    const kn_packed *packed = storage->packed;
    for (; packed && memcmp(&packed->key, key, sizeof *key) != 0; packed = packed->next)
        count++;
    if (!packed && count < MOST_PACKED_FORMS) {
        status = add_form(storage, key, *form, weights);
        packed = status == KILNN_OK ? storage->packed : NULL;
    }
    pthread_mutex_unlock(&storage->lock);
    if (packed) {
        const kilnn_tensor plain = *weights;
        *weights = packed->tensor;
        weights->scale = plain.scale;
        weights->zero_point = plain.zero_point;
    }
    return status;
}

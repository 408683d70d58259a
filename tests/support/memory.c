#include "support/memory.h"

#include <stdlib.h>
#include <string.h>

#include "support/harness.h"
#include "support/pages.h"
#include "support/random.h"

typedef struct block {
    struct block *next;
    unsigned char *mapping, *margin;
    size_t mapping_bytes, margin_bytes;
    max_align_t heap[];
} block;

static block *blocks;

static block *new_block(size_t heap_bytes) {
    block *b = calloc(1, sizeof(block) + heap_bytes);
    if (!b)
        fail_test("cannot allocate %zu bytes", heap_bytes);
    b->next = blocks;
    blocks = b;
    return b;
}

// Whole pages, between two inaccessible ones. `bytes` is rounded up.
static unsigned char *map_pages(block *b, size_t *bytes) {
    size_t page = page_bytes();
    *bytes = (*bytes + page - 1) / page * page;
    void *mapping = reserve_pages(*bytes + 2 * page);
    if (!mapping)
        fail_test("cannot map %zu bytes", *bytes);
    b->mapping = mapping;
    b->mapping_bytes = *bytes + 2 * page;
    if (*bytes > 0) // qemu refuses an empty range
        assert_true(open_pages(b->mapping + page, *bytes));
    return b->mapping + page;
}

void *zeroed_memory(size_t bytes) {
    return new_block(bytes)->heap;
}

void *guarded_memory(size_t bytes) {
    block *b = new_block(0);
    size_t rounded = bytes;
    unsigned char *pages = map_pages(b, &rounded);
    memset(pages, POISON, rounded);
    bool at_start = one_in(4);
    b->margin_bytes = rounded - bytes;
    b->margin = at_start ? pages + bytes : pages;
    return at_start ? pages : pages + b->margin_bytes;
}

void *sparse_memory(size_t bytes) {
    return map_pages(new_block(0), &bytes);
}

bool is_poison(const void *memory, size_t bytes) {
    const unsigned char *first = memory;
    return !bytes || (*first == POISON && memcmp(first, first + 1, bytes - 1) == 0);
}

bool margins_are_intact(void) {
    for (const block *b = blocks; b; b = b->next)
        if (!is_poison(b->margin, b->margin_bytes))
            return false;
    return true;
}

const void *memory_mark(void) {
    return blocks;
}

void release_memory(void) {
    release_memory_since(NULL);
}

void release_memory_since(const void *mark) {
    while (blocks != mark) {
        block *b = blocks;
        blocks = b->next;
        if (b->mapping)
            release_pages(b->mapping, b->mapping_bytes);
        free(b);
    }
}

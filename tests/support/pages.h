// Whole pages, straight from the system.
#ifndef TESTS_SUPPORT_PAGES_H
#define TESTS_SUPPORT_PAGES_H

#include <stdbool.h>
#include <stddef.h>

size_t page_bytes(void);
// Pages that cannot be touched until they are opened, and then hold zeros. Null on failure.
void *reserve_pages(size_t bytes);
bool open_pages(void *first, size_t bytes);
void release_pages(void *reserved, size_t bytes);

#endif

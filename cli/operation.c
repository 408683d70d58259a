#include "operation.h"

#include "ops/table.h"

#include <string.h>

#define DECLARE(name, direction, stem) extern const struct family stem##_family;
OPERATIONS(DECLARE)

#define ROW(name, direction, stem) {name, direction, &stem##_family},
const struct operation operations[] = {OPERATIONS(ROW){0}};

static const struct operation *first_named(const char *name) {
    for (const struct operation *row = operations; row->name; row++)
        if (strcmp(row->name, name) == 0)
            return row;
    return NULL;
}

bool is_operation(const char *name) {
    return first_named(name) != NULL;
}

const struct operation *find_operation(const char *name, const char *direction) {
    for (const struct operation *row = operations; row->name; row++)
        if (strcmp(row->name, name) == 0 && strcmp(row->direction, direction) == 0)
            return row;
    if (is_operation(name)) {
        fail("dir=%s is not supported for %s", direction, name);
        return NULL;
    }
    fail("unknown operation '%s'; the operations are:", name);
    for (const struct operation *row = operations; row->name; row++)
        if (first_named(row->name) == row)
            fail("%s %s", failure(), row->name);
    return NULL;
}

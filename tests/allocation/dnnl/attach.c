// Linked into a test of the drop-in, this makes it load the copy whose allocations fail.
#include "dnnl/support/sides.h"

__attribute__((constructor)) static void choose_library(void) {
    ours.path = FAILING_DNNL;
}

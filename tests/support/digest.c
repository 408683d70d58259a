#include "support/digest.h"

#include <inttypes.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "support/asserts.h"
#include "support/harness.h"
#include "support/tensors.h"

static uint64_t with_elements(uint64_t digest, const kilnn_tensor *tensor) {
    if (tensor->type == KILNN_NO_TYPE || tensor->packing)
        return digest;
    for (cursor c = first_of(tensor); c.index < c.count; advance(&c)) {
        const double value = load(&c);
        uint64_t bits = 1;
        if (!isnan(value))
            memcpy(&bits, &value, sizeof bits);
        digest = (digest ^ digest >> 29 ^ bits) * 0x9e3779b97f4a7c15U + 1;
    }
    return digest;
}

void record_digest(const kilnn_tensor *outputs, int count) {
    const char *folder = getenv("KILNN_TEST_DIGESTS"), *name = next_result_name();
    if (!folder || !name)
        return;
    uint64_t digest = 0;
    for (int i = 0; i < count; i++)
        digest = with_elements(digest, &outputs[i]);
    kilnn_info info;
    assert_ok(kilnn_get_info(&info));
    // On Windows, processes that append to one file write over each other.
    char path[4096];
    (void)snprintf(path, sizeof path, "%s/%d", folder, (int)getpid());
    FILE *file = fopen(path, "a");
    if (!file)
        fail_test("cannot write to %s", path);
    (void)fprintf(file, "%s:%s %016" PRIx64 "\n", info.isa, name, digest);
    assert_int_equal(fclose(file), 0);
}

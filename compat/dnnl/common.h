// What every file of the drop-in uses: both APIs, and refusals with a reason in the log.
#ifndef DROP_IN_COMMON_H
#define DROP_IN_COMMON_H

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

#include <kilnn/kilnn.h>
#include <oneapi/dnnl/dnnl.h>
#include <oneapi/dnnl/dnnl_debug.h>

#define COUNT_OF(array) ((int)(sizeof(array) / sizeof((array)[0])))

void log_refusal(dnnl_status_t status, const char *where, const char *format, ...)
    __attribute__((format(printf, 3, 4)));

#define REFUSE(status, ...) (log_refusal(status, __func__, __VA_ARGS__), status)
#define INVALID(...) REFUSE(dnnl_invalid_arguments, __VA_ARGS__)
#define UNIMPLEMENTED(...) REFUSE(dnnl_unimplemented, __VA_ARGS__)
#define NO_MEMORY() REFUSE(dnnl_out_of_memory, "out of memory")

#define TRY(call)                           \
    do {                                    \
        const dnnl_status_t tried = (call); \
        if (tried != dnnl_success)          \
            return tried;                   \
    } while (0)

#define REQUIRE(condition)                             \
    do {                                               \
        if (!(condition))                              \
            return INVALID("expected %s", #condition); \
    } while (0)

// Stores a result that the caller may not want.
#define GIVE(pointer, value)      \
    do {                          \
        if (pointer)              \
            *(pointer) = (value); \
    } while (0)

static inline dnnl_status_t status_of(kilnn_status status) {
    static const dnnl_status_t statuses[] = {[KILNN_OK] = dnnl_success,
                                             [KILNN_INVALID_ARGUMENT] = dnnl_invalid_arguments,
                                             [KILNN_UNSUPPORTED] = dnnl_unimplemented,
                                             [KILNN_OUT_OF_MEMORY] = dnnl_out_of_memory};
    return statuses[status];
}

// The status of a call to kilnn, whose reason goes to the log.
static inline dnnl_status_t reported(kilnn_status status) {
    if (status != KILNN_OK)
        log_refusal(status_of(status), "kilnn", "%s", kilnn_last_error());
    return status_of(status);
}

static inline int64_t round_up(int64_t value, int64_t unit) {
    return (value + unit - 1) / unit * unit;
}

// Applies ONEDNN_MAX_CPU_ISA. It must come before kilnn's first use.
void start_kilnn(void);

#endif

#include "base/runtime.h"

#include "base/error.h"
#include "base/threads.h"

#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>
#include <time.h>

#define TEXT(x) #x
#define VERSION_TEXT(major, minor, patch) TEXT(major) "." TEXT(minor) "." TEXT(patch)
#define VERSION VERSION_TEXT(KILNN_VERSION_MAJOR, KILNN_VERSION_MINOR, KILNN_VERSION_PATCH)
#define ISA_NAME(isa, separator) separator #isa
#define ISA_ENTRY(isa, unused) #isa,

kn_runtime kn_process;

static const char *const isa_names[] = {KN_FOR_EACH_ISA(ISA_ENTRY, )};
static char unknown_cap[64];

static void apply_isa_cap(const char *cap) {
    for (int i = 0; i < KN_COUNT_OF(isa_names); i++) {
        if (strcasecmp(cap, isa_names[i]) == 0) {
            kn_process.cpu.isa = (int)kn_min(kn_process.cpu.isa, i);
            return;
        }
    }
    (void)snprintf(unknown_cap, sizeof unknown_cap, "%s", cap);
}

static void start_once(void) {
    kn_detect_cpu(&kn_process.cpu);
    const char *cap = getenv("KILNN_MAX_ISA");
    if (cap && *cap)
        apply_isa_cap(cap);
    kn_process.isa_name = isa_names[kn_process.cpu.isa];
    const char *verbose = getenv("KILNN_VERBOSE");
    kn_process.verbose = verbose && *verbose && strcmp(verbose, "0") != 0;
    if (kn_process.verbose)
        (void)fprintf(stderr, "kilnn: version " VERSION ", cpu %s, isa %s\n", kn_process.cpu.name,
                      kn_process.isa_name);
}

kilnn_status kn_start(const char *operation) {
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, start_once);
    if (unknown_cap[0])
        return KN_INVALID(operation, "KILNN_MAX_ISA is \"%s\", but must be one of:%s", unknown_cap,
                          KN_FOR_EACH_ISA(ISA_NAME, " "));
    return KILNN_OK;
}

kilnn_status kilnn_get_info(kilnn_info *info) {
    KN_REQUIRE_POINTER("get_info", info);
    KN_TRY(kn_start("get_info"));
    kn_team team = kn_choose_team(0, NULL);
    *info = (kilnn_info){.version = VERSION,
                         .cpu = kn_process.cpu.name,
                         .isa = kn_process.isa_name,
                         .threading = kn_team_kind(&team),
                         .threads = team.threads,
                         .l1_bytes = kn_process.cpu.l1_bytes,
                         .l2_bytes = kn_process.cpu.l2_bytes};
    return KILNN_OK;
}

double kn_seconds(void) {
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return (double)now.tv_sec + 1e-9 * (double)now.tv_nsec;
}

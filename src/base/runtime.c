#include "base/runtime.h"

#include "base/error.h"
#include "base/system.h"
#include "base/threads.h"

#include <limits.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define TEXT(x) #x
#define VERSION_TEXT(major, minor, patch) TEXT(major) "." TEXT(minor) "." TEXT(patch)
#define VERSION VERSION_TEXT(KILNN_VERSION_MAJOR, KILNN_VERSION_MINOR, KILNN_VERSION_PATCH)

kn_runtime kn_process;

static char unknown_cap[64];
// The position in kn_levels that kilnn_set_max_isa gave, until the choice is made.
enum {
    NO_CAP = INT_MAX,
    CHOSEN = -1
};
static atomic_int requested_level = NO_CAP;

// The best level that the CPU supports, up to the one named.
static void choose_level(const char *cap) {
    const int last = atomic_exchange(&requested_level, CHOSEN);
    for (int i = 0; kn_levels[i].name; i++) {
        if (kn_process.cpu.levels >> i & 1 && i <= last)
            kn_process.level = kn_levels[i];
        if (kn_same_but_for_case(cap, kn_levels[i].name))
            return;
    }
    (void)snprintf(unknown_cap, sizeof unknown_cap, "%s", cap);
}

static kn_text level_names(void) {
    kn_text names = {""};
    for (int i = 0; kn_levels[i].name; i++)
        names = kn_joined_text(names.text, kn_joined_text(" ", kn_levels[i].name).text);
    return names;
}

static void start_once(void) {
    kn_detect_cpu(&kn_process.cpu);
    const char *cap = getenv("KILNN_MAX_ISA");
    choose_level(cap ? cap : "");
    const char *policy = getenv("OMP_WAIT_POLICY");
    kn_process.idle_threads_sleep = policy && kn_same_but_for_case(policy, "passive");
    const char *verbose = getenv("KILNN_VERBOSE");
    kn_process.verbose = verbose && *verbose && strcmp(verbose, "0") != 0;
    if (kn_process.verbose)
        (void)fprintf(stderr, "kilnn: version " VERSION ", cpu %s, isa %s\n", kn_process.cpu.name,
                      kn_process.level.name);
}

kilnn_status kn_start(const char *operation) {
    static kn_once once = KN_ONCE_INIT;
    kn_call_once(&once, start_once);
    if (unknown_cap[0])
        return KN_INVALID(operation, "KILNN_MAX_ISA is \"%s\", but must be one of:%s", unknown_cap,
                          level_names().text);
    return KILNN_OK;
}

kilnn_status kilnn_set_max_isa(const char *name) {
    KN_REQUIRE_POINTER("set_max_isa", name);
    int level = 0;
    while (kn_levels[level].name && !kn_same_but_for_case(name, kn_levels[level].name))
        level++;
    if (!kn_levels[level].name)
        return KN_INVALID("set_max_isa", "name is \"%.64s\", but must be one of:%s", name,
                          level_names().text);
    for (int before = atomic_load(&requested_level); before != CHOSEN;)
        if (atomic_compare_exchange_weak(&requested_level, &before, level))
            return KILNN_OK;
    return KN_INVALID("set_max_isa", "the kernels were chosen at an earlier call");
}

kilnn_status kilnn_get_info(kilnn_info *info) {
    KN_REQUIRE_POINTER("get_info", info);
    KN_TRY(kn_start("get_info"));
    kn_team team = kn_choose_team(0, NULL);
    *info = (kilnn_info){.version = VERSION,
                         .cpu = kn_process.cpu.name,
                         .isa = kn_process.level.name,
                         .threading = kn_team_kind(&team),
                         .threads = team.threads,
                         .l1_bytes = kn_process.cpu.l1_bytes,
                         .l2_bytes = kn_process.cpu.l2_bytes};
    return KILNN_OK;
}

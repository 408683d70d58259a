#include "library.h"

#include "bench.h"
#include "peer.h"

#include <dlfcn.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

dnnl_engine_t peer_engine;
dnnl_stream_t peer_stream;
static void *library;

any_function peer_function(const char *name) {
    any_function function = (any_function)dlsym(library, name);
    if (!function) {
        fprintf(stderr, "kilnn: --peer: the library has no %s; expected oneDNN %d\n", name,
                DNNL_VERSION_MAJOR);
        exit(EXIT_BAD_INPUT);
    }
    return function;
}

bool peer_succeeded(dnnl_status_t status, const char *action) {
    return status == dnnl_success || fail("oneDNN cannot %s: %s", action, DNNL(status2str)(status));
}

static bool open_library(const char *path) {
    static const char *const places[] = {"lib/libdnnl.so", "lib64/libdnnl.so", "libdnnl.so"};
    struct stat status;
    bool is_folder = stat(path, &status) == 0 && S_ISDIR(status.st_mode);
    char file[PATH_MAX];
    // Without a slash, dlopen would not look in the current folder.
    snprintf(file, sizeof file, "%s%s", path[0] == '/' ? "" : "./", path);
    for (size_t i = 0; is_folder; i++) {
        if (i == sizeof places / sizeof *places)
            return fail("--peer: %s holds no libdnnl.so, in itself, lib or lib64", path);
        snprintf(file, sizeof file, "%s/%s", path, places[i]);
        if (access(file, F_OK) == 0)
            break;
    }
    library = dlopen(file, RTLD_NOW | RTLD_LOCAL);
    return library || fail("--peer: %s", dlerror());
}

// The dynamic linker binds oneDNN's OpenMP calls to the runtime that kilnn has already loaded, be
// it libgomp or libomp, which exports libgomp's functions too. So there is one pool of threads, and
// no idle pool spins beside it. Only a kilnn without OpenMP leaves oneDNN its own runtime.
static bool set_threads(int threads) {
    unsigned runtime = DNNL(version)()->cpu_runtime;
    if (runtime == DNNL_RUNTIME_SEQ && threads == 1)
        return true;
    void *setter = dlsym(dlopen(NULL, RTLD_NOW), "omp_set_num_threads");
    if (!setter)
        setter = dlsym(library, "omp_set_num_threads");
    if (runtime != DNNL_RUNTIME_OMP || !setter)
        return fail("--peer: this oneDNN does not use OpenMP, so its thread count cannot be set");
    ((void (*)(int))setter)(threads);
    return true;
}

bool peer_load(const char *path, int threads) {
    if (!open_library(path))
        return false;
    if (DNNL(version)()->major != DNNL_VERSION_MAJOR)
        return fail("--peer: this is oneDNN %s, but kilnn was built with the headers of version %d",
                    peer_version(), DNNL_VERSION_MAJOR);
    return set_threads(threads) &&
           peer_succeeded(DNNL(engine_create)(&peer_engine, dnnl_cpu, 0), "make an engine") &&
           peer_succeeded(DNNL(stream_create)(&peer_stream, peer_engine, dnnl_stream_default_flags),
                          "make a stream");
}

const char *peer_version(void) {
    static char text[48];
    const dnnl_version_t *version = DNNL(version)();
    snprintf(text, sizeof text, "%d.%d.%d", version->major, version->minor, version->patch);
    return text;
}

// The version, the CPU and threads.
//
// Two environment variables are read once, at the first call:
//   KILNN_MAX_ISA=NAME  caps the choice of kernels. The names are, slowest first: portable; then
//                       on x86-64 avx2, avx2_vnni, avx512, avx512_vnni and avx512_bf16, or on Arm
//                       neon and neon_dot.
//   KILNN_VERBOSE=1     logs each plan and each run to standard error.
#ifndef KILNN_RUNTIME_H
#define KILNN_RUNTIME_H

#include "status.h"

#define KILNN_VERSION_MAJOR 0
#define KILNN_VERSION_MINOR 1
#define KILNN_VERSION_PATCH 0

#define KILNN_MAX_THREADS 1024

KILNN_BEGIN_C

// The strings last as long as the library.
typedef struct kilnn_info {
    const char *version;   // of the library that is loaded, such as "0.1.0"
    const char *cpu;       // the CPU's name
    const char *isa;       // the kernels in use, as KILNN_MAX_ISA names them
    const char *threading; // "openmp", "caller" (see kilnn_set_thread_pool) or "none"
    int threads;           // what a call uses unless it is told otherwise
    int64_t l1_bytes;      // the data caches of one core, for which work is blocked
    int64_t l2_bytes;
} kilnn_info;

// Fails, as every operation does, if KILNN_MAX_ISA names no instruction set.
KILNN_API kilnn_status kilnn_get_info(kilnn_info *info);

// Caps the choice of kernels as KILNN_MAX_ISA does; with both, the lower cap holds. It must come
// before every call that plans, runs or asks about the CPU, and fails after one.
KILNN_API kilnn_status kilnn_set_max_isa(const char *name);

// The rate of f32 multiply-adds from registers, on the default threads. Takes about 0.1 s.
KILNN_API kilnn_status kilnn_measure_peak(double *gflops);

// The caller's own threads. parallel_for must call task(argument, i) once for each i in
// [0, count), in any order and on any threads, and return when all have returned. Tasks never
// wait for each other, so running them one after another is correct too.
typedef struct kilnn_thread_pool {
    void (*parallel_for)(void *state, int count, void (*task)(void *argument, int index),
                         void *argument);
    void *state;
    int threads; // how many tasks the pool can run at once
} kilnn_thread_pool;

// Sets the process's default thread count; 0 restores the pool's or OpenMP's own. Results have
// the same bits for every count. Small jobs use fewer threads, and a call from inside an OpenMP
// parallel region uses one.
KILNN_API kilnn_status kilnn_set_threads(int threads);

// Sets the process's default pool, which must outlive its use; null restores OpenMP.
KILNN_API kilnn_status kilnn_set_thread_pool(const kilnn_thread_pool *pool);

KILNN_END_C

#endif

// What is settled once per process: the CPU, the instruction set and the environment's settings.
#ifndef KN_BASE_RUNTIME_H
#define KN_BASE_RUNTIME_H

#include "base/cpu.h"
#include "kilnn/runtime.h"

typedef struct kn_runtime {
    kn_cpu cpu;
    kn_level level; // the best that KILNN_MAX_ISA allows
    bool verbose;
    bool idle_threads_sleep; // those of OpenMP
} kn_runtime;

// Valid, and constant, once kn_start has returned.
extern kn_runtime kn_process;

// Every entry point that needs the runtime calls this first. It is cheap after the first time.
kilnn_status kn_start(const char *operation);

#endif

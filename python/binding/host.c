// PyTorch as the host of a call: its tensors and its threads. The functions are those of its stable
// C ABI, whose addresses Python looks up, so nothing here is compiled against it.
#include "binding.h"

typedef void range_task(int64_t begin, int64_t end, void *context);
typedef int32_t parallel_for_function(int64_t begin, int64_t end, int64_t grain, range_task *task,
                                      void *context);
typedef int32_t get_threads_function(uint32_t *threads);

struct kp_host {
    const void *exchange;
    parallel_for_function *parallel_for;
    get_threads_function *get_threads;
};

static const char capsule_name[] = "kilnn.host";

static void destroy(PyObject *capsule) {
    PyMem_Free(PyCapsule_GetPointer(capsule, capsule_name));
}

PyObject *kp_new_host(PyObject *Py_UNUSED(module), PyObject *arguments) {
    PyObject *exchange, *parallel_for, *get_threads;
    if (!PyArg_ParseTuple(arguments, "OO!O!", &exchange, &PyLong_Type, &parallel_for, &PyLong_Type,
                          &get_threads))
        return NULL;
    const kp_host given = {PyCapsule_GetPointer(exchange, "dlpack_exchange_api"),
                           (parallel_for_function *)PyLong_AsVoidPtr(parallel_for),
                           (get_threads_function *)PyLong_AsVoidPtr(get_threads)};
    if (PyErr_Occurred())
        return NULL;
    kp_host *host = PyMem_Malloc(sizeof *host);
    if (!host)
        return PyErr_NoMemory();
    *host = given;
    PyObject *capsule = PyCapsule_New(host, capsule_name, destroy);
    if (!capsule)
        PyMem_Free(host);
    return capsule;
}

const kp_host *kp_host_of(PyObject *capsule) {
    return PyCapsule_GetPointer(capsule, capsule_name);
}

const void *kp_host_exchange(const kp_host *host) {
    return host->exchange;
}

typedef struct tasks {
    void (*task)(void *argument, int index);
    void *argument;
} tasks;

static void run_range(int64_t begin, int64_t end, void *context) {
    const tasks *work = context;
    for (int64_t i = begin; i < end; i++)
        work->task(work->argument, (int)i);
}

// It fails only if a task throws, which these cannot.
static void parallel_for(void *state, int count, void (*task)(void *, int), void *argument) {
    ((const kp_host *)state)->parallel_for(0, count, 1, run_range, &(tasks){task, argument});
}

kilnn_thread_pool kp_host_pool(const kp_host *host) {
    uint32_t threads = 1;
    host->get_threads(&threads);
    return (kilnn_thread_pool){parallel_for, (void *)host, (int)threads};
}

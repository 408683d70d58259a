#include "pools/pool.h"

const kilnn_thread_pool *usual_pool(void) {
    return NULL;
}

// The lines that KILNN_VERBOSE asks for.
#include "base/plan.h"
#include "base/system.h"

#include <stdio.h>

void kn_log(const kilnn_plan *plan, int threads, double started) {
    double microseconds = (kn_seconds() - started) * 1e6;
    // One write per line, so that lines from several threads do not mix.
    char operands[2048] = "";
    size_t used = 0;
    for (int i = 0; i < plan->operand_count && used < sizeof operands; i++) {
        const kilnn_tensor *tensor = &plan->operands[i].tensor;
        if (kn_is_given(tensor))
            used += (size_t)snprintf(operands + used, sizeof operands - used, " %s=%s%s%s",
                                     plan->operands[i].name, kilnn_type_name(tensor->type),
                                     kn_shape_text(tensor).text, tensor->packing ? "packed" : "");
    }
    char team[32] = "";
    if (threads)
        (void)snprintf(team, sizeof team, " threads=%d", threads);
    (void)fprintf(stderr, "kilnn: %s %s kernel=%s%s%s time=%.2fus\n", threads ? "run" : "plan",
                  plan->operation, plan->kernel, operands, team, microseconds);
}

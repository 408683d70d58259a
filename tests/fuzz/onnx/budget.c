// The linker's --wrap puts these functions in the place of the library's own.
#include "onnx/budget.h"

#include "graph/operations.h"

// In elements that are read or written.
static const double budget = 3e5, cost_of_plan = 300, cost_of_graph = 3000, cost_of_flop = 0.05;
static double spent;

void *__real_kn_allocate_tensor(size_t bytes);
kilnn_status __real_kn_plan_node(kilnn_graph *graph, const kn_node *node, kilnn_plan **plan);
kilnn_status __real_kn_graph_create_transient(const kilnn_plan_run_args *run, kilnn_graph **graph);

void renew_budget(void) {
    spent = 0;
}

bool has_budget(void) {
    return spent <= budget;
}

static kilnn_status spend(double cost) {
    spent += cost;
    return has_budget() ? KILNN_OK : KN_NO_MEMORY("fuzzer", "the budget is spent");
}

void *__wrap_kn_allocate_tensor(size_t bytes) {
    return spend((double)bytes / 16) == KILNN_OK ? __real_kn_allocate_tensor(bytes) : NULL;
}

kilnn_status __wrap_kn_plan_node(kilnn_graph *graph, const kn_node *node, kilnn_plan **plan) {
    double cost = cost_of_plan + cost_of_flop * kn_flops(graph, node);
    for (int i = 0; i < node->input_count; i++)
        cost += (double)kn_element_count(kn_tensor_of(graph, node->inputs[i].value));
    for (int i = 0; i < node->output_count; i++)
        cost += (double)kn_element_count(kn_tensor_of(graph, node->outputs[i].value));
    KN_TRY(spend(cost));
    return __real_kn_plan_node(graph, node, plan);
}

// A loop makes one for each trip.
kilnn_status __wrap_kn_graph_create_transient(const kilnn_plan_run_args *run, kilnn_graph **graph) {
    KN_TRY(spend(cost_of_graph));
    return __real_kn_graph_create_transient(run, graph);
}

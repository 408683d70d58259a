// Tiles that stay in their own narrow type, where a kernel has that type and formula.
#include "ops/elementwise/tiles.h"

// KN_FORM_COUNT if it has none.
static kn_narrow_form form_of(const kilnn_tensor *tensor) {
    if (kn_is_in(tensor->type, KN_BYTES))
        return tensor->zero_point && kn_is_in(tensor->zero_point->type, KN_FLOATS) ? KN_FORM_COUNT
                                                                                   : KN_FORM_BYTES;
    if (kn_is_scaled(tensor))
        return KN_FORM_COUNT;
    return tensor->type == KILNN_BF16  ? KN_FORM_BF16
           : tensor->type == KILNN_F16 ? KN_FORM_F16
                                       : KN_FORM_COUNT;
}

static void compute_narrow(kn_tile *tile) {
    const kn_elementwise *plan = tile->plan;
    kn_narrow_map map;
    map.rows = tile->rows;
    map.count = tile->count;
    map.inputs = plan->narrow_inputs;
    map.kernel = plan->kernel;
    map.function = plan->function;
    map.dst = kn_tile_target(tile, plan->lead);
    map.to = kn_coding_of(tile->run, plan->lead);
    for (int i = 0; i < map.inputs; i++) {
        const int slot = i + (i >= plan->lead);
        map.src[i] = kn_tile_read(tile, slot);
        map.from[i] = kn_coding_of(tile->run, slot);
    }
    for (int i = 0; i < KN_MAX_NARROW_INPUTS; i++)
        map.factors[i] = plan->factors[i];
    kn_narrow_maps()->map(plan->form, plan->formula, &map);
}

void kn_elementwise_offer(kn_elementwise *plan, kn_narrow_formula formula, const float *factors,
                          int count) {
    const kn_narrow_form form = form_of(kn_plan_tensor(&plan->base, plan->lead));
    const int operands = plan->base.operand_count;
    if (form != KN_FORM_COUNT && plan->kernel && !kn_narrow_maps()->has(form, formula))
        formula = KN_NARROW_KERNEL;
    if (form == KN_FORM_COUNT || !kn_narrow_maps()->has(form, formula) ||
        operands > KN_MAX_NARROW_INPUTS + 1)
        return;
    for (int slot = 0; slot < operands; slot++)
        if (form_of(kn_plan_tensor(&plan->base, slot)) != form)
            return;
    for (int slot = 0; slot < operands; slot++)
        plan->operands[slot].tile_type = kn_plan_tensor(&plan->base, slot)->type;
    for (int i = 0; i < count; i++)
        plan->factors[i] = factors[i];
    plan->narrow_inputs = operands - 1;
    plan->form = form;
    plan->formula = formula;
    plan->needs_spare = false;
    plan->compute = compute_narrow;
}

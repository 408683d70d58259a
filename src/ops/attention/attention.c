// Attention's checks and block sizes.
#include "kernels/attention.h"
#include "kernels/gemm.h"
#include "ops/attention/plan.h"

#include <inttypes.h>
#include <math.h>

// A block of scores, with the queries and their sums, stays within the first cache.
enum {
    KEY_BLOCK = 128,
    KEY_BLOCK_FOR_ROWS = 256
};

enum {
    CONFLICTING_FLOATS = 512 // rows that are multiples of this apart share a few cache sets
};

static kilnn_status check_sharing(const char *name, const kilnn_tensor *tensor,
                                  const kilnn_tensor *query) {
    KN_TRY(kn_check_tensor("attention", name, tensor, KN_FLOATS));
    if (tensor->rank != query->rank)
        return KN_INVALID(
            "attention", "%s has shape %s, but must have as many axes as query, which has shape %s",
            name, kn_shape_text(tensor).text, kn_shape_text(query).text);
    for (int i = 0; i < query->rank - 2; i++)
        if (query->shape[i] != 0 &&
            (tensor->shape[i] == 0 || query->shape[i] % tensor->shape[i] != 0))
            return KN_INVALID("attention",
                              "%s has shape %s, but its size along axis %d must divide that of "
                              "query, which has shape %s",
                              name, kn_shape_text(tensor).text, i, kn_shape_text(query).text);
    return KILNN_OK;
}

static kilnn_status check_options(const kilnn_attention_args *args) {
    if ((unsigned)args->causal > KILNN_CAUSAL_BOTTOM_RIGHT)
        return KN_INVALID("attention", "causal is %d, which is not a kilnn_causal",
                          (int)args->causal);
    if (!args->has_scale && args->scale != 0)
        return KN_INVALID("attention", "scale is %g, but has_scale is not set", args->scale);
    if (!isfinite(args->scale))
        return KN_INVALID("attention", "scale is %g, but must be finite", args->scale);
    return KILNN_OK;
}

kilnn_status kilnn_attention_shape(const kilnn_attention_args *args, kilnn_list *shape) {
    KN_REQUIRE_POINTER("attention", args);
    KN_REQUIRE_POINTER("attention", shape);
    const kilnn_tensor *query = &args->query, *key = &args->key, *value = &args->value;
    KN_TRY(kn_check_tensor("attention", "query", query, KN_FLOATS));
    if (query->rank < 2)
        return KN_INVALID("attention", "query has shape %s, but must have at least 2 axes",
                          kn_shape_text(query).text);
    KN_TRY(check_sharing("key", key, query));
    KN_TRY(check_sharing("value", value, query));
    const int last = query->rank - 1;
    if (key->shape[last] != query->shape[last])
        return KN_INVALID("attention", "key has shape %s, but must have query's depth, %" PRId64,
                          kn_shape_text(key).text, query->shape[last]);
    if (value->shape[last - 1] != key->shape[last - 1])
        return KN_INVALID(
            "attention", "value has shape %s, but must have a row for each of the %" PRId64 " keys",
            kn_shape_text(value).text, key->shape[last - 1]);
    KN_TRY(check_options(args));
    kilnn_list attended = kn_shape_of(query);
    attended.values[last] = value->shape[last];
    KN_TRY(kn_check_sizes("attention", "dst", attended.count, attended.values));
    *shape = attended;
    return KILNN_OK;
}

static kilnn_status check_others(const kilnn_attention_args *args, kilnn_list shape,
                                 kilnn_tensor *mask) {
    KN_TRY(kn_check_shaped("attention", "dst", &args->dst, KN_FLOATS, &shape));
    if (kn_is_given(&args->mask)) {
        shape.values[shape.count - 1] = args->key.shape[shape.count - 2];
        KN_TRY(kn_check_tensor("attention", "mask", &args->mask, KN_FLOATS | KN_TYPE(KILNN_BOOL)));
        KN_TRY(kn_broadcast("attention", "mask", &args->mask, &shape, mask));
    }
    shape.count--;
    if (kn_is_given(&args->log_sum_exp))
        KN_TRY(kn_check_shaped("attention", "log_sum_exp", &args->log_sum_exp, KN_FLOATS, &shape));
    return KILNN_OK;
}

static void describe(kn_attention_plan *plan, const kilnn_attention_args *args) {
    const int outer = args->query.rank - 2;
    plan->outer_rank = outer;
    plan->queries = args->query.shape[outer];
    plan->keys = args->key.shape[outer];
    plan->depth = args->query.shape[outer + 1];
    plan->value_depth = args->value.shape[outer + 1];
    plan->scale = args->has_scale ? args->scale : (float)(1 / sqrt((double)kn_max(plan->depth, 1)));
    plan->reach = args->causal == KILNN_CAUSAL_NONE       ? plan->keys
                  : args->causal == KILNN_CAUSAL_TOP_LEFT ? 1
                                                          : plan->keys - plan->queries + 1;
    plan->sharing_heads = 1;
    if (outer > 0 && args->key.shape[outer - 1] == args->value.shape[outer - 1])
        plan->sharing_heads = args->query.shape[outer - 1] / args->key.shape[outer - 1];
}

// Columns pay for their empty lanes, and for transposing the queries and the results. Rows pay for
// adding up lanes: for each score, and at the ends of their softmax. Both are cycles for a key.
static bool rows_are_faster(const kn_attention_plan *plan, int64_t queries) {
    const int64_t lanes = kn_gemm()->lanes, vectors = kn_ceil_div(queries, lanes);
    const double keys = (double)kn_max(plan->keys, 1),
                 depths = (double)(plan->depth + plan->value_depth);
    const double columns =
        (double)vectors * (depths * ((vectors == 1 ? 0.7 : 0.52) + 7 / keys) + 6);
    const double row =
        0.6 * (double)(kn_ceil_div(plan->depth, lanes) + kn_ceil_div(plan->value_depth, lanes)) +
        2.2 + 60 / fmin(keys, KEY_BLOCK_FOR_ROWS);
    return queries == 1 || (double)queries * row < columns;
}

static void choose_blocks(kn_attention_plan *plan) {
    const kn_gemm_table *gemm = kn_gemm();
    const int64_t heads = kn_volume(plan->outer_rank, kn_plan_tensor(&plan->base, KN_QUERY)->shape);
    int64_t widest = kn_min(gemm->panel_columns, KN_MAX_QUERY_BLOCK);
    // A single long block would keep only one thread busy.
    if (heads * plan->queries <= widest && plan->keys > KEY_BLOCK_FOR_ROWS)
        widest = kn_round_up(kn_ceil_div(heads * plan->queries, 2), gemm->lanes);
    plan->head_block = kn_clamp(widest / plan->queries, 1, plan->sharing_heads);
    plan->head_blocks = kn_ceil_div(plan->sharing_heads, plan->head_block);
    plan->query_blocks = kn_ceil_div(plan->queries, widest);
    plan->blocks = heads / plan->sharing_heads * plan->head_blocks * plan->query_blocks;
    plan->has_rows =
        plan->query_blocks == 1 && rows_are_faster(plan, plan->head_block * plan->queries);
    plan->key_block = kn_clamp(plan->keys, 1, plan->has_rows ? KEY_BLOCK_FOR_ROWS : KEY_BLOCK);
    const kilnn_tensor *query = kn_plan_tensor(&plan->base, KN_QUERY),
                       *key = kn_plan_tensor(&plan->base, KN_KEY);
    plan->prefetches = kn_element_count(query) + kn_element_count(key) >
                       4 * kn_process.cpu.l2_bytes / kilnn_type_bits(key->type);
    plan->gathers_values =
        !plan->has_rows && kn_has_thin_panels() &&
        kn_plan_tensor(&plan->base, KN_VALUE)->strides[plan->outer_rank] % CONFLICTING_FLOATS == 0;
    plan->base.kernel = plan->has_rows ? "rows" : "columns";
    // Few queries wait for the keys to arrive from memory.
    plan->base.cycles = (double)heads * (double)kn_max(plan->queries, 4) * (double)plan->keys *
                        (double)(plan->depth + plan->value_depth + 16) / (2.0 * gemm->lanes);
}

static bool has_bf16_rows(const kn_attention_plan *plan, int operand) {
    const kilnn_tensor *tensor = kn_plan_tensor(&plan->base, operand);
    return kn_attention_bf16() && tensor->type == KILNN_BF16 &&
           tensor->strides[plan->outer_rank + 1] == 1;
}

static void choose_bf16_kernels(kn_attention_plan *plan) {
    plan->has_word_scores = has_bf16_rows(plan, KN_QUERY) && has_bf16_rows(plan, KN_KEY) &&
                            plan->depth > 0 && plan->depth % 2 == 0;
    plan->reads_bf16_values = plan->has_rows && has_bf16_rows(plan, KN_VALUE);
}

// A matrix with `size` values for each of `queries`, in rows of whole vectors.
static int64_t reserve_matrix(kn_attention_plan *plan, int64_t queries, int64_t size,
                              int64_t bytes) {
    const int lanes = kn_gemm()->lanes;
    return plan->has_rows
               ? kn_reserve(&plan->base.thread_bytes, kn_round_up(size, lanes), queries * bytes)
               : kn_reserve(&plan->base.thread_bytes, size, kn_round_up(queries, lanes) * bytes);
}

// Of a block of key or value.
static bool needs_copies(const kn_attention_plan *plan, int operand) {
    const kilnn_tensor *tensor = kn_plan_tensor(&plan->base, operand);
    return (operand == KN_VALUE && plan->gathers_values) || tensor->type != KILNN_F32 ||
           (plan->has_rows && tensor->strides[plan->outer_rank + 1] != 1);
}

static void reserve_scratch(kn_attention_plan *plan) {
    const int64_t queries = kn_min(plan->head_block * plan->queries, kn_gemm()->panel_columns);
    plan->at.queries = reserve_matrix(plan, queries, plan->depth, sizeof(float));
    plan->at.scores = reserve_matrix(plan, queries, plan->key_block, sizeof(float));
    plan->at.sums = reserve_matrix(plan, queries, plan->value_depth, sizeof(float));
    if (plan->keys > KN_KEY_RUN)
        plan->at.earlier_sums = reserve_matrix(plan, queries, plan->value_depth, sizeof(float));
    // The word kernel cannot scale its sums before it adds a mask.
    plan->at.mask = plan->at.scores;
    if (plan->has_word_scores && !plan->has_rows && plan->mask.type != KILNN_NO_TYPE)
        plan->at.mask = reserve_matrix(plan, queries, plan->key_block, sizeof(float));
    if (plan->mask.type == KILNN_BOOL)
        plan->at.bools = reserve_matrix(plan, queries, plan->key_block, 1);
    plan->at.bias = kn_reserve(&plan->base.thread_bytes, plan->key_block, sizeof(float));
    if (needs_copies(plan, KN_KEY) || needs_copies(plan, KN_VALUE))
        plan->at.staged =
            kn_reserve(&plan->base.thread_bytes,
                       kn_round_up(kn_max(plan->depth, plan->value_depth), kn_gemm()->lanes),
                       plan->key_block * (int64_t)sizeof(float));
}

kilnn_status kilnn_attention_plan(const kilnn_attention_args *args, kilnn_plan **plan) {
    kilnn_list shape;
    kilnn_tensor mask = {0};
    KN_TRY(kilnn_attention_shape(args, &shape));
    KN_REQUIRE_POINTER("attention", plan);
    KN_TRY(check_others(args, shape, &mask));
    kilnn_plan *base;
    KN_TRY(kn_plan_new("attention", sizeof(kn_attention_plan), KN_ATTENTION_OPERANDS, &base));
    kn_plan_add(base, "query", &args->query, KN_INPUT);
    kn_plan_add(base, "key", &args->key, KN_INPUT);
    kn_plan_add(base, "value", &args->value, KN_INPUT);
    kn_plan_add(base, "mask", &args->mask, KN_INPUT);
    kn_plan_add(base, "dst", &args->dst, KN_OUTPUT);
    kn_plan_add(base, "log_sum_exp", &args->log_sum_exp, KN_OUTPUT);
    if (!kn_plan_is_empty(base)) {
        kn_attention_plan *attention = (kn_attention_plan *)base;
        attention->mask = mask;
        describe(attention, args);
        choose_blocks(attention);
        choose_bf16_kernels(attention);
        reserve_scratch(attention);
        base->flushes_denormals = true;
        base->run = kn_run_attention;
    }
    return kn_plan_finish(base, plan);
}

KN_DEFINE_CALL(attention)

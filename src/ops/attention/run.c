// Attention for one block of queries.
#include "kernels/attention.h"
#include "kernels/dot.h"
#include "kernels/gemm.h"
#include "kernels/gemm_words.h"
#include "ops/attention/block.h"

#include <float.h>
#include <math.h>
#include <string.h>

enum {
    KEYS_AHEAD = 32 // of those that queries in rows are reading
};

static void scale_by_factors(const block *b, matrix m) {
    const kn_attention_table *kernels = kn_attention();
    (b->plan->has_rows ? kernels->scale_rows : kernels->scale_columns)(m.data, m.rows, m.pitch,
                                                                       b->factor);
}

// The product that makes the scores adds the mask. One that hides padding is the same for every
// query, and is then a bias.
static kn_finish add_mask(const block *b, matrix scores, int64_t first_key) {
    const view *mask = &b->views[KN_MASK];
    if (!mask->data)
        return (kn_finish){0};
    if (b->plan->has_rows || mask->row_step != 0 || (b->heads > 1 && mask->head_step != 0)) {
        const matrix addend = matrix_at(b, b->plan->at.mask, scores.size);
        load_mask(b, addend, first_key);
        return (kn_finish){.addend = addend.data};
    }
    float *bias = (float *)(b->scratch + b->plan->at.bias);
    const kn_coded first = kn_coded_at(kn_plain(mask->data, mask->type), first_key * mask->step);
    if (mask->type != KILNN_BOOL)
        kn_recode_box(1, &scores.size, kn_plain(bias, KILNN_F32), (int64_t[]){1}, first,
                      &mask->step);
    for (int64_t key = 0; mask->type == KILNN_BOOL && key < scores.size; key++)
        bias[key] = ((const char *)first.data)[key * mask->step] ? 0 : -INFINITY;
    return (kn_finish){.bias = bias, .is_per_row = true};
}

// result = left @ right, and then `finish`. The dot kernel takes `right` transposed.
static void multiply(const block *b, void (*kernel)(const kn_product *), matrix result, view left,
                     view right, int64_t depth, kn_finish finish) {
    const kn_segment terms = {0, 0, depth};
    const kn_product product = {
        .rows = result.rows,
        .columns = b->plan->has_rows ? result.size : b->width,
        .a = (const float *)left.data,
        .a_rows.step = left.row_step,
        .a_step = left.step,
        .b = (const float *)right.data,
        .b_step = right.row_step,
        .segments = &terms,
        .segment_count = 1,
        .c = result.data,
        .c_rows.step = result.pitch,
        .finish = finish,
        .prefetch = b->upcoming,
        .prefetch_bytes = b->upcoming_bytes,
        .b_ahead = b->meets_keys && b->plan->has_rows ? KEYS_AHEAD * right.row_step : 0,
        .prefetches_a =
            b->meets_keys && !b->plan->has_rows && left.step == (b->plan->has_word_scores ? 2 : 1)};
    kernel(&product);
}

static void score_word_rows(const block *b, matrix queries, matrix scores, view keys, view values) {
    const kn_row_scoring scoring = {.queries = b->count,
                                    .keys = scores.size,
                                    .depth = queries.size,
                                    .query = queries.data,
                                    .key = keys.data,
                                    .scores = scores.data,
                                    .query_pitch = queries.pitch,
                                    .key_pitch = keys.row_step * kn_type_bytes(keys.type),
                                    .score_pitch = scores.pitch,
                                    .value = values.data,
                                    .value_pitch = values.row_step * kn_type_bytes(values.type)};
    kn_attention_bf16()->score_rows(&scoring, b->plan->scale);
}

static void score_words(const block *b, matrix queries, matrix scores, int64_t first_key,
                        kn_finish mask) {
    view keys = rows_of(b, KN_KEY, first_key);
    if (b->plan->has_rows) {
        if (!mask.addend)
            clear(scores, sizeof(float));
        score_word_rows(b, queries, scores, keys, rows_of(b, KN_VALUE, first_key));
        return;
    }
    keys.step = 2;
    multiply(b, kn_gemm_bf16()->multiply, scores, keys, as_view(queries), queries.size,
             (kn_finish){0});
    kn_attention_bf16()->finish_scores(scores.data, scores.rows, scores.pitch, b->plan->scale,
                                       &mask);
}

static void score(const block *b, matrix queries, matrix scores, int64_t first_key) {
    const kn_finish mask = add_mask(b, scores, first_key);
    const view keys = rows_of(b, KN_KEY, first_key), ours = as_view(queries);
    const int64_t depth = queries.size;
    if (b->plan->has_word_scores) {
        score_words(b, queries, scores, first_key, mask);
    } else if (!b->plan->has_rows) {
        multiply(b, kn_gemm()->multiply, scores, readable(b, keys, scores.size, depth), ours, depth,
                 mask);
    } else if (keys.row_step == 1 && keys.type == KILNN_F32) {
        multiply(b, kn_gemm()->multiply, scores, ours, transposed(keys), depth, mask);
    } else {
        multiply(b, kn_dot()->multiply, scores, ours, readable(b, keys, scores.size, depth), depth,
                 mask);
    }
}

static void weigh(block *b, matrix scores, int64_t first_key) {
    const int64_t reach = b->first_query + b->plan->reach - first_key;
    kn_score_block part = {
        scores.data, b->count, scores.size, scores.pitch, kn_clamp(reach, 0, scores.size),
        b->seen,     b->max,   b->sum,      b->factor};
    for (int64_t head = 0; reach < scores.size && head < b->heads; head++)
        for (int64_t i = 0; i < b->queries; i++)
            b->seen[head * b->queries + i] = (float)kn_clamp(reach + i, 0, scores.size);
    (b->plan->has_rows ? kn_attention()->weigh_rows : kn_attention()->weigh_columns)(&part);
}

static void add_values(const block *b, matrix weights, matrix sums, int64_t first_key) {
    view values = rows_of(b, KN_VALUE, first_key);
    const view ours = as_view(weights);
    const kn_finish earlier = {.addend = first_key % KN_KEY_RUN > 0 ? sums.data : NULL};
    const int64_t keys = weights.size;
    if (earlier.addend)
        scale_by_factors(b, sums);
    if (b->plan->reads_bf16_values) {
        if (!earlier.addend)
            clear(sums, sizeof(float));
        multiply(b, kn_attention_bf16()->add_products, sums, ours, values, keys, earlier);
        return;
    }
    values = (b->plan->gathers_values ? staged : readable)(b, values, keys, sums.size);
    if (b->plan->has_rows)
        multiply(b, kn_gemm()->multiply, sums, ours, values, keys, earlier);
    else
        multiply(b, kn_gemm()->multiply, sums, transposed(values), ours, keys, earlier);
}

static void set_run_aside(block *b, matrix sums) {
    memcpy(b->scratch + b->plan->at.earlier_sums, sums.data,
           (size_t)(sums.rows * sums.pitch) * sizeof(float));
    for (int64_t i = 0; i < b->width; i++) {
        b->earlier_max[i] = b->max[i];
        b->earlier_sum[i] = b->sum[i];
        b->sum[i] = 0;
    }
}

static void add_earlier_runs(block *b, matrix sums) {
    const matrix earlier = matrix_at(b, b->plan->at.earlier_sums, sums.size);
    for (int64_t i = 0; i < b->width; i++) {
        b->factor[i] = expf(b->earlier_max[i] - b->max[i]);
        b->sum[i] += b->earlier_sum[i] * b->factor[i];
    }
    scale_by_factors(b, earlier);
    for (int64_t i = 0; i < sums.rows * sums.pitch; i++)
        sums.data[i] += earlier.data[i];
}

// Has the next product fetch some rows of key or value, if it can. That hides their way from memory
// far better than asking for them all at once.
static bool fetch_in_product(block *b, int operand, int64_t first, int64_t rows, int64_t columns) {
    const view v = b->views[operand];
    const bool can = b->meets_keys && !b->plan->has_rows && b->width > kn_gemm()->lanes && v.data &&
                     v.row_step == columns;
    b->upcoming = can ? rows_of(b, operand, first).data : NULL;
    b->upcoming_bytes = can ? rows * columns * kn_type_bytes(v.type) : 0;
    return can;
}

static void add_keys(block *b, matrix queries, matrix sums, int64_t first, int64_t end) {
    const kn_attention_plan *plan = b->plan;
    for (; first < end; first += plan->key_block) {
        const matrix scores = matrix_at(b, plan->at.scores, kn_min(plan->key_block, end - first));
        const bool has_values = fetch_in_product(b, KN_VALUE, first, scores.size, sums.size);
        score(b, queries, scores, first);
        // After the last keys come those of the next head, as a rule.
        fetch_in_product(b, KN_KEY, first + scores.size, scores.size, plan->depth);
        if (b->meets_keys && !plan->has_rows && !has_values)
            prefetch(rows_of(b, KN_VALUE, first), scores.size, sums.size);
        weigh(b, scores, first);
        if (sums.size > 0)
            add_values(b, scores, sums, first);
    }
}

static void store_results(block *b, matrix sums) {
    for (int64_t i = 0; i < b->width; i++)
        b->factor[i] = 1 / (b->sum[i] == 0 ? 1 : b->sum[i]);
    scale_by_factors(b, sums);
    transfer(b, sums, KN_ATTENDED, 0);
    if (!b->views[KN_LOG_SUM_EXP].data)
        return;
    for (int64_t i = 0; i < b->count; i++)
        b->max[i] = b->sum[i] == 0 ? 0 : b->max[i] + logf(b->sum[i]);
    transfer(b, (matrix){b->max, 1, 1, 1}, KN_LOG_SUM_EXP, 0);
}

static void attend(block *b) {
    const kn_attention_plan *plan = b->plan;
    const matrix queries =
        matrix_at(b, plan->at.queries, plan->depth / (plan->has_word_scores ? 2 : 1));
    const matrix sums = matrix_at(b, plan->at.sums, plan->value_depth);
    const int64_t keys = kn_clamp(b->first_query + b->queries - 1 + plan->reach, 0, plan->keys);
    for (int64_t i = 0; i < b->width; i++) {
        b->max[i] = -FLT_MAX;
        b->sum[i] = b->seen[i] = 0;
        b->factor[i] = plan->scale;
    }
    if (plan->prefetches)
        prefetch(b->views[KN_QUERY], b->queries, plan->depth);
    if (plan->has_word_scores) {
        load_query_words(b, queries);
    } else {
        load(b, queries, KN_QUERY, 0, sizeof(float));
        scale_by_factors(b, queries);
    }
    if (plan->prefetches)
        prefetch(b->views[KN_ATTENDED], b->queries, plan->value_depth);
    if (keys == 0 || plan->has_rows)
        clear(sums, sizeof(float));
    for (int64_t first = 0; first < keys; first += KN_KEY_RUN) {
        if (first > 0)
            set_run_aside(b, sums);
        add_keys(b, queries, sums, first, kn_min(first + KN_KEY_RUN, keys));
        if (first > 0)
            add_earlier_runs(b, sums);
    }
    store_results(b, sums);
}

// `place` is the block's first head, as an index along each of query's outer axes.
static view view_of(const kn_run *run, int operand, const int64_t *place, int64_t first_query) {
    const kn_attention_plan *plan = (const kn_attention_plan *)run->plan;
    const kilnn_tensor *tensor =
        operand == KN_MASK ? &plan->mask : kn_plan_tensor(run->plan, operand);
    const int64_t *sizes = kn_plan_tensor(run->plan, KN_QUERY)->shape, *strides = tensor->strides;
    const int outer = plan->outer_rank;
    if (!run->data[operand] || (operand == KN_MASK && plan->keys == 0))
        return (view){0};
    int64_t offset = operand == KN_KEY || operand == KN_VALUE ? 0 : first_query * strides[outer];
    for (int i = 0; i < outer; i++)
        offset +=
            (tensor->shape[i] == sizes[i] ? place[i] : place[i] / (sizes[i] / tensor->shape[i])) *
            strides[i];
    return (view){(char *)run->data[operand] + offset * kn_type_bytes(tensor->type),
                  outer ? strides[outer - 1] : 0, strides[outer],
                  operand == KN_LOG_SUM_EXP ? 0 : strides[outer + 1], tensor->type};
}

// Blocks hold equal numbers of vectors, as nearly as may be. They are taken from both ends in turn,
// so that threads share a causal triangle evenly.
static void choose_queries(block *b, int64_t turn) {
    const int64_t lanes = kn_gemm()->lanes, blocks = b->plan->query_blocks;
    const int64_t vectors = kn_ceil_div(b->plan->queries, lanes);
    const int64_t index = turn % 2 ? blocks - 1 - turn / 2 : turn / 2;
    b->first_query = kn_split(vectors, blocks, index) * lanes;
    b->queries =
        kn_min(kn_split(vectors, blocks, index + 1) * lanes, b->plan->queries) - b->first_query;
    b->count = b->heads * b->queries;
    b->width = kn_round_up(b->count, lanes);
}

static void attend_blocks(const kn_task_range *range, const void *context) {
    const kn_attention_plan *plan = context;
    const int64_t *sizes = kn_plan_tensor(&plan->base, KN_QUERY)->shape;
    route routes[KN_ATTENTION_OPERANDS];
    for (int operand = 0; operand < KN_ATTENTION_OPERANDS; operand++)
        routes[operand].sizes[0] = routes[operand].sizes[1] = routes[operand].sizes[2] = 0;
    block b;
    b.plan = plan;
    b.routes = routes;
    b.views[KN_KEY].data = NULL;
    b.scratch = range->scratch;
    for (int64_t index = range->begin; index < range->end; index++) {
        const int64_t heads_index = index / plan->query_blocks;
        const int64_t in_group = heads_index % plan->head_blocks * plan->head_block;
        int64_t head = heads_index / plan->head_blocks * plan->sharing_heads + in_group;
        int64_t place[KILNN_MAX_RANK] = {0};
        for (int i = plan->outer_rank - 1; i >= 0; i--) {
            place[i] = head % sizes[i];
            head /= sizes[i];
        }
        b.heads = kn_min(plan->head_block, plan->sharing_heads - in_group);
        choose_queries(&b, index % plan->query_blocks);
        const char *last_keys = b.views[KN_KEY].data;
        for (int operand = 0; operand < KN_ATTENTION_OPERANDS; operand++)
            b.views[operand] = view_of(range->run, operand, place, b.first_query);
        b.meets_keys = plan->prefetches && b.views[KN_KEY].data != last_keys;
        attend(&b);
    }
}

void kn_run_attention(const kn_run *run) {
    const kn_attention_plan *plan = (const kn_attention_plan *)run->plan;
    kn_parallel(run, plan->blocks, attend_blocks, plan);
}

#include "kilnn/indexing.h"
#include "ops/shared/recode.h"

#include <string.h>

enum {
    SRC,
    INDICES,
    COUNT,
    OPERANDS
};
enum {
    PIECE = 2048
};

typedef struct listing {
    const kilnn_tensor *src, *indices;
    int64_t *columns;
    int64_t count;
} listing;

static void list_element(listing *found, int64_t position) {
    const int64_t *strides = found->indices->strides;
    for (int axis = found->src->rank - 1; axis >= 0; axis--) {
        const int64_t size = found->src->shape[axis];
        found->columns[axis * strides[0] + found->count * strides[1]] =
            axis ? position % size : position;
        position = axis ? position / size : 0;
    }
}

// Eight truths are looked at as one word.
static void list_piece(listing *found, const uint8_t *truths, int64_t position, int64_t count) {
    const int64_t room = found->columns ? found->indices->shape[1] : 0;
    for (int64_t i = 0; i < count; i += 8) {
        uint64_t word;
        memcpy(&word, truths + i, sizeof word);
        for (; word && found->count < room; word &= word - 1, found->count++)
            list_element(found, position + i + __builtin_ctzll(word) / 8);
        found->count += (int64_t)(word * 0x0101010101010101U >> 56);
    }
}

static void run_nonzero(const kn_run *run) {
    const kilnn_tensor *src = kn_plan_tensor(run->plan, SRC);
    listing found = {src, kn_plan_tensor(run->plan, INDICES), run->data[INDICES], 0};
    // Rows are joined where they follow one another, but never reordered.
    kn_nest nest = {.count = 1, .loops = {{1, {1}}}};
    for (int axis = src->rank - 1; axis >= 0; axis--) {
        kn_loop *last = &nest.loops[nest.count - 1];
        if (last->size == 1)
            *last = (kn_loop){src->shape[axis], {src->strides[axis]}};
        else if (src->strides[axis] == last->size * last->stride[0])
            last->size *= src->shape[axis];
        else
            kn_nest_add(&nest, (kn_loop){src->shape[axis], {src->strides[axis]}});
    }
    const int64_t size = nest.loops[0].size, step = nest.loops[0].stride[0],
                  total = kn_element_count(src);
    kn_cursor at = {{0}, {0}};
    for (int64_t position = 0; position < total; position += size, kn_cursor_next(&at, &nest, 1)) {
        for (int64_t first = 0; first < size; first += PIECE) {
            uint8_t truths[PIECE + 8];
            const int64_t count = kn_min(PIECE, size - first);
            // A bool is read as u8, so that any byte but 0 becomes 1.
            const kn_coded row =
                kn_plain(run->data[SRC], src->type == KILNN_BOOL ? KILNN_U8 : src->type);
            kn_recode_line(count, kn_plain(truths, KILNN_BOOL), 1,
                           kn_coded_at(row, at.offset[0] + first * step), step);
            memset(truths + count, 0, 8);
            list_piece(&found, truths, position + first, count);
        }
    }
    *(int64_t *)run->data[COUNT] = found.count;
}

kilnn_status kilnn_nonzero_plan(const kilnn_nonzero_args *args, kilnn_plan **plan) {
    KN_REQUIRE_POINTER("nonzero", args);
    KN_REQUIRE_POINTER("nonzero", plan);
    const kilnn_tensor *indices = &args->indices;
    KN_TRY(kn_check_tensor("nonzero", "src", &args->src, KN_ANY_TYPE));
    if (kn_is_given(indices))
        KN_TRY(kn_check_shaped(
            "nonzero", "indices", indices, KN_TYPE(KILNN_S64),
            &KILNN_LIST(args->src.rank, indices->rank == 2 ? indices->shape[1] : 0)));
    KN_TRY(
        kn_check_shaped("nonzero", "count", &args->count, KN_TYPE(KILNN_S64), &KILNN_EMPTY_LIST));
    kilnn_plan *base;
    KN_TRY(kn_plan_new("nonzero", sizeof(kilnn_plan), OPERANDS, &base));
    kn_plan_add(base, "src", &args->src, KN_INPUT);
    kn_plan_add(base, "indices", indices, KN_OUTPUT);
    kn_plan_add(base, "count", &args->count, KN_OUTPUT);
    base->kernel = "scan";
    base->run = run_nonzero;
    return kn_plan_finish(base, plan);
}

KN_DEFINE_CALL(nonzero)

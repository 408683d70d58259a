#include "kilnn/resample.h"

#include "ops/shared/tail.h"
#include "ops/taps/taps.h"

typedef struct resampling {
    const char *operation;
    kilnn_resample_kind kind;
    const kilnn_resample_grid *grid;
    kn_geometry geometry;
    kilnn_list dst_shape;
} resampling;

static kilnn_status check_grid(const resampling *r, int rank) {
    const kilnn_resample_grid *grid = r->grid;
    if (r->kind != KILNN_RESAMPLE_NEAREST && r->kind != KILNN_RESAMPLE_LINEAR)
        return KN_INVALID(r->operation, "kind is %d, which is not a kilnn_resample_kind",
                          (int)r->kind);
    if ((unsigned)grid->coordinates > KILNN_ALIGN_CORNERS)
        return KN_INVALID(r->operation, "grid.coordinates is %d, which is not a kilnn_coordinates",
                          (int)grid->coordinates);
    if ((unsigned)grid->rounding > KILNN_ROUND_CEIL)
        return KN_INVALID(r->operation, "grid.rounding is %d, which is not a kilnn_rounding",
                          (int)grid->rounding);
    for (int i = 0; i < KN_COUNT_OF(grid->scales); i++) {
        double scale = grid->scales[i];
        if (scale != 0 && i >= rank)
            return KN_INVALID(r->operation, "grid.scales[%d] is %g, but there %s %d spatial %s", i,
                              scale, kn_plural(rank, "is", "are"), rank,
                              kn_plural(rank, "axis", "axes"));
        if (scale != 0 && !(scale >= 0x1p-56 && scale <= INT32_MAX))
            return KN_INVALID(r->operation, "grid.scales[%d] is %g, but must be from 2^-56 to %d",
                              i, scale, INT32_MAX);
    }
    return KILNN_OK;
}

static kilnn_status size_from_scales(const kilnn_resample_args *args, kilnn_list *size) {
    size->count = args->src.rank - 2;
    for (int i = 0; i < size->count; i++) {
        double scale = args->grid.scales[i], length = (double)args->src.shape[2 + i] * scale;
        if (scale == 0)
            return KN_INVALID("resample",
                              "size and grid.scales[%d] are left out, but one is needed", i);
        if (length > INT32_MAX)
            return KN_INVALID("resample", "grid.scales[%d] gives a size of %g, but the limit is %d",
                              i, length, INT32_MAX);
        size->values[i] = (int64_t)length;
    }
    return KILNN_OK;
}

static kilnn_status check_forward(const kilnn_resample_args *args, resampling *r) {
    KN_REQUIRE_POINTER("resample", args);
    *r = (resampling){.operation = "resample", .kind = args->kind, .grid = &args->grid};
    KN_TRY(kn_check_tensor("resample", "src", &args->src, KN_TAP_TYPES));
    KN_TRY(kn_check_image("resample", "src", &args->src));
    KN_TRY(check_grid(r, args->src.rank - 2));
    kilnn_list size = args->size;
    if (size.count == 0)
        KN_TRY(size_from_scales(args, &size));
    KN_TRY(kn_resizing_geometry(&r->geometry, "resample", "src", &args->src, "size", &size));
    return kn_geometry_output(&r->geometry, "resample", &r->dst_shape);
}

// Dividing last keeps whole and half positions exact.
static double stretch(const resampling *r, double x, double above, double below) {
    return r->grid->single_precision ? (float)x * (float)(above / below) : x * above / below;
}

static double position(const resampling *r, int axis, int64_t output) {
    const int number = kn_tensor_axis(&r->geometry, axis) - 2;
    const double scale = number < 0 ? 0 : r->grid->scales[number], o = (double)output;
    const double in = (double)r->geometry.axes[axis].input;
    const double out = (double)r->geometry.axes[axis].output;
    const double above = scale != 0 ? 1 : in, below = scale != 0 ? scale : out;
    switch (r->grid->coordinates) {
    case KILNN_ASYMMETRIC:
        return stretch(r, o, above, below);
    case KILNN_ALIGN_CORNERS: {
        double length = scale != 0 ? in * scale : out;
        return length > 1 ? stretch(r, o, in - 1, length - 1) : 0;
    }
    case KILNN_HALF_PIXEL_SYMMETRIC:
        return stretch(r, o + 0.5 - out / 2, above, below) + (in - 1) / 2;
    default:
        if (r->grid->coordinates == KILNN_PYTORCH_HALF_PIXEL && out == 1)
            return 0;
        return stretch(r, o + 0.5, above, below) - 0.5;
    }
}

static bool rounds_up(kilnn_rounding rounding, double fraction) {
    return rounding == KILNN_ROUND_HALF_UP     ? fraction >= 0.5
           : rounding == KILNN_ROUND_HALF_DOWN ? fraction > 0.5
                                               : rounding == KILNN_ROUND_CEIL && fraction > 0;
}

static kn_reading resample_rule(const void *context, int axis, int64_t output) {
    const resampling *r = context;
    const int64_t last = r->geometry.axes[axis].input - 1;
    const double x = position(r, axis, output);
    if (x <= 0 || x >= (double)last)
        return (kn_reading){x <= 0 ? 0 : last, 1, 1, {1, 0}};
    const int64_t below = (int64_t)x;
    const double fraction = x - (double)below;
    if (r->kind == KILNN_RESAMPLE_NEAREST)
        return (kn_reading){below + rounds_up(r->grid->rounding, fraction), 1, 1, {1, 0}};
    return (kn_reading){below, fraction > 0 ? 2 : 1, 1, {(float)(1 - fraction), (float)fraction}};
}

static kn_tap_problem problem_of(const resampling *r, const kilnn_tensor *from,
                                 const kilnn_tensor *to) {
    return (kn_tap_problem){.operation = r->operation,
                            .kind = KN_TAP_SUM,
                            .is_weighted = true,
                            .geometry = &r->geometry,
                            .rule = resample_rule,
                            .context = r,
                            .from = from,
                            .to = to};
}

kilnn_status kilnn_resample_shape(const kilnn_resample_args *args, kilnn_list *shape) {
    KN_REQUIRE_POINTER("resample", shape);
    resampling r;
    KN_TRY(check_forward(args, &r));
    *shape = r.dst_shape;
    return KILNN_OK;
}

kilnn_status kilnn_resample_plan(const kilnn_resample_args *args, kilnn_plan **plan) {
    KN_REQUIRE_POINTER("resample", plan);
    resampling r;
    KN_TRY(check_forward(args, &r));
    KN_TRY(kn_check_shaped("resample", "dst", &args->dst, KN_TAP_TYPES, &r.dst_shape));
    KN_TRY(kn_check_post("resample", &args->post, &r.dst_shape));
    kn_tap_problem problem = problem_of(&r, &args->src, &args->dst);
    problem.post = &args->post;
    return kn_taps_plan(&problem, plan);
}

KN_DEFINE_CALL(resample)

kilnn_status kilnn_resample_backward_plan(const kilnn_resample_backward_args *args,
                                          kilnn_plan **plan) {
    const char *operation = "resample_backward";
    KN_REQUIRE_POINTER(operation, plan);
    KN_REQUIRE_POINTER(operation, args);
    resampling r = {.operation = operation, .kind = args->kind, .grid = &args->grid};
    KN_TRY(kn_check_tensor(operation, "src_grad", &args->src_grad, KN_FLOATS));
    KN_TRY(kn_check_image(operation, "src_grad", &args->src_grad));
    KN_TRY(kn_check_tensor(operation, "dst_grad", &args->dst_grad, KN_FLOATS));
    KN_TRY(kn_check_image(operation, "dst_grad", &args->dst_grad));
    KN_TRY(check_grid(&r, args->src_grad.rank - 2));
    kilnn_list size = {.count = args->dst_grad.rank - 2};
    for (int i = 0; i < size.count; i++)
        size.values[i] = args->dst_grad.shape[2 + i];
    KN_TRY(kn_resizing_geometry(&r.geometry, operation, "src_grad", &args->src_grad,
                                "dst_grad's spatial shape", &size));
    KN_TRY(kn_geometry_output(&r.geometry, operation, &r.dst_shape));
    KN_TRY(kn_check_shaped(operation, "dst_grad", &args->dst_grad, KN_FLOATS, &r.dst_shape));
    kn_tap_problem problem = problem_of(&r, &args->dst_grad, &args->src_grad);
    problem.is_backward = true;
    return kn_taps_plan(&problem, plan);
}

KN_DEFINE_CALL(resample_backward)

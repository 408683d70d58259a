// Comparing the two sides' results. Ours must always match the references. Where oneDNN's then
// differ from ours, it is overruled; each such problem is printed and counted. If that happened
// often, the drop-in and the references could share a misreading, so it fails the test.
#include "problem.h"

// How far oneDNN's approximations and intermediate roundings may take it, as shares of the largest.
#define F32_LATITUDE 2e-4
#define NARROW_LATITUDE 2e-2

static struct tally { int problems, compared, only_ours, overruled, known; } tally;

static void note_operand(const operand *o) {
    note("\n  %d %s %s", o->id,
         o->use == READ ? "in"
         : o->home      ? "in place"
                        : "out",
         OURS(dt2str)(o->type));
    note_list("dims", o->shape);
    note(" %s", o->is_on_host ? "host" : OURS(fmt_tag2str)(o->tag));
    note_list("margin", o->margin);
    if (o->runtime_axes || o->mask)
        note(" runtime=%u mask=%d", o->runtime_axes, o->mask);
}

static void note_problem(const problem *p) {
    note("\n %s %s flags=%u axis=%d size=%d", OURS(prop_kind2str)(p->propagation),
         OURS(alg_kind2str)(p->algorithm), p->flags, p->axis, (int)p->size);
    for (int axis = 0; p->strides[axis]; axis++)
        note(" k%ds%dd%dp%d,%d", (int)p->kernel[axis], (int)p->strides[axis],
             (int)p->dilations[axis], (int)p->before[axis], (int)p->after[axis]);
    for (const post_op *op = p->post_ops; op < p->post_ops + p->post_op_count; op++)
        note(" +%s",
             op->algorithm ? OURS(alg_kind2str)(op->algorithm) : OURS(prim_kind2str)(op->kind));
    for (int i = 0; i < p->count; i++)
        note_operand(&p->operands[i]);
}

// Whether some value within `error` of `center` would be stored as `actual`.
static bool is_near(kilnn_type type, double actual, double center, double error) {
    if (!isfinite(center) || isnan(actual))
        return isnan(center) ? isnan(actual) || !is_float_type(type)
                             : actual == nearest_in(type, center);
    return actual >= nearest_in(type, center - error) && actual <= nearest_in(type, center + error);
}

static void check_against_references(const run *mine) {
    const problem *p = mine->problem;
    for (int i = 0; i < p->count; i++) {
        const operand *o = &p->operands[i];
        const ref_array *actual = &mine->results[i], *expected = &o->expected;
        const kilnn_type type = kilnn_type_of(o->type);
        assert_int_equal(actual->count, expected->count);
        for (int64_t at = 0; at < actual->count; at++)
            if (!is_near(type, actual->values[at], expected->values[at], expected->errors[at]))
                fail_test("element %d of argument %d is %.9g, but should be %.9g within %.3g",
                          (int)at, o->id, actual->values[at], expected->values[at],
                          expected->errors[at]);
    }
}

static double latitude(const problem *p) {
    for (int i = 0; i < p->count; i++)
        if (p->operands[i].type == dnnl_bf16 || p->operands[i].type == dnnl_f16)
            return NARROW_LATITUDE;
    return p->math_mode == dnnl_fpmath_mode_strict ? F32_LATITUDE : NARROW_LATITUDE;
}

bool results_agree(const run *theirs, const run *mine, char *text, size_t size) {
    const problem *p = mine->problem;
    for (int i = 0; i < p->count; i++) {
        const operand *o = &p->operands[i];
        const double *a = theirs->results[i].values, *b = mine->results[i].values;
        const double room = latitude(p) * fmax(largest_magnitude(&o->expected), 0.1);
        const kilnn_type type = kilnn_type_of(o->type);
        for (int64_t at = 0; at < o->expected.count; at++) {
            const double error = room + 4 * o->expected.errors[at];
            if (a[at] == b[at] || is_near(type, a[at], o->expected.values[at], error))
                continue;
            snprintf(text, size, "element %d of argument %d is %g, not %g", (int)at, o->id, a[at],
                     b[at]);
            return false;
        }
    }
    return true;
}

static void compare(const run *theirs, const run *mine) {
    const problem *p = mine->problem;
    char difference[128];

    assert_null(strstr(implementation(theirs), "kilnn"));
    compare_queries(theirs, mine);
    tally.compared++;
    if (results_agree(theirs, mine, difference, sizeof difference))
        return;
    dnnl_primitive_kind_t kind;
    assert_success(OURS(primitive_desc_query)(mine->pd, dnnl_query_primitive_kind, 0, &kind));
    const char *fault = known_fault(p, kind);
    fault = fault ? fault : self_contradiction(mine);
    *(fault ? &tally.known : &tally.overruled) += 1;
    print_message("  the references overrule %s in problem %d (%s): %s\n", implementation(theirs),
                  tally.problems, fault ? fault : "cause unknown", difference);
    if (getenv("KILNN_TEST_SEED"))
        fail_test("replayed alone, the problem is shown");
}

// `runs` has oneDNN's and then ours. A side that took no forward pass takes no backward one.
static void check_pass(const problem *p, run runs[2], const run *forward, bool takes[2]) {
    note_problem(p);
    takes[0] =
        takes[0] && !p->crashes_onednn && start_run(&runs[0], &real, p, forward) == dnnl_success;

    takes[1] =
        takes[1] && start_run(&runs[1], &ours, p, forward ? forward + 1 : NULL) == dnnl_success;
    if (takes[0] && !takes[1])
        fail_test("oneDNN takes this, and we refuse it; ONEDNN_VERBOSE=error says why");
    if (!takes[1])
        return;

    assert_memory_equal(implementation(&runs[1]), "kilnn:", strlen("kilnn:"));
    check_against_references(&runs[1]);
    if (takes[0])
        compare(&runs[0], &runs[1]);
}

void check(const problem *p) {
    run *runs = zeroed_memory(4 * sizeof *runs);
    bool takes[] = {true, true};
    const int compared = tally.compared;
    tally.problems++;
    if (p->forward)
        check_pass(p->forward, runs + 2, NULL, takes);
    check_pass(p, runs, p->forward ? runs + 2 : NULL, takes);
    if (takes[1])
        make_mistakes(p, p->forward ? &runs[3] : NULL);
    tally.compared = compared + takes[0];
    tally.only_ours += takes[1] && !takes[0];
    for (int i = 0; i < 4; i++)
        end_run(&runs[i]);
}

void for_each_problem(const char *name, int count, void (*make_and_check)(void)) {
    tally = (struct tally){0};
    for_each_seed(count, make_and_check);
    print_message(
        "  %s: %d problems, %d compared with oneDNN, %d that only we take; overruled: %d, "
        "and %d for known faults\n",
        name, tally.problems, tally.compared, tally.only_ours, tally.overruled, tally.known);
    assert_true(tally.problems < 50 || tally.compared > tally.problems / 4);
    assert_true(tally.overruled <= 2 + tally.compared / 50);
}

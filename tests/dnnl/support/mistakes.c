// A user's mistakes with a problem that our side takes. Each must give a status, and no crash.
#include "problem.h"

static void forget_a_memory(const problem *p, const operand *victim, const run *forward) {
    run *r = zeroed_memory(sizeof *r);
    problem *changed = zeroed_memory(sizeof *changed);
    *changed = *p;
    changed->forgotten_id = victim->id;
    for (int i = 0; i < p->count; i++)
        changed->operands[i].home = NULL;
    note("\n  without argument %d", victim->id);
    assert_int_equal(start_run(r, &ours, changed, forward), dnnl_invalid_arguments);
    end_run(r);
}

// The result may well be another valid problem, so any status will do if it leaves the descriptor
// null on failure.
static void spoil_a_descriptor(const problem *p, int victim, const run *forward) {
    run *r = zeroed_memory(sizeof *r);
    *r = (run){&ours, p, .hint = forward && !one_in(8) ? forward->pd : NULL};
    for (int i = 0; i < p->count; i++) {
        operand o = p->operands[i];
        if (i == victim) {
            const int64_t axis = random_int(0, o.shape.count - 1);
            if (one_in(2))
                o.shape.values[axis] = PICK(0, 1, 7, 1 << 20);
            else
                o.shape = random_list((int)random_int(1, 6), 0, 3);
            o = (operand){.type = mostly(o.type, random_type()), .shape = o.shape};
            o.tag = one_in(2) ? dnnl_format_tag_any : random_tag(o.shape.count);
            note("\n  with argument %d as %s %s", p->operands[i].id, OURS(dt2str)(o.type),
                 OURS(fmt_tag2str)(o.tag));
            note_list("dims", o.shape);
        }
        r->descs[i] = i == victim && one_in(6) ? NULL : make_desc(&ours, &o, true);
    }
    dnnl_status_t status = make_attr(r);
    if (status == dnnl_success)
        status = p->create(r, p);
    assert_int_equal(r->pd != NULL, status == dnnl_success);
    end_run(r);
}

void make_mistakes(const problem *p, const run *forward) {
    const int victim = (int)random_int(0, p->count - 1);
    if (p->operands[victim].stored.count && one_in(4))
        forget_a_memory(p, &p->operands[victim], forward);
    spoil_a_descriptor(p, victim, forward);
}

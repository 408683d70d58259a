// The reader of suites. A small problem that it accepts is run, and must give the right result.
#include "files.h"
#include "measure.h"
#include "operation.h"
#include "suite.h"

#include <string.h>

enum {
    MOST_RUNS = 2, // for each file
    MOST_BYTES = 48 << 10,
    MOST_FLOPS = 200000
};

static bool is_small(const struct problem *problem) {
    struct job job;
    const bool is_quick =
        job_describe(&job, problem) && job_bytes(&job) <= MOST_BYTES && job.flops <= MOST_FLOPS;
    job_free(&job);
    return is_quick;
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    FILE *file = file_of(data, size);
    struct suite suite = {.name = "suite"};
    const size_t count = suite_read_from(&suite, file) ? suite.count : 0;
    for (size_t i = 0, runs = 0; i < count; i++) {
        struct problem problem;
        if (parse_problem(suite.lines[i].text, "", "", &problem) && is_small(&problem) &&
            runs++ < MOST_RUNS && !verify(&problem))
            REQUIRE(!strstr(failure(), "wrong result"), "%s: %s", problem.text, failure());
    }
    suite_free(&suite);
    fclose(file);
    return 0;
}

static const struct key *choose_key(uint64_t *state, const struct key *keys) {
    size_t count = 0;
    while (keys[count].name)
        count++;
    return &keys[choose(state, count)];
}

static void write_pair(uint64_t *state, const struct key *key, char *text) {
    int used = sprintf(text, "%s=", key->name);
    if (key->kind == KEY_WORD) {
        const char *choices = key->choices ? key->choices : "fwd|bwd|bwd_d|bwd_w";
        const char *word = choices + choose(state, strlen(choices));
        while (word > choices && word[-1] != '|')
            word--;
        sprintf(text + used, "%.*s", (int)strcspn(word, "|"), word);
        return;
    }
    const size_t count =
        key->kind == KEY_LIST ? 1 + choose(state, choose(state, 8) ? 4 : KILNN_MAX_RANK) : 1;
    for (size_t i = 0; i < count; i++) {
        const int64_t number = choose_size(state) % (INT64_C(1) << 31);
        used += sprintf(text + used, "%s%lld", i ? "x" : "",
                        (long long)(number < key->least ? key->least : number));
    }
}

// Gives one key of a valid problem a new value, or now and then takes the next operation in the
// table.
static bool change_problem(uint64_t *state, struct problem *problem) {
    const struct operation *operation = problem->operation;
    char line[2 * MAX_LINE], words[MAX_LINE];
    if (choose(state, 8) == 0) {
        operation += operation == operations || (operation[1].name && choose(state, 2)) ? 1 : -1;
        sprintf(words, "dir=%s", operation->direction);
    } else {
        const struct key *keys = choose(state, 4) ? operation->family->keys : common_keys;
        write_pair(state, choose_key(state, keys), words);
    }
    sprintf(line, "%s%s", operation->name, problem->text + strcspn(problem->text, " "));
    return parse_problem(line, words, "", problem);
}

size_t LLVMFuzzerCustomMutator(uint8_t *data, size_t size, size_t most, unsigned seed) {
    uint64_t state = seed;
    char line[MAX_LINE] = "";
    memcpy(line, data, size < MAX_LINE ? size : MAX_LINE - 1);
    struct problem problem;
    if (choose(&state, 4) == 0 || !parse_problem(line, "", "", &problem) ||
        !change_problem(&state, &problem) || strlen(problem.text) > most)
        return LLVMFuzzerMutate(data, size, most);
    size = strlen(problem.text);
    memcpy(data, problem.text, size);
    return size;
}

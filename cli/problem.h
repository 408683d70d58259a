// One line of a suite: an operation and the values of its keys.
#ifndef CLI_PROBLEM_H
#define CLI_PROBLEM_H

#include "failure.h"

enum {
    MAX_LINE = 512,
    MAX_KEYS = 28,
    MAX_WORD = 24
};

enum key_kind {
    KEY_NUMBER,
    KEY_LIST,
    KEY_WORD
};

struct key {
    const char *name;
    enum key_kind kind;
    const char *fallback; // as it would be typed; null if the key is required, "" if optional
    int64_t least;        // of each number
    const char *choices;  // of a word, as "relu|gelu"
};

// Those that every operation takes, up to one without a name.
extern const struct key common_keys[];

struct setting {
    const struct key *key;
    kilnn_list numbers; // none if an optional key is absent
    char word[MAX_WORD];
};

struct problem {
    const struct operation *operation;
    char text[MAX_LINE]; // as it is run, without `count`
    int setting_count;
    struct setting settings[MAX_KEYS];
};

// Parses a line without its comment. The key=value words of `variations` replace the line's own,
// and those of `last`, which may only be keys common to all operations, replace both. A type
// in `last` also drops the keys that refine the type.
bool parse_problem(const char *line, const char *variations, const char *last,
                   struct problem *problem);

// Whether this is one of the keys that give some of a product's tensors other types.
bool refines_type(const char *key_name);

bool problem_named(const struct problem *problem, const char *operation_name);

// `name` must be a key of the problem's operation.
int64_t problem_number(const struct problem *problem, const char *name);
kilnn_list problem_list(const struct problem *problem, const char *name);
bool problem_has(const struct problem *problem, const char *name, const char *word);

#endif

#include "problem.h"

#include "operation.h"

#include <ctype.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define BLANKS " \t\r\n"

const struct key common_keys[] = {
    {"count", KEY_NUMBER, "1", 1, NULL},
    {"layout", KEY_WORD, "any", 0, "nchw|nhwc|any"},
    {"weights", KEY_WORD, "packed", 0, "plain|packed"},
    {"alg", KEY_WORD, "auto", 0, "direct|auto"},
    {"type", KEY_WORD, "f32", 0, "f32|bf16|f16|int8"},
    {"dir", KEY_WORD, "fwd", 0, NULL}, // the table of operations has the choices
    {0},
};

struct pair {
    const char *name, *value;
};

// The key=value words of a problem, which point into `text`.
struct pairs {
    char text[3][MAX_LINE];
    int count;
    struct pair items[MAX_KEYS];
};

static const struct key *find_key(const struct key *keys, const char *name) {
    for (; keys->name; keys++)
        if (strcmp(keys->name, name) == 0)
            return keys;
    return NULL;
}

static int find_pair(const struct pairs *given, const char *name) {
    int i = 0;
    while (i < given->count && strcmp(given->items[i].name, name) != 0)
        i++;
    return i;
}

static const char *value_of(const struct pairs *given, const char *name, const char *fallback) {
    int i = find_pair(given, name);
    return i < given->count ? given->items[i].value : fallback;
}

static bool copy_ascii(const char *text, char *copy) {
    if (snprintf(copy, MAX_LINE, "%s", text) >= MAX_LINE)
        return fail("the line is longer than %d characters", MAX_LINE - 1);
    for (const char *c = text; *c; c++)
        if (!isprint((unsigned char)*c) && !strchr(BLANKS, *c))
            return fail("byte 0x%02X in column %d is not plain ASCII; retype that character",
                        (unsigned char)*c, (int)(c - text) + 1);
    return true;
}

static bool is_choice(const char *choices, const char *word) {
    for (const char *at = choices;; at++) {
        size_t length = strcspn(at, "|");
        if (length == strlen(word) && strncmp(at, word, length) == 0)
            return true;
        at += length;
        if (!*at)
            return false;
    }
}

bool refines_type(const char *key_name) {
    return is_choice("dst|quant|wtype|group", key_name);
}

static void drop_refinements(struct pairs *given) {
    int kept = 0;
    for (int i = 0; i < given->count; i++)
        if (!refines_type(given->items[i].name))
            given->items[kept++] = given->items[i];
    given->count = kept;
}

// Adds the words of `text`, which replace those of earlier calls but not each other.
static bool add_pairs(struct pairs *given, char *text, bool common_only) {
    bool seen[MAX_KEYS] = {false};
    bool sets_type = false;
    char *rest = NULL;
    for (char *word = strtok_r(text, BLANKS, &rest); word; word = strtok_r(NULL, BLANKS, &rest)) {
        char *equals = strchr(word, '=');
        if (!equals || equals == word || !equals[1])
            return fail("expected key=value, without spaces, but found '%s'", word);
        *equals = '\0';
        if (common_only && !find_key(common_keys, word))
            return fail("'%s' would give the peer another problem", word);
        int i = find_pair(given, word);
        if (i == MAX_KEYS)
            return fail("more than %d keys", MAX_KEYS);
        if (seen[i])
            return fail("the key '%s' is given twice", word);
        seen[i] = true;
        given->items[i] = (struct pair){word, equals + 1};
        given->count += i == given->count;
        sets_type = sets_type || strcmp(word, "type") == 0;
    }
    if (common_only && sets_type)
        drop_refinements(given);
    return true;
}

static bool parse_numbers(const struct key *key, const char *text, kilnn_list *numbers) {
    for (const char *at = text; isdigit((unsigned char)*at);) {
        char *end = NULL;
        int64_t value = strtoll(at, &end, 10);
        if (value < key->least || value > INT32_MAX)
            return fail("%s=%s is out of range: expected %d to %d", key->name, text,
                        (int)key->least, INT32_MAX);
        if (numbers->count == KILNN_MAX_RANK)
            return fail("%s=%s has more than %d values", key->name, text, KILNN_MAX_RANK);
        numbers->values[numbers->count++] = value;
        if (!*end)
            return true;
        if (key->kind != KEY_LIST || tolower((unsigned char)*end) != 'x')
            break;
        at = end + 1;
    }
    return fail("%s=%s: expected a whole number from %d up%s", key->name, text, (int)key->least,
                key->kind == KEY_LIST ? ", or several as in 3x3" : "");
}

static bool parse_setting(const struct key *key, const char *text, struct setting *setting) {
    setting->key = key;
    if (!text)
        return fail("the key '%s' is missing", key->name);
    if (!*text)
        return true;
    if (key->kind != KEY_WORD)
        return parse_numbers(key, text, &setting->numbers);
    if (key->choices && !is_choice(key->choices, text))
        return fail("%s=%s is not supported: expected %s", key->name, text, key->choices);
    snprintf(setting->word, sizeof setting->word, "%s", text);
    return true;
}

static bool parse_settings(const struct key *keys, const struct pairs *given,
                           struct problem *problem) {
    for (const struct key *key = keys; key->name; key++) {
        if (problem->setting_count == MAX_KEYS)
            return fail("the operation has more than %d keys", MAX_KEYS);
        if (!parse_setting(key, value_of(given, key->name, key->fallback),
                           &problem->settings[problem->setting_count++]))
            return false;
    }
    return true;
}

static void list_keys_in_failure(const struct key *keys) {
    for (; keys->name; keys++)
        fail("%s %s", failure(), keys->name);
}

static bool all_keys_known(const struct operation *operation, const struct pairs *given) {
    for (int i = 0; i < given->count; i++) {
        const char *name = given->items[i].name;
        if (find_key(operation->family->keys, name) || find_key(common_keys, name))
            continue;
        fail("unknown key '%s'; %s takes:", name, operation->name);
        list_keys_in_failure(operation->family->keys);
        list_keys_in_failure(common_keys);
        return false;
    }
    return true;
}

static void write_text(const struct pairs *given, struct problem *problem) {
    int used = snprintf(problem->text, MAX_LINE, "%s", problem->operation->name);
    for (const struct pair *item = given->items; item < given->items + given->count; item++)
        if (used < MAX_LINE && strcmp(item->name, "count") != 0)
            used += snprintf(problem->text + used, (size_t)(MAX_LINE - used), " %s=%s", item->name,
                             item->value);
}

bool parse_problem(const char *line, const char *variations, const char *last,
                   struct problem *problem) {
    struct pairs given = {0};
    memset(problem, 0, sizeof *problem);
    if (!copy_ascii(line, given.text[0]) || !copy_ascii(variations, given.text[1]) ||
        !copy_ascii(last, given.text[2]))
        return false;
    char *name = given.text[0] + strspn(given.text[0], BLANKS);
    char *words = name + strcspn(name, BLANKS);
    if (*words)
        *words++ = '\0';
    if (!is_operation(name))
        return find_operation(name, "") != NULL;
    if (!add_pairs(&given, words, false) || !add_pairs(&given, given.text[1], false) ||
        !add_pairs(&given, given.text[2], true))
        return false;
    problem->operation = find_operation(name, value_of(&given, "dir", "fwd"));
    if (!problem->operation || !all_keys_known(problem->operation, &given))
        return false;
    write_text(&given, problem);
    return parse_settings(problem->operation->family->keys, &given, problem) &&
           parse_settings(common_keys, &given, problem);
}

static const struct setting *find_setting(const struct problem *problem, const char *name) {
    for (int i = 0; i < problem->setting_count; i++)
        if (strcmp(problem->settings[i].key->name, name) == 0)
            return &problem->settings[i];
    fprintf(stderr, "kilnn: internal error: %s has no key '%s'\n", problem->text, name);
    abort();
}

bool problem_named(const struct problem *problem, const char *operation_name) {
    return strcmp(problem->operation->name, operation_name) == 0;
}

int64_t problem_number(const struct problem *problem, const char *name) {
    return find_setting(problem, name)->numbers.values[0];
}

kilnn_list problem_list(const struct problem *problem, const char *name) {
    return find_setting(problem, name)->numbers;
}

bool problem_has(const struct problem *problem, const char *name, const char *word) {
    return strcmp(find_setting(problem, name)->word, word) == 0;
}

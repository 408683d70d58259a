#include "onnx/scope.h"

#include "base/hash.h"

#include <stdlib.h>
#include <string.h>

// The name's entry, or the empty one where it belongs.
static kn_name *slot_of(const kn_scope *scope, const char *text) {
    for (uint64_t hash = kn_hash_text(text);; hash++) {
        kn_name *name = &scope->names[hash & (scope->name_room - 1)];
        if (!name->text || strcmp(name->text, text) == 0)
            return name;
    }
}

kn_name *kn_find_name(const kn_scope *scope, const char *text) {
    kn_name *name = scope->names ? slot_of(scope, text) : NULL;
    return name && name->text ? name : NULL;
}

static kilnn_status grow(kn_scope *scope) {
    kn_scope grown = {.name_room = scope->name_room ? 2 * scope->name_room : 64};
    grown.names = calloc(grown.name_room, sizeof *grown.names);
    const char **captures = realloc(scope->captures, grown.name_room / 2 * sizeof *captures);
    scope->captures = captures ? captures : scope->captures;
    if (!grown.names || !captures) {
        free(grown.names);
        return KN_NO_MEMORY("onnx", "out of memory");
    }
    for (size_t i = 0; i < scope->name_room; i++)
        if (scope->names[i].text)
            *slot_of(&grown, scope->names[i].text) = scope->names[i];
    free(scope->names);
    scope->names = grown.names;
    scope->name_room = grown.name_room;
    return KILNN_OK;
}

kilnn_status kn_define(kn_scope *scope, const char *text, int64_t node, kilnn_value value) {
    if (2 * scope->name_count >= scope->name_room)
        KN_TRY(grow(scope));
    kn_name *name = slot_of(scope, text);
    if (name->text)
        return KN_INVALID("onnx", "\"%.200s\" is defined twice", text);
    *name = (kn_name){text, node, value};
    scope->name_count++;
    return KILNN_OK;
}

kilnn_status kn_look_up(kn_scope *scope, const char *text, kilnn_value *value) {
    const kn_name *name = kn_find_name(scope, text);
    *value = name ? name->value : KILNN_NO_VALUE;
    if (name || !*text)
        return KILNN_OK;
    if (!scope->is_body)
        return KN_INVALID("onnx", "\"%.200s\" is read, but nothing gives it", text);
    const kilnn_signature unknown = {.name = text, .rank = KILNN_ANY_SIZE};
    *value = kilnn_graph_input(scope->graph, &unknown);
    KN_TRY(kn_define(scope, text, KN_NO_NODE, *value));
    scope->captures[scope->capture_count++] = text;
    return KILNN_OK;
}

void kn_scope_free(kn_scope *scope) {
    free(scope->names);
    free(scope->captures);
}

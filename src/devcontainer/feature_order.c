/* The order in which Features are installed: in rounds, as their specification has it. */
#include "devcontainer/internal.h"

#include <string.h>

struct node {
    json_t *feature;
    size_t priority;
    bool waits_for[FEATURES_MAX];
    bool is_done;
};

/* By an earlier name too. */
static bool is_named(json_t *feature, const char *name)
{
    const char *own = json_text_at(feature, "name");
    OWNED_STRS struct strs earlier = {0};
    json_to_strs(json_at(feature, "metadata.legacyIds"), &earlier);
    size_t shared = (size_t)(path_name(own) - own);
    return str_eq(own, name) ||
           (strncmp(own, name, shared) == 0 && strs_has(&earlier, name + shared));
}

static int compare_options(json_t *a, json_t *b)
{
    json_t *sides[] = {a, b}, *value;
    struct strs texts[2] = {{0}};
    const char *key;
    for (size_t i = 0; i < COUNT(sides); i++) {
        json_object_foreach (sides[i], key, value) {
            OWNED char *text = value_text(value);
            strs_addf(&texts[i], "%s\t%s", key, text ? text : "");
        }
        strs_sort(&texts[i]);
    }
    int order = (texts[0].count > texts[1].count) - (texts[0].count < texts[1].count);
    for (size_t i = 0; !order && i < texts[0].count; i++)
        order = strcmp(texts[0].items[i], texts[1].items[i]);
    strs_free(&texts[0]);
    strs_free(&texts[1]);
    return order;
}

static int compare(const void *one, const void *other)
{
    json_t *a = (*(struct node *const *)one)->feature, *b = (*(struct node *const *)other)->feature;
    bool is_mixed = !json_at(a, "folder") != !json_at(b, "folder");
    const char *key = is_mixed ? "id" : "name";
    int order = strcmp(json_text_at(a, key), json_text_at(b, key));
    order = order ? order : strcmp(json_text_at(a, "tag"), json_text_at(b, "tag"));
    return order ? order : compare_options(json_at(a, "options"), json_at(b, "options"));
}

static void link_node(struct source *self, json_t *found, struct node *node)
{
    OWNED_STRS struct strs after = {0};
    OWNED_STRS struct strs first = {0};
    size_t i;
    json_t *index;
    json_to_strs(json_at(node->feature, "metadata.installsAfter"), &after);
    json_to_strs(json_at(self->config, "overrideFeatureInstallOrder"), &first);
    json_array_foreach (json_at(node->feature, "needs"), i, index)
        node->waits_for[json_integer_value(index)] = true;
    for (i = 0; i < after.count && i < (size_t)FEATURES_MAX * 4; i++) {
        OWNED char *name = features_name_of(self, after.items[i]);
        for (size_t k = 0; k < json_array_size(found); k++)
            node->waits_for[k] |= is_named(json_array_get(found, k), name);
    }
    for (i = 0; i < first.count && i < (size_t)FEATURES_MAX * 4 && !node->priority; i++) {
        OWNED char *name = features_name_of(self, first.items[i]);
        node->priority = is_named(node->feature, name) ? first.count - i : 0;
    }
}

static size_t choose_round(struct node *nodes, size_t count, struct node **round)
{
    size_t chosen = 0;
    for (size_t i = 0; i < count; i++) {
        bool is_ready = !nodes[i].is_done;
        for (size_t k = 0; k < count; k++)
            is_ready = is_ready && (!nodes[i].waits_for[k] || nodes[k].is_done);
        if (!is_ready || (chosen && nodes[i].priority < round[0]->priority))
            continue;
        if (chosen && nodes[i].priority > round[0]->priority)
            chosen = 0;
        round[chosen++] = &nodes[i];
    }
    qsort((void *)round, chosen, sizeof(struct node *), compare);
    return chosen;
}

json_t *features_order(struct source *self, json_t *found, struct err *err)
{
    struct node nodes[FEATURES_MAX] = {{0}}, *round[FEATURES_MAX];
    size_t count = json_array_size(found);
    OWNED_JSON json_t *ordered = json_array();
    for (size_t i = 0; i < count; i++) {
        nodes[i].feature = json_array_get(found, i);
        link_node(self, found, &nodes[i]);
    }
    for (size_t chosen; (chosen = choose_round(nodes, count, round));) {
        for (size_t i = 0; i < chosen; i++) {
            round[i]->is_done = true;
            json_array_append(ordered, round[i]->feature);
        }
    }
    if (json_array_size(ordered) == count)
        return json_incref(ordered);
    OWNED_STRS struct strs left = {0};
    for (size_t i = 0; i < count; i++)
        if (!nodes[i].is_done)
            strs_addf(&left, "%.100s", json_text_at(nodes[i].feature, "id"));
    OWNED char *names = strs_join_some(&left);
    err_usage(err, "these Features have a circular dependency: %s", names);
    err_hint(err, "Break the cycle in their dependsOn and installsAfter.");
    return NULL;
}

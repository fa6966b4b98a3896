/* YAML as JSON values, from libfyaml's events, so that aliases are counted as they expand. */
#include "devcontainer/internal.h"

#include <libfyaml.h>
#include <string.h>

#define FUNCTIONS(X)              \
    X(fy_diag_cfg_default)        \
    X(fy_diag_create)             \
    X(fy_diag_destroy)            \
    X(fy_diag_set_collect_errors) \
    X(fy_diag_errors_iterate)     \
    X(fy_parser_create)           \
    X(fy_parser_destroy)          \
    X(fy_parser_set_string)       \
    X(fy_parser_parse)            \
    X(fy_parser_event_free)       \
    X(fy_event_start_mark)        \
    X(fy_token_get_text)          \
    X(fy_token_scalar_style)
#define SYMBOL(name) {#name, &lib.name},
static struct {
    FUNCTIONS(DYNLOAD_MEMBER)
} lib;

enum {
    NODE_WEIGHT = 32,     /* beside its text */
    WEIGHT_MAX = 4 << 20, /* with every alias expanded */
};

struct reader {
    struct fy_parser *parser;
    struct fy_diag *diag;
    struct fy_event *event;
    json_t *anchors; /* each is [value, weight, height] */
    json_int_t weight, deepest;
    int line, column;
    struct err *err;
};

static json_t *fail(struct reader *self, const char *problem)
{
    err_usage(self->err, "%d:%d: %s", self->line, self->column, problem);
    return NULL;
}

static bool advance(struct reader *self)
{
    if (self->event)
        lib.fy_parser_event_free(self->parser, self->event);
    self->event = lib.fy_parser_parse(self->parser);
    const struct fy_mark *mark = self->event ? lib.fy_event_start_mark(self->event) : NULL;
    if (mark) {
        self->line = mark->line + 1;
        self->column = mark->column + 1;
    }
    if (self->event)
        return true;
    void *place = NULL;
    const struct fy_diag_error *error = lib.fy_diag_errors_iterate(self->diag, &place);
    if (error) {
        self->line = error->line;
        self->column = error->column;
    }
    (void)fail(self, error ? error->msg : "this is not YAML");
    return false;
}

static char *text_of(struct fy_token *token)
{
    size_t length = 0;
    const char *text = token ? lib.fy_token_get_text(token, &length) : NULL;
    return str_ndup(text ? text : "", text ? length : 0);
}

static json_t *read_node(struct reader *self, int depth);

static json_t *read_scalar(struct reader *self)
{
    struct fy_token *token = self->event->scalar.value;
    OWNED char *text = text_of(token);
    bool is_plain = !token || lib.fy_token_scalar_style(token) == FYSS_PLAIN;
    self->weight += (json_int_t)strlen(text);
    bool is_null = !*text || str_matches_any("~ null Null NULL", text, 0);
    return is_plain && is_null ? json_null() : json_text(text);
}

static json_t *read_sequence(struct reader *self, int depth)
{
    OWNED_JSON json_t *list = json_array();
    while (advance(self)) {
        if (self->event->type == FYET_SEQUENCE_END)
            return json_incref(list);
        if (json_array_append_new(list, read_node(self, depth + 1)) < 0)
            break;
    }
    return NULL;
}

static json_t *read_mapping(struct reader *self, int depth)
{
    OWNED_JSON json_t *map = json_object();
    while (advance(self)) {
        if (self->event->type == FYET_MAPPING_END)
            return json_incref(map);
        OWNED_JSON json_t *key = read_node(self, depth + 1);
        if (key && !json_is_string(key))
            return fail(self, "a key has to be text");
        OWNED_JSON json_t *value = key && advance(self) ? read_node(self, depth + 1) : NULL;
        if (!value)
            break;
        if (!str_eq(json_string_value(key), "<<")) {
            json_object_set(map, json_string_value(key), value);
            continue;
        }
        for (size_t i = 0; i < (json_is_array(value) ? json_array_size(value) : 1); i++)
            if (json_object_update_missing(map,
                                           json_is_array(value) ? json_array_get(value, i) : value))
                return fail(self, "<< needs a mapping, or a list of them");
    }
    return NULL;
}

static json_t *read_alias(struct reader *self, int depth)
{
    OWNED char *name = text_of(self->event->alias.anchor);
    json_t *anchor = json_object_get(self->anchors, name);
    if (!anchor)
        return fail(self, "no anchor above has this alias's name");
    json_int_t reach = depth + json_integer_value(json_array_get(anchor, 2));
    self->weight += json_integer_value(json_array_get(anchor, 1));
    self->deepest = reach > self->deepest ? reach : self->deepest;
    if (self->weight > WEIGHT_MAX || reach > NESTING_MAX)
        return fail(self, "its aliases expand past the limit of 4 MiB, or of 64 levels");
    return json_deep_copy(json_array_get(anchor, 0));
}

static json_t *read_node(struct reader *self, int depth)
{
    const struct fy_event *event = self->event;
    if (depth > NESTING_MAX)
        return fail(self, "it is nested deeper than the limit of 64");
    if (event->type == FYET_ALIAS)
        return read_alias(self, depth);
    bool is_scalar = event->type == FYET_SCALAR, is_map = event->type == FYET_MAPPING_START;
    if (!is_scalar && !is_map && event->type != FYET_SEQUENCE_START)
        return fail(self, "a value is missing");
    OWNED char *anchor = text_of(is_scalar ? event->scalar.anchor
                                 : is_map  ? event->mapping_start.anchor
                                           : event->sequence_start.anchor);
    OWNED char *tag = text_of(is_scalar ? event->scalar.tag
                              : is_map  ? event->mapping_start.tag
                                        : event->sequence_start.tag);
    json_int_t before = self->weight, deepest = self->deepest;
    self->weight += NODE_WEIGHT;
    self->deepest = depth;
    if (self->weight > WEIGHT_MAX)
        return fail(self, "it expands past the limit of 4 MiB");
    OWNED_JSON json_t *value = is_scalar ? read_scalar(self)
                               : is_map  ? read_mapping(self, depth)
                                         : read_sequence(self, depth);
    if (value && *anchor)
        json_object_set_new(
            self->anchors, anchor,
            json_pack("[O,I,I]", value, self->weight - before, self->deepest - depth));
    self->deepest = deepest > self->deepest ? deepest : self->deepest;
    if (value && (str_eq(tag, "!reset") || str_eq(tag, YAML_OVERRIDE)))
        return json_pack("{s:O}", YAML_OVERRIDE, str_eq(tag, "!reset") ? json_null() : value);
    return json_incref(value);
}

static json_t *read_document(struct reader *self)
{
    do {
        if (!advance(self))
            return NULL;
    } while (self->event->type == FYET_STREAM_START || self->event->type == FYET_DOCUMENT_START);
    OWNED_JSON json_t *value =
        self->event->type == FYET_STREAM_END ? json_null() : read_node(self, 0);
    while (value && self->event->type != FYET_STREAM_END) {
        if (!advance(self))
            return NULL;
        if (self->event->type == FYET_DOCUMENT_START)
            return fail(self, "a second document is not read; give it a file of its own");
    }
    return json_incref(value);
}

json_t *yaml_parse(const char *text, size_t length, struct err *err)
{
    static const struct dynload_symbol symbols[] = {FUNCTIONS(SYMBOL)};
    if (!dynload_load(PLATFORM_LIBRARY("libfyaml", "0"), FYAML_LIBDIR, symbols, COUNT(symbols),
                      err))
        return NULL;
    /* libfyaml can loop for ever on what is not UTF-8. */
    OWNED_JSON json_t *valid = json_bytes(text, length);
    text = json_string_value(valid);
    length = json_string_length(valid);
    struct fy_diag_cfg silent;
    lib.fy_diag_cfg_default(&silent);
    silent.fp = NULL;
    OWNED_JSON json_t *anchors = json_object();
    struct reader self = {.diag = lib.fy_diag_create(&silent),
                          .anchors = anchors,
                          .line = 1,
                          .column = 1,
                          .err = err};
    lib.fy_diag_set_collect_errors(self.diag, true);
    /* Compose takes lines of a [list] at any indentation. */
    self.parser = lib.fy_parser_create(&(struct fy_parse_cfg){
        .flags = FYPCF_QUIET | FYPCF_JSON_NONE | FYPCF_SLOPPY_FLOW_INDENTATION, .diag = self.diag});
    json_t *value = self.parser && lib.fy_parser_set_string(self.parser, text, length) == 0
                        ? read_document(&self)
                        : fail(&self, "libfyaml did not start");
    if (self.event)
        lib.fy_parser_event_free(self.parser, self.event);
    lib.fy_parser_destroy(self.parser);
    lib.fy_diag_destroy(self.diag);
    return value;
}

#include "redact/blocks.h"

#include "redact/names.h"
#include "redact/values.h"

enum {
    LONGEST_NAME = 64,
    LONGEST_MARGIN = 256
};

/* Names of lists and maps of secrets. Composer's auth.json has the last two. */
static const char COLLECTIONS[] = "secrets tokens passwords apikeys api_keys api-keys oauth bearer";

static size_t skip_blanks(struct text text, size_t at)
{
    return text_skip(text_slice(text, 0, at + LONGEST_MARGIN), at, is_blank);
}

/* The line may stand in a JSON string. */
static bool ends_line(struct text text, size_t at)
{
    at = skip_blanks(text, at);
    return !is_visible(text_at(text, at)) || text_has(text, at, "\\n\"") ||
           text_has(text, at, "# ");
}

static bool is_key(char c)
{
    return is_dotted(c) || is_quote(c) || c == '\\' || c == '<' || c == '/';
}

static size_t column_of(struct text text, size_t name)
{
    return text_skip_back(text, name, is_key, LONGEST_NAME);
}

/* One entry of a list or map: `v`, `label: v`, `"label" = "v"` or `<label>v</label>`. */
struct member {
    struct text label;
    struct value value;
};

static struct member read_member(struct text text, size_t at)
{
    if (text_has(text, at, "<add key=")) { /* NuGet */
        struct value key = value_read(text, at + strlen("<add key="));
        size_t label = skip_blanks(text, key.next);
        if (text_has(text, label, "value="))
            return (struct member){text_slice(text, key.span.start, key.span.end),
                                   value_read(text, label + strlen("value="))};
    }
    bool is_tag = text_at(text, at) == '<';
    struct value label = value_read(text, at);
    if (!label.quoted) {
        size_t end = text_skip(text_slice(text, 0, at + LONGEST_NAME), at + is_tag, is_dotted);
        label = (struct value){.span = {at + is_tag, end}, .next = end};
    }
    size_t sign = skip_blanks(text, label.next);
    char next = text_at(text, sign + 1);
    bool is_apart = label.quoted || sign > label.next || !is_visible(next) || is_quote(next);
    bool is_padding = sign == label.next && !label.quoted && text_at(text, sign) == '=';
    bool assigns = is_one_of(text_at(text, sign), ":=") && is_apart && !is_padding;
    if (is_tag ? text_at(text, sign) != '>' : !assigns)
        return (struct member){text_slice(text, at, at), value_read(text, at)};
    return (struct member){text_slice(text, label.span.start, label.span.end),
                           value_read(text, skip_blanks(text, sign + 1))};
}

/* `kubectl get` prints the data before the kind, so base64 alone must tell a Secret. */
static bool is_secret_data(const struct block *block, struct text value)
{
    if (block->kind == BLOCK_SECRET_DATA)
        return true;
    return text_is_encoded_text(value) ||
           (value.len % 4 == 0 && text_all(value, is_base64) && !text_all(value, is_hex) &&
            value_is_random(text_slice(value, 0, VALUE_SAMPLE), false));
}

static bool is_token(char c)
{
    return is_base64(c) || is_dotted(c) || c == ':' || c == '~';
}

static void hide_member(struct scan *scan, const struct block *block, struct member member)
{
    struct value value = member.value;
    struct text found = scan_slice(scan, value.span);
    if (block->kind == BLOCK_SECRET_DATA || block->kind == BLOCK_UNKNOWN_DATA) {
        bool is_row = !member.label.len && text_all(found, is_base64);
        if ((member.label.len || is_row) && is_secret_data(block, found))
            (void)value_hide(scan, value, CONFIDENCE_SURE);
        return;
    }
    bool is_value = !member.label.len || text_in(member.label, "value default string");
    if (block->kind == BLOCK_TEXT && is_value) {
        if (ends_line(scan->text, value.next) || value.quoted || member.label.len)
            (void)value_hide(scan, value, CONFIDENCE_STRONG);
        return;
    }
    bool is_host = text_find(member.label, 0, ".") < member.label.len;
    if (!is_value && !is_host && block->kind != BLOCK_COLLECTION)
        return;
    if (!value.quoted && !text_all(found, is_token))
        return;
    if (!name_is_identifying(name_word_before(member.label, member.label.len)) &&
        value_is_random(text_slice(found, 0, VALUE_SAMPLE), false))
        (void)value_hide(scan, value, CONFIDENCE_RANDOM);
}

/* Returns where the last of them ends. */
static size_t hide_members(struct scan *scan, const struct block *block, size_t at)
{
    for (;;) {
        struct member member = read_member(scan->text, skip_blanks(scan->text, at));
        hide_member(scan, block, member);
        at = member.value.next;
        if (!member.value.quoted || text_at(scan->text, at) != ',')
            return at;
        at++;
    }
}

void blocks_continue(struct scan *scan)
{
    struct text text = scan->text;
    struct block block = scan->carry.block;
    bool is_deeper = is_blank(text_at(text, block.column)) || text_has(text, block.column, "- ");
    char margin = text_at(text, block.column - 1);
    if (margin != block.margin && !(is_one_of(margin, "+- ") && is_one_of(block.margin, "+- ")))
        is_deeper = false;
    if (block.one_line || !is_deeper)
        scan->carry.block = (struct block){0};
    if (scan->carry.key_lines_left || (!is_deeper && !block.one_line))
        return;
    bool keeps_margin = is_deeper || (block.column && is_blank(text_at(text, block.column - 1)));
    size_t at = skip_blanks(text, keeps_margin && !block.at_margin ? block.column : 0);
    if (text_has(text, at, "- ") || text_has(text, at, "+ "))
        at = skip_blanks(text, at + 1);
    if (!block.value_only || text_in(read_member(text, at).label, "value string"))
        (void)hide_members(scan, &block, at);
}

static size_t open_block(struct scan *scan, struct block block, size_t at)
{
    if (!ends_line(scan->text, at))
        return hide_members(scan, &block, at);
    block.margin = text_at(scan->text, block.column - 1);
    /* An entry of a Secret does not end it. */
    if (scan->carry.block.kind < BLOCK_UNKNOWN_DATA || block.kind >= BLOCK_UNKNOWN_DATA)
        scan->carry.block = block;
    return at;
}

/* `name: DB_PASSWORD` or <key>Token</key>, with the value in the next field or element. */
static size_t open_pair(struct scan *scan, struct span name, size_t after)
{
    struct text text = scan->text;
    size_t start = text_skip_back(text, name.start, is_dotted, LONGEST_NAME);
    struct text before = text_slice(text, start > LONGEST_NAME ? start - LONGEST_NAME : 0, start);
    struct text label = name_word_before(before, before.len);
    if (!text_in(label, "name key"))
        return 0;
    if (text_has(text, after, "</"))
        after = text_skip(text, after + 2, is_letter) + 1;
    after += text_at(text, after) == ',';
    if (!ends_line(text, after) && !text_has(text, skip_blanks(text, after), "<"))
        return 0;
    bool is_variable = name_is_capitals(scan_slice(scan, name));
    struct block block = {.kind = is_variable ? BLOCK_TEXT : BLOCK_NAMED,
                          .column = column_of(text, (size_t)(label.bytes - text.bytes)),
                          .one_line = true,
                          .value_only = true};
    return open_block(scan, block, after);
}

static bool is_scalar_mark(char c)
{
    return is_one_of(c, "|>+-");
}

/* What follows the name decides how the lines below are read. Returns where that ends, or 0. */
static size_t read_opener(struct text text, struct span name, size_t after, struct block *block)
{
    size_t sign = skip_blanks(text, after);
    char c = text_at(text, sign);
    if (text.bytes[name.start] == '-' && c == ',' && after > name.end) { /* "--token", in a list */
        *block = (struct block){.kind = BLOCK_TEXT, .column = block->column, .one_line = true};
        return ends_line(text, sign + 1) ? sign + 1 : 0;
    }
    if (c == '>' && text_at(text, block->column) == '<' && text_at(text, block->column + 1) != '/')
        return ends_line(text, sign + 1) ? sign + 1 : 0;
    if (c == '{' && text_has(text, block->column - strlen("variable "), "variable ")) {
        block->column -= strlen("variable ");
        return sign + 1;
    }
    if (c != ':' && c != '=')
        return 0;
    size_t at = skip_blanks(text, sign + 1);
    if (is_one_of(text_at(text, at), "{[")) { /* a password may start so too */
        size_t first = skip_blanks(text, at + 1);
        bool is_list = first > at + 1 || text_skip_quote(text, first) > first;
        return is_list || ends_line(text, first) ? at + 1 : 0;
    }
    size_t end = text_skip(text, at, is_scalar_mark);
    if (text_has(text, at, "<<")) {
        end = text_skip(text, at + 2, is_key);
        block->one_line = block->at_margin = true;
    } else if (is_one_of(text_at(text, at), "\\(")) {
        block->one_line = true;
        end = at + 1;
    } else if (end > at && c == ':') {
        block->kind = BLOCK_TEXT;
    }
    return ends_line(text, end) ? end : 0;
}

size_t blocks_open(struct scan *scan, struct span name)
{
    struct text text = scan->text;
    size_t after = text_skip_quote(text, name.end);
    if (is_alnum(text_at(text, skip_blanks(text, after))))
        return 0;
    struct block block = {.kind = BLOCK_NAMED, .column = column_of(text, name.start)};
    size_t at = read_opener(text, name, after, &block);
    if (!at && !ends_line(text, after + (text_at(text, after) == ',')) &&
        !text_has(text, after, "</"))
        return 0;
    enum name_kind kind = name_kind(scan_slice(scan, name));
    bool is_sure = kind == NAME_TOKEN || kind == NAME_PASSWORD;
    if (!at)
        return kind == NAME_PLAIN ? 0 : open_pair(scan, name, after);
    if (text_ends_in(scan_slice(scan, name), COLLECTIONS))
        block.kind = BLOCK_COLLECTION;
    else if (kind == NAME_PLAIN || kind == NAME_AUTHORIZATION || kind == NAME_COOKIE)
        return 0;
    else if (!is_sure)
        block.kind = BLOCK_NAMED;
    return open_block(scan, block, at);
}

/* Where the value of this field of a Kubernetes object starts, or 0 if it does not stand here. */
static size_t field_value(const struct scan *scan, size_t at, const char *field)
{
    struct text text = scan->text;
    if (!text_has(text, at, field) || is_dotted(text_at(text, at - 1)))
        return 0;
    size_t colon = text_skip_quote(text, at + strlen(field));
    return text_at(text, colon) == ':' ? skip_blanks(text, colon + 1) : 0;
}

/* Notes the object that the lines belong to. A field of another that is nested in it is deeper. */
static size_t object_rule(struct scan *scan, size_t at, const void *row)
{
    const char *field = row;
    size_t start = field_value(scan, at, field);
    if (!start)
        return at;
    struct object *object = &scan->carry.object;
    size_t column = column_of(scan->text, at);
    struct value read = value_read(text_slice(scan->text, 0, start + LONGEST_NAME), start);
    if (object->is_secret && column > object->column && ends_line(scan->text, read.next + 1))
        return at;
    struct text value = scan_slice(scan, read.span);
    bool is_kind = field[0] == 'k';
    bool is_complete = is_kind ? object->has_kind : object->has_version;
    if (!object->is_open || is_complete ||
        (column != object->column && ends_line(scan->text, read.next + 1)))
        *object = (struct object){.is_open = true, .column = column};
    if (is_kind) {
        object->has_kind = true;
        object->is_secret = text_in(value, "secret");
        object->is_open = object->is_secret;
    } else {
        object->has_version = true;
    }
    return at;
}

static size_t data_rule(struct scan *scan, size_t at, const void *row)
{
    const struct object *object = &scan->carry.object;
    size_t start = object->is_open ? field_value(scan, at, row) : 0;
    if (!start)
        return at;
    start += text_at(scan->text, start) == '{';
    struct block block = {.kind = object->is_secret ? BLOCK_SECRET_DATA : BLOCK_UNKNOWN_DATA,
                          .column = column_of(scan->text, at)};
    if (block.column != object->column && ends_line(scan->text, start))
        return at;
    return open_block(scan, block, start);
}

static size_t bearer_rule(struct scan *scan, size_t at, const void *row)
{
    if (!text_has(scan->text, at, row))
        return at;
    size_t end = blocks_open(scan, (struct span){at, at + strlen(row)});
    return end ? end : at;
}

void blocks_register(struct scan *scan)
{
    scan_register(scan, "apiVersion", object_rule, "apiVersion");
    scan_register(scan, "kind", object_rule, "kind");
    scan_register(scan, "data", data_rule, "data");
    scan_register(scan, "stringData", data_rule, "stringData");
    scan_register(scan, "bearer", bearer_rule, "bearer");
}

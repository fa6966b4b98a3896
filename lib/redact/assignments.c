/* Values that are known by their name: after it on the line, or in a block below it. */
#include "redact/values.h"

enum {
    LONGEST_NAME = 64,
    LONGEST_MARGIN = 256,
    LONGEST_GAP = 64,
    SHORTEST_SPACED = 6,
    LONG_WORD = 14,
};

/* Names of lists and maps of secrets. Composer's auth.json has the last two. */
static const char COLLECTIONS[] = "secrets tokens passwords apikeys api_keys api-keys oauth bearer";

static size_t skip_margin(struct text text, size_t at)
{
    return text_skip(text_slice(text, 0, at + LONGEST_MARGIN), at, is_blank);
}

/* The line may stand in a JSON string. */
static bool ends_line(struct text text, size_t at)
{
    at = skip_margin(text, at);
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
        size_t label = skip_margin(text, key.next);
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
    size_t sign = skip_margin(text, label.next);
    char next = text_at(text, sign + 1);
    bool is_apart = label.quoted || sign > label.next || !is_visible(next) || is_quote(next);
    bool is_padding = sign == label.next && !label.quoted && text_at(text, sign) == '=';
    bool assigns = is_one_of(text_at(text, sign), ":=") && is_apart && !is_padding;
    if (is_tag ? text_at(text, sign) != '>' : !assigns)
        return (struct member){text_slice(text, at, at), value_read(text, at)};
    return (struct member){text_slice(text, label.span.start, label.span.end),
                           value_read(text, skip_margin(text, sign + 1))};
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
        struct member member = read_member(scan->text, skip_margin(scan->text, at));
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
    size_t at = skip_margin(text, keeps_margin && !block.at_margin ? block.column : 0);
    if (text_has(text, at, "- ") || text_has(text, at, "+ "))
        at = skip_margin(text, at + 1);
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
    if (!ends_line(text, after) && !text_has(text, skip_margin(text, after), "<"))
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
    size_t sign = skip_margin(text, after);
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
    size_t at = skip_margin(text, sign + 1);
    if (is_one_of(text_at(text, at), "{[")) { /* a password may start so too */
        size_t first = skip_margin(text, at + 1);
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

/* Opens a block if one follows this name. Returns how far it read, or 0 if none does. */
static size_t blocks_open(struct scan *scan, struct span name)
{
    struct text text = scan->text;
    size_t after = text_skip_quote(text, name.end);
    if (is_alnum(text_at(text, skip_margin(text, after))))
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
    return text_at(text, colon) == ':' ? skip_margin(text, colon + 1) : 0;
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

/* What stands between a name and its value. */
enum separator {
    SEPARATOR_NONE,
    SEPARATOR_EQUALS, /* NAME=v */
    SEPARATOR_FIELD,  /* name: v, name = v, "name" => v, <name>v */
    SEPARATOR_COMMA,  /* "name", "v" */
    SEPARATOR_SPACE,  /* --name v */
};

struct assignment {
    struct span name;
    enum separator separator;
    size_t value;
};

static size_t skip_blanks(struct text text, size_t at)
{
    size_t end = text_skip(text_slice(text, 0, at + LONGEST_GAP), at, is_blank);
    return text_has(text, end, "\\t") ? end + 2 : end;
}

/* As in {"name": "TOKEN", "value": "v"} and <add key="Password" value="v"/>. */
static size_t skip_value_label(struct text text, size_t at)
{
    size_t label = text_skip_quote(text, at);
    if (!text_has_folded(text, label, "value"))
        return at;
    size_t sign = text_skip_quote(text, label + strlen("value"));
    return is_one_of(text_at(text, sign), ":=") ? skip_blanks(text, sign + 1) : at;
}

static size_t operator_length(struct text text, size_t at)
{
    char next = text_at(text, at + 1);
    switch (text_at(text, at)) {
    case '=':
        if (next == '=' || next == '>') /* unless a password starts so */
            return is_visible(text_at(text, at + 2)) && !is_quote(text_at(text, at + 2)) &&
                           is_alnum(text_at(text, at - 1))
                       ? 1
                       : (next == '>') * 2U;
        return 1;
    case ':':
        if (text_has(text, at, "::=") || text_has(text, at, ":::=")) /* make */
            return text_find(text, at, "=") + 1 - at;
        return next == ':' ? 0 : 1U + (next == '=' && !is_alnum(text_at(text, at + 2)));
    case '?':
    case '+':
    case '.':
        return next == '=' ? 2 : 0;
    default:
        return 0;
    }
}

/* As in `password string = "v"` and `password: String = "v"`. Returns where the operator is. */
static size_t skip_type(struct text text, size_t at)
{
    size_t type = skip_blanks(text, at + (text_at(text, at) == ':'));
    type += text_at(text, type) == '&';
    size_t end = text_skip(text_slice(text, 0, type + LONG_WORD), type, is_letter);
    size_t sign = skip_blanks(text, end + (text_at(text, end) == '?'));
    if (!text_has(text, sign, "= ") || !text_in(text_slice(text, type, end), "string str text"))
        return at;
    return sign;
}

static struct assignment read_separator(struct text text, struct span name)
{
    size_t closed = text_skip_quote(text, name.end);
    bool was_quoted = closed > name.end;
    closed += text_at(text, closed) == ']';
    size_t sign = skip_type(text, skip_blanks(text, closed));
    size_t length = operator_length(text, sign);
    if (text_has(text, name.start - 2, "${") && text_has(text, name.end, ":-"))
        return (struct assignment){name, SEPARATOR_EQUALS, name.end + 2};
    if (text_has(text, name.end, "><![CDATA["))
        return (struct assignment){name, SEPARATOR_FIELD, name.end + strlen("><![CDATA[")};
    size_t value = skip_blanks(text, sign + length);
    if (length == 1 && text_at(text, name.end) == '=') /* what follows a blank is the next word */
        return (struct assignment){name, value == sign + 1 ? SEPARATOR_EQUALS : SEPARATOR_SPACE,
                                   value};
    if (length)
        return (struct assignment){name, SEPARATOR_FIELD, value};
    struct text content = text_slice(text, name.end, name.end + 2 * VALUE_SAMPLE);
    if (text_at(text, name.end) == '>' && text_at(text, name.end + 1) != '<' &&
        is_one_of(text_at(text, name.start - 1), "<.") && text_find(content, 0, "</") < content.len)
        return (struct assignment){name, SEPARATOR_FIELD, name.end + 1};
    bool has_comma = text_at(text, closed) == ',';
    value = has_comma ? skip_blanks(text, sign + 1) : sign;
    if (skip_value_label(text, value) > value)
        return (struct assignment){name, SEPARATOR_FIELD, skip_value_label(text, value)};
    if (has_comma && was_quoted && text_skip_quote(text, value) > value)
        return (struct assignment){name, SEPARATOR_COMMA, value};
    if (text_has(text, sign, "is "))
        return (struct assignment){name, SEPARATOR_SPACE, sign + 3};
    bool is_spaced = sign > closed && (!was_quoted || text_skip_quote(text, sign) > sign);
    return (struct assignment){name, is_spaced ? SEPARATOR_SPACE : SEPARATOR_NONE, sign};
}

static struct text word_before(struct text text, size_t at)
{
    size_t end = text_skip_back(text, at, is_blank, LONGEST_GAP);
    return text_slice(text, text_skip_back(text, end, is_visible, 2 * LONGEST_NAME), end);
}

/* `npm config set NAME v`, `ENV NAME v`, fish's `set -gx NAME v`, .netrc's `login me password v` */
static bool follows_setter(struct text text, size_t name)
{
    struct text word = word_before(text, text_skip_back(text, name, is_visible, 2 * LONGEST_NAME));
    struct text bare =
        text_slice(word, text_skip_back(word, word.len, is_base64url, word.len), word.len);
    return text_in(bare, "set setx setenv env -x -gx -ux --global") ||
           text_in(word_before(text, (size_t)(word.bytes - text.bytes)), "login machine");
}

static bool is_margin(char c)
{
    return is_blank(c) || c == '+' || c == '-';
}

/* Whether the name and the value have the line to themselves, as in a configuration file. */
static bool stands_alone(struct text text, size_t name, struct value value)
{
    size_t start = text_skip_back(text, name, is_dotted, LONGEST_NAME);
    size_t after = skip_blanks(text, value.next);
    return !text_skip_back(text, start, is_margin, LONGEST_GAP) && value.next == value.span.end &&
           (!is_visible(text_at(text, after)) || text_has(text, after, "# "));
}

static bool is_passphrase(char c)
{
    return is_alnum(c) || is_one_of(c, " -!@$%");
}

/* In a properties, INI or YAML file, or between XML tags, a password may have blanks in it. */
static struct value read_whole(struct text text, struct assignment found, struct value value)
{
    size_t end =
        text_skip(text_slice(text, 0, found.value + LONGEST_GAP), value.next, is_passphrase);
    end = text_skip_back(text, end, is_blank, LONGEST_GAP);
    struct value whole = {.span = {value.span.start, end}, .next = end};
    struct text words = text_slice(text, value.span.start, end);
    if (value.quoted || end <= value.next || !text_all(words, is_passphrase))
        return value;
    bool is_element = text.bytes[found.name.end] == '>';
    if (!is_element && !stands_alone(text, found.name.start, whole))
        return value;
    /* `DB_PASSWORD=v command` */
    if (found.separator == SEPARATOR_EQUALS &&
        name_is_capitals(text_slice(text, found.name.start, found.name.end)))
        return value;
    /* A description of a parameter has the same form, and no digits. */
    if (found.separator == SEPARATOR_FIELD && text.bytes[found.name.end] == ':' &&
        !text_any(words, is_digit))
        return value;
    return value_is_secret(words, CONFIDENCE_STRONG, false) ? whole : value;
}

/* For a value that is not code. A token that reads like a word must at least be long. */
static enum confidence literal_confidence(enum name_kind kind, struct value value)
{
    bool is_long = value.span.end - value.span.start >= LONG_WORD;
    return kind == NAME_PASSWORD || is_long ? CONFIDENCE_STRONG : CONFIDENCE_FAIR;
}

static enum confidence weigh_spaced(struct text text, struct assignment found, struct value value,
                                    enum name_kind kind)
{
    struct text word = text_slice(text, value.span.start, value.span.end);
    bool is_flag = text_at(text, found.name.start) == '-';
    if (is_flag && !value.quoted && word.len && word.bytes[0] == '-' && text_is_wordy(word))
        return CONFIDENCE_FAINT;
    if (name_is_capitals(word) && text_is_wordy(word)) /* --password SECRET, in help */
        return CONFIDENCE_FAINT;
    if (is_flag || follows_setter(text, found.name.start))
        return literal_confidence(kind, value);
    bool is_alone = kind == NAME_PASSWORD && stands_alone(text, found.name.start, value);
    bool is_sql = value.quoted && text_has(text, found.name.start, "PASSWORD '");
    return is_sql ? CONFIDENCE_STRONG : (is_alone ? CONFIDENCE_FAIR : CONFIDENCE_FAINT);
}

static enum confidence weigh(struct text text, struct assignment found, struct value value,
                             enum name_kind kind)
{
    struct text name = text_slice(text, found.name.start, found.name.end);
    struct text word = text_slice(text, value.span.start, value.span.end);
    if (kind == NAME_AMBIGUOUS && text_ends_in(name, "auth") && text_is_encoded_text(word))
        return CONFIDENCE_SURE; /* user:password, as Docker and npm keep it */
    if (kind == NAME_AMBIGUOUS)
        return found.separator == SEPARATOR_EQUALS && text_ends_in(name, "pass pwd auth")
                   ? CONFIDENCE_FAIR
                   : CONFIDENCE_FAINT;
    if (found.separator == SEPARATOR_SPACE || found.separator == SEPARATOR_COMMA)
        return weigh_spaced(text, found, value, kind);
    if (found.separator == SEPARATOR_EQUALS && name_is_capitals(name))
        return CONFIDENCE_SURE;
    bool is_argument = !value.quoted && is_one_of(text_at(text, value.span.end), ",)");
    bool is_literal = value.quoted || text.bytes[found.name.end] == '>' ||
                      (found.separator == SEPARATOR_EQUALS && !is_argument) ||
                      stands_alone(text, found.name.start, value);
    return is_literal ? literal_confidence(kind, value) : CONFIDENCE_FAIR;
}

/* In running text, a word for a credential is often followed by a commit, a path or a flag. */
static bool is_mere_mention(struct text text, struct assignment found, struct value value)
{
    if ((found.separator != SEPARATOR_SPACE && found.separator != SEPARATOR_COMMA) ||
        text.bytes[found.name.start] == '-' || follows_setter(text, found.name.start))
        return false;
    struct text word = text_slice(text, value.span.start, value.span.end);
    return text_at(word, 0) == '-' || !text_any(word, is_upper) || !text_any(word, is_lower) ||
           text_wordiness(word) > 45;
}

/* io.jsonwebtoken:jjwt-api:0.12.5, or an image and its tag. */
static bool is_artifact(struct text text, struct assignment found, struct value value)
{
    struct text word =
        text_slice(text_slice(text, value.span.start, value.span.end), 0, VALUE_SAMPLE);
    if (text.bytes[found.name.end] != ':' || value.span.start != found.name.end + 1 ||
        text_randomness(word) >= LONG_WORD)
        return false;
    size_t start = text_skip_back(text, found.name.start, is_dotted, LONGEST_NAME);
    struct text domain = text_slice(text, start, text_skip(text, start, is_lower));
    if (text_in(domain, "com org io net dev") && text_at(text, start + domain.len) == '.')
        return true;
    size_t dot = text_find(word, 0, ".");
    return is_digit(text_at(word, dot - 1)) && is_digit(text_at(word, dot + 1));
}

static size_t hide_value(struct scan *scan, struct assignment found, enum name_kind kind)
{
    bool is_spaced = found.separator == SEPARATOR_SPACE;
    if (kind == NAME_AUTHORIZATION && !is_spaced)
        return syntax_hide_authorization(scan, found.value);
    if (kind == NAME_COOKIE && (!is_spaced || scan->text.bytes[found.name.start] == '-'))
        return syntax_hide_cookies(scan, found.value);
    struct value value = value_read(scan->text, found.value);
    /* In `"TOKEN=" + name` the quote closes a string. */
    if (value.quoted && is_one_of(text_at(scan->text, value.span.start), " ,") &&
        text_is_wordy(scan_slice(scan, value.span)))
        return found.value;
    if (kind == NAME_PASSWORD && !is_spaced)
        value = read_whole(scan->text, found, value);
    if (is_artifact(scan->text, found, value))
        return found.value;
    enum confidence confidence = weigh(scan->text, found, value, kind);
    if (confidence == CONFIDENCE_FAINT && is_mere_mention(scan->text, found, value))
        return found.value;
    size_t end = value_hide(scan, value, confidence);
    return end > value.span.start ? end : found.value;
}

static struct span name_around(struct text text, size_t at)
{
    size_t start = text_skip_back(text, at, is_base64url, LONGEST_NAME);
    if (start < at && text_at(text, start - 1) == '\\') /* the letter of a \n */
        start++;
    return (struct span){start, text_skip(text, at, is_base64url)};
}

/* A cheap test that spares most prose and log lines the look at the name. */
static bool may_have_value(struct text text, struct assignment found)
{
    if (found.separator != SEPARATOR_SPACE)
        return found.separator != SEPARATOR_NONE && is_visible(text_at(text, found.value));
    struct text start = text_slice(text, found.value, found.value + SHORTEST_SPACED);
    return text_skip(start, 0, is_visible) == SHORTEST_SPACED || text_skip_quote(start, 0);
}

static size_t name_rule(struct scan *scan, size_t at, const void *row)
{
    (void)row;
    struct text text = scan->text;
    struct span name = name_around(text, at);
    if (name.end - at > LONGEST_NAME || name_is_url_user(text, at))
        return name.end;
    if (blocks_open(scan, name))
        return name.end;
    struct assignment found = read_separator(text, name);
    if (!may_have_value(text, found))
        return name.end;
    /* A dot joins words too, but only those before the stem: token.type is no token. */
    size_t outer = text_skip_back(text, name.start, is_dotted, LONGEST_NAME);
    enum name_kind kind = name_kind(text_slice(text, outer, name.end));
    if (kind == NAME_PLAIN && text_in(scan_slice(scan, name), "pwd") &&
        text_at(text, name.start - 1) == ';')
        kind = NAME_PASSWORD;                                  /* ODBC */
    if (kind == NAME_PLAIN || text_has(text, outer, "PASS: ")) /* a test's result */
        return name.end;
    return hide_value(scan, found, kind);
}

void assignments_register(struct scan *scan)
{
    for (const char *const *stem = NAME_STEMS; *stem; stem++)
        scan_register(scan, *stem, name_rule, NULL);
    scan_register(scan, "apiVersion", object_rule, "apiVersion");
    scan_register(scan, "kind", object_rule, "kind");
    scan_register(scan, "data", data_rule, "data");
    scan_register(scan, "stringData", data_rule, "stringData");
    scan_register(scan, "bearer", bearer_rule, "bearer");
}

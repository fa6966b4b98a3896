#include "gate/message.h"

#include "gate/limits.h"

#include <ctype.h>
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>

static struct message *owner(llhttp_t *parser)
{
    return parser->data;
}

static int on_line(llhttp_t *parser, const char *bytes, size_t length)
{
    buf_add_bytes(&owner(parser)->line, bytes, length);
    return HPE_OK;
}

/* Trailers come through these too, and are dropped: nobody has judged them. */
static int on_name(llhttp_t *parser, const char *bytes, size_t length)
{
    if (!owner(parser)->head_whole)
        buf_add_bytes(&owner(parser)->name, bytes, length);
    return HPE_OK;
}

static int on_value(llhttp_t *parser, const char *bytes, size_t length)
{
    if (!owner(parser)->head_whole)
        buf_add_bytes(&owner(parser)->value, bytes, length);
    return HPE_OK;
}

static bool is_token(const struct buf *text)
{
    for (size_t i = 0; i < text->len; i++)
        if (!text->data[i] ||
            !(isalnum((unsigned char)text->data[i]) || strchr("!#$%&'*+-.^_`|~", text->data[i])))
            return false;
    return text->len > 0;
}

static bool is_one_line(const struct buf *text)
{
    for (size_t i = 0; i < text->len; i++)
        if (iscntrl((unsigned char)text->data[i]) && text->data[i] != '\t')
            return false;
    return true;
}

static int on_header(llhttp_t *parser)
{
    struct message *message = owner(parser);
    struct buf *value = &message->value;
    if (message->head_whole)
        return HPE_OK;
    message->too_large = message->names.count == LIMIT_HEADERS;
    if (message->too_large || !is_token(&message->name) || !is_one_line(value)) {
        message->fault = message->too_large ? "too many headers" : "a malformed header";
        return -1;
    }
    while (value->len && isblank((unsigned char)value->data[value->len - 1]))
        buf_truncate(value, value->len - 1);
    strs_keep(&message->names, buf_take(&message->name));
    strs_keep(&message->values, buf_take(value));
    return HPE_OK;
}

static int on_head(llhttp_t *parser)
{
    owner(parser)->head_whole = true;
    return HPE_PAUSED;
}

static int on_body(llhttp_t *parser, const char *bytes, size_t length)
{
    buf_add_bytes(owner(parser)->sink, bytes, length);
    return HPE_OK;
}

static int on_end(llhttp_t *parser)
{
    owner(parser)->whole = true;
    return HPE_PAUSED;
}

static const llhttp_settings_t callbacks = {
    .on_url = on_line,
    .on_status = on_line,
    .on_header_field = on_name,
    .on_header_value = on_value,
    .on_header_value_complete = on_header,
    .on_headers_complete = on_head,
    .on_body = on_body,
    .on_message_complete = on_end,
};

void message_free(struct message *message)
{
    for (size_t i = 0; i < message->values.count; i++)
        mem_wipe(message->values.items[i], strlen(message->values.items[i]));
    strs_free(&message->names);
    strs_free(&message->values);
    buf_free(&message->line);
    buf_free(&message->name);
    buf_free(&message->value);
    *message = (struct message){0};
}

void message_begin(struct message *message, llhttp_type_t type)
{
    message_free(message);
    llhttp_init(&message->parser, type, &callbacks);
    message->parser.data = message;
}

static enum progress fail(struct message *message, const char *fault)
{
    if (!message->fault)
        message->fault = fault ? fault : "a syntax error";
    return PROGRESS_FAILED;
}

static enum progress feed(struct message *message, struct buf *in, size_t length)
{
    llhttp_t *parser = &message->parser;
    llhttp_errno_t result = length ? llhttp_execute(parser, in->data, length) : HPE_OK;
    if (result != HPE_OK && result != HPE_PAUSED)
        return fail(message, llhttp_get_error_reason(parser));
    if (result == HPE_PAUSED) {
        length = (size_t)(llhttp_get_error_pos(parser) - in->data);
        llhttp_resume(parser);
    }
    buf_drop(in, length);
    return result == HPE_PAUSED ? PROGRESS_DONE : PROGRESS_WAITING;
}

static bool header_is(const struct message *message, const char *name, const char *value)
{
    return message_count(message, name) == 1 &&
           strcasecmp(message_header(message, name), value) == 0;
}

/* llhttp's releases differ in which of these they let by. */
static const char *learn_framing(struct message *message)
{
    const llhttp_t *parser = &message->parser;
    size_t lengths = message_count(message, "Content-Length");
    message->chunked = message_count(message, "Transfer-Encoding");
    message->has_length = lengths;
    message->length = lengths ? parser->content_length : 0;
    if (lengths + message->chunked > 1 ||
        message->has_length != !!(parser->flags & F_CONTENT_LENGTH))
        return "more than one way to find the end of the body";
    if (message->chunked && (message->is_http_1_0 || !(parser->flags & F_CHUNKED) ||
                             !header_is(message, "Transfer-Encoding", "chunked")))
        return "a Transfer-Encoding other than HTTP/1.1's chunked";
    message->has_body = message->chunked || message->length ||
                        (parser->type == HTTP_RESPONSE && !message->has_length);
    if (parser->type == HTTP_RESPONSE &&
        (message->status < 200 || message->status == 204 || message->status == 304))
        message->has_body = false;
    message->whole = !message->has_body;
    return NULL;
}

static void drop_hop_headers(struct message *message)
{
    OWNED_STRS struct strs names = {0};
    strs_split(&names,
               "Connection Keep-Alive Proxy-Connection Proxy-Authorization Proxy-Authenticate TE "
               "Trailer Upgrade Transfer-Encoding Content-Length",
               " ");
    for (size_t i = 0; i < message->names.count; i++)
        if (strcasecmp(message->names.items[i], "Connection") == 0)
            strs_split(&names, message->values.items[i], ", \t");
    for (size_t i = 0; i < names.count; i++)
        message_drop(message, names.items[i]);
}

static enum progress finish_head(struct message *message)
{
    llhttp_t *parser = &message->parser;
    if (parser->http_major != 1 || parser->http_minor > 1)
        return fail(message, "a version other than HTTP/1.0 and HTTP/1.1");
    if (!is_one_line(&message->line) ||
        (parser->type == HTTP_RESPONSE && parser->status_code < 100))
        return fail(message, "a malformed first line");
    message->method = llhttp_method_name((llhttp_method_t)parser->method);
    message->status = parser->status_code;
    message->is_http_1_0 = parser->http_minor == 0;
    message->keeps_alive = !message->is_http_1_0 && !(parser->flags & F_CONNECTION_CLOSE);
    message->is_websocket = parser->upgrade && header_is(message, "Upgrade", "websocket");
    const char *fault = learn_framing(message);
    if (fault)
        return fail(message, fault);
    drop_hop_headers(message);
    return PROGRESS_DONE;
}

enum progress message_read_head(struct message *message, struct buf *in)
{
    size_t room = LIMIT_HEAD_BYTES - message->head_bytes;
    size_t length = in->len < room ? in->len : room;
    enum progress progress = feed(message, in, length);
    message->head_bytes += length;
    if (progress == PROGRESS_WAITING && length == room) {
        message->too_large = true;
        return fail(message, "too long a head");
    }
    return progress == PROGRESS_DONE ? finish_head(message) : progress;
}

enum progress message_read_body(struct message *message, struct buf *in, struct buf *out)
{
    if (message->whole)
        return PROGRESS_DONE;
    message->sink = out;
    enum progress progress = feed(message, in, in->len);
    message->sink = NULL;
    return progress;
}

void buf_add_body(struct buf *out, const struct buf *piece, bool in_chunks, bool is_last)
{
    if (in_chunks && piece->len)
        buf_addf(out, "%zx\r\n", piece->len);
    buf_add_bytes(out, buf_str(piece), piece->len);
    if (in_chunks)
        buf_addf(out, "%s%s", piece->len ? "\r\n" : "", is_last ? "0\r\n\r\n" : "");
}

void message_skip_body(struct message *message)
{
    message->has_body = false;
    message->whole = true;
}

bool message_ends_at_close(const struct message *message)
{
    return message->has_body && !message->chunked && !message->has_length;
}

const char *message_header(const struct message *message, const char *name)
{
    for (size_t i = 0; i < message->names.count; i++)
        if (strcasecmp(message->names.items[i], name) == 0)
            return message->values.items[i];
    return NULL;
}

size_t message_count(const struct message *message, const char *name)
{
    size_t count = 0;
    for (size_t i = 0; i < message->names.count; i++)
        count += strcasecmp(message->names.items[i], name) == 0;
    return count;
}

static void remove_at(struct strs *list, size_t at)
{
    free(list->items[at]);
    memmove(list->items + at, list->items + at + 1, (list->count - at) * sizeof *list->items);
    list->count--;
}

void message_set(struct message *message, const char *name, const char *value)
{
    message_drop(message, name);
    strs_add(&message->names, name);
    strs_add(&message->values, value);
}

void message_drop(struct message *message, const char *name)
{
    for (size_t i = message->names.count; i-- > 0;) {
        if (strcasecmp(message->names.items[i], name) != 0)
            continue;
        remove_at(&message->names, i);
        remove_at(&message->values, i);
    }
}

void buf_add_head_end(struct buf *out, const struct message *message, bool in_chunks)
{
    if (in_chunks)
        buf_add(out, "Transfer-Encoding: chunked\r\n");
    else if (message->has_length)
        buf_addf(out, "Content-Length: %" PRIu64 "\r\n", message->length);
    if (message->is_websocket)
        buf_add(out, "Connection: Upgrade\r\nUpgrade: websocket\r\n");
    buf_add(out, "\r\n");
}

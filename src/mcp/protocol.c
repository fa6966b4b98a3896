#include "mcp/mcp.h"

#include <string.h>

#define META "io.modelcontextprotocol/"
#define STATELESS "2026-07-28"

#define INSTRUCTIONS                                                                              \
    "Scratch sandboxes are containers with a private clone of the user's repository, in which "   \
    "any command is safe "                                                                        \
    "to run. Call create, then work with run, read_file and write_file; paths start at the "      \
    "clone. Nothing changes "                                                                     \
    "the user's files, and no tool merges: when you are done, call diff and tell the user the "   \
    "commands in its "                                                                            \
    "`review`. Sandboxes outlive this conversation. The network reaches only package registries " \
    "and a few other hosts."

enum {
    PARSE_ERROR = -32700,
    INVALID_REQUEST = -32600,
    METHOD_NOT_FOUND = -32601,
    INVALID_PARAMS = -32602,
    UNSUPPORTED_VERSION = -32022,
    LIST_TTL_MS = 60 * 60 * 1000,
};

static const char *const handshake_versions[] = {"2025-11-25", "2025-06-18", "2025-03-26",
                                                 "2024-11-05"};

static json_t *meta_of(json_t *request, const char *key)
{
    return json_object_get(json_at(request, "params._meta"), key);
}

static bool is_stateless(json_t *request)
{
    return meta_of(request, META "protocolVersion") ||
           meta_of(request, META "clientCapabilities") ||
           str_eq(json_text_at(request, "method"), "server/discover");
}

static json_t *failure(json_t *id, int code, const char *message, json_t *data)
{
    return json_pack("{s:s,s:O?,s:{s:i,s:o,s:o*}}", "jsonrpc", "2.0", "id", id, "error", "code",
                     code, "message", json_text(message), "data", data);
}

static json_t *server_info(void)
{
    return json_pack("{s:s,s:s}", "name", "sandbox", "version", SANDBOX_VERSION);
}

static json_t *success(json_t *request, json_t *result)
{
    if (is_stateless(request))
        json_object_update_new(result, json_pack("{s:s,s:{s:o}}", "resultType", "complete", "_meta",
                                                 META "serverInfo", server_info()));
    return json_pack("{s:s,s:O,s:o}", "jsonrpc", "2.0", "id", json_object_get(request, "id"),
                     "result", result);
}

static json_t *cacheable(json_t *request, json_t *result)
{
    if (is_stateless(request))
        json_object_update_new(
            result, json_pack("{s:i,s:s}", "ttlMs", LIST_TTL_MS, "cacheScope", "private"));
    return success(request, result);
}

/* Some clients show the model only the one form, and some only the other. */
json_t *mcp_call_reply(json_t *call, json_t *outcome)
{
    OWNED_BUF struct buf text = {0};
    buf_add_json(&text, outcome, JSON_COMPACT);
    return success(call, json_pack("{s:[{s:s,s:s}],s:O,s:b}", "content", "type", "text", "text",
                                   buf_str(&text), "structuredContent", outcome, "isError",
                                   json_at(outcome, "error") != NULL));
}

static json_t *supported_versions(void)
{
    json_t *versions = json_pack("[s]", STATELESS);
    for (size_t i = 0; i < COUNT(handshake_versions); i++)
        json_array_append_new(versions, json_string(handshake_versions[i]));
    return versions;
}

static json_t *greeting(void)
{
    return json_pack("{s:{s:{}},s:s}", "capabilities", "tools", "instructions", INSTRUCTIONS);
}

static json_t *initialize(json_t *request)
{
    const char *version = handshake_versions[0];
    for (size_t i = 0; i < COUNT(handshake_versions); i++)
        if (str_eq(handshake_versions[i], json_text_at(request, "params.protocolVersion")))
            version = handshake_versions[i];
    json_t *result = greeting();
    json_object_update_new(
        result, json_pack("{s:s,s:o}", "protocolVersion", version, "serverInfo", server_info()));
    return success(request, result);
}

static json_t *check_meta(json_t *request, json_t *id)
{
    json_t *version = meta_of(request, META "protocolVersion");
    if (json_is_string(version) && !str_eq(json_string_value(version), STATELESS))
        return failure(
            id, UNSUPPORTED_VERSION, "Unsupported protocol version",
            json_pack("{s:o,s:O}", "supported", supported_versions(), "requested", version));
    if (!json_is_string(version) || !json_is_object(meta_of(request, META "clientCapabilities")))
        return failure(id, INVALID_PARAMS,
                       "_meta needs " META "protocolVersion and " META "clientCapabilities", NULL);
    return NULL;
}

/* NULL for a call that is to be made. */
static json_t *answer(json_t *request, json_t *id, const char *method)
{
    json_t *params = json_at(request, "params"), *arguments = json_at(request, "params.arguments");
    bool stateless = is_stateless(request) && !str_eq(method, "initialize");
    json_t *refusal = stateless ? check_meta(request, id) : NULL;
    if (refusal)
        return refusal;
    if (params && !json_is_object(params))
        return failure(id, INVALID_PARAMS, "params is not an object", NULL);
    if (str_eq(method, "initialize"))
        return initialize(request);
    if (str_eq(method, "ping") && !stateless)
        return success(request, json_object());
    if (str_eq(method, "tools/list"))
        return cacheable(request, json_pack("{s:o}", "tools", mcp_tools_describe()));
    if (str_eq(method, "server/discover")) {
        json_t *result = greeting();
        json_object_set_new(result, "supportedVersions", supported_versions());
        return cacheable(request, result);
    }
    if (!str_eq(method, "tools/call"))
        return failure(id, METHOD_NOT_FOUND, "Method not found", NULL);
    if (!mcp_tool_find(json_text_at(params, "name")))
        return failure(id, INVALID_PARAMS, "Unknown tool; tools/list names them", NULL);
    return !arguments || json_is_object(arguments)
               ? NULL
               : failure(id, INVALID_PARAMS, "arguments is not an object", NULL);
}

static struct mcp_message interpret(json_t *message)
{
    json_t *id = json_object_get(message, "id");
    const char *method = json_string_value(json_object_get(message, "method"));
    bool has_good_id = json_is_string(id) || json_is_number(id);
    if (!method && (json_object_get(message, "result") || json_object_get(message, "error")))
        return (struct mcp_message){0}; /* a response, though we ask nothing */
    if (!method || !str_eq(json_text_at(message, "jsonrpc"), "2.0") || (id && !has_good_id))
        return (struct mcp_message){
            .reply = failure(has_good_id ? id : NULL, INVALID_REQUEST,
                             "Not one JSON-RPC 2.0 request; batches are not served", NULL)};
    if (!id)
        return (struct mcp_message){.cancelled = str_eq(method, "notifications/cancelled")
                                                     ? json_at(message, "params.requestId")
                                                     : NULL};
    json_t *reply = answer(message, id, method);
    return (struct mcp_message){.reply = reply, .call = reply ? NULL : message};
}

static void deliver(const struct mcp_reader *reader, struct mcp_message message)
{
    reader->take(reader->context, message);
    json_decref(message.reply);
}

static void take_line(const struct mcp_reader *reader)
{
    const char *text = buf_str(&reader->line);
    size_t start = str_starts(text, "\xef\xbb\xbf") ? 3 : 0;
    if (start + strspn(text + start, " \t\r") == reader->line.len)
        return;
    OWNED_JSON json_t *message =
        json_loadb(text + start, reader->line.len - start, JSON_ALLOW_NUL | JSON_DECODE_ANY, NULL);
    deliver(reader, message ? interpret(message)
                            : (struct mcp_message){
                                  .reply = failure(NULL, PARSE_ERROR, "Parse error", NULL)});
}

/* Clients put the id first or last, so one end of a line that is too long mostly has it. Without it
 * they would wait in vain. */
static json_t *find_id(const char *text, bool is_end)
{
    static const char key[] = "\"id\":";
    const char *params = strstr(text, "\"params\":"), *found = strstr(text, key);
    for (const char *next; is_end && found && (next = strstr(found + 1, key));)
        found = next;
    if (!found || (!is_end && params && params < found))
        return NULL;
    json_error_t end;
    OWNED_JSON json_t *id =
        json_loads(found + strlen(key), JSON_DECODE_ANY | JSON_DISABLE_EOF_CHECK, &end);
    const char *rest = id ? found + strlen(key) + end.position : "";
    const char *brace = strchr(rest, '}');
    bool is_outermost = !is_end || (brace && !strchr(brace + 1, '}'));
    return is_outermost && (json_is_string(id) || json_is_integer(id)) ? json_incref(id) : NULL;
}

static void keep_end(struct buf *line)
{
    enum {
        END_BYTES = 512
    };
    if (line->len > END_BYTES)
        buf_drop(line, line->len - END_BYTES);
}

static void end_line(struct mcp_reader *reader)
{
    if (reader->is_too_long) {
        OWNED_JSON json_t *id = reader->id ? reader->id : find_id(buf_str(&reader->line), true);
        OWNED char *why = str_fmt("The message passes the limit of %d MiB", MCP_MESSAGE_MAX >> 20);
        reader->id = NULL;
        deliver(reader, (struct mcp_message){.reply = failure(id, INVALID_REQUEST, why, NULL)});
    } else {
        take_line(reader);
    }
    reader->is_too_long = false;
    buf_free(&reader->line);
}

void mcp_reader_feed(struct mcp_reader *reader, const char *bytes, size_t length)
{
    while (length) {
        const char *end = memchr(bytes, '\n', length);
        size_t part = end ? (size_t)(end - bytes) : length;
        buf_add_bytes(&reader->line, bytes, part);
        if (!reader->is_too_long && reader->line.len > reader->limit) {
            reader->is_too_long = true;
            reader->id = find_id(reader->line.data, false);
        }
        if (reader->is_too_long)
            keep_end(&reader->line);
        if (end)
            end_line(reader);
        bytes += part + (end != NULL);
        length -= part + (end != NULL);
    }
}

void mcp_reader_free(struct mcp_reader *reader)
{
    json_decref(reader->id);
    buf_free(&reader->line);
}

/* Whatever an MCP client sends, each reply is one JSON-RPC message, however the bytes were cut into
 * pieces, and the reader holds little more than its limit. */
#include "mcp/mcp.h"

#include <stdlib.h>

int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t length);

enum {
    LIMIT = 1024
};

static void take(void *count, struct mcp_message message)
{
    ++*(size_t *)count;
    OWNED_JSON json_t *reply = json_incref(message.reply);
    if (message.call) {
        struct err err;
        const struct mcp_tool *tool = mcp_tool_find(json_text_at(message.call, "params.name"));
        bool ok = mcp_tool_check(tool, json_at(message.call, "params.arguments"), &err);
        OWNED_JSON json_t *outcome =
            ok ? json_object() : json_pack("{s:o}", "error", op_error_to_json(&err));
        reply = mcp_call_reply(message.call, outcome);
    }
    if ((message.call || reply) &&
        (!json_object_get(reply, "id") || !json_at(reply, "result") == !json_at(reply, "error")))
        abort();
}

static size_t count_messages(const char *bytes, size_t length, size_t piece)
{
    size_t count = 0;
    CLEANUP(mcp_reader_free) struct mcp_reader reader = {take, &count, .limit = LIMIT};
    for (size_t at = 0; at < length; at += piece) {
        mcp_reader_feed(&reader, bytes + at, length - at < piece ? length - at : piece);
        if (reader.line.len > LIMIT)
            abort();
    }
    return count;
}

int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t length)
{
    if (count_messages((const char *)bytes, length, length) !=
        count_messages((const char *)bytes, length, 7))
        abort();
    return 0;
}

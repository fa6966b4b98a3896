/* The tools: their table, and those that are not about runs. */
#include "mcp/mcp.h"

#include <string.h>

enum {
    FILES_SHOWN = 100
};

struct mcp_parameter {
    const char *name, *type, *description;
    bool is_required;
    int64_t most; /* of an integer; 0 for no limit */
};
#define PARAMETERS(...) ((const struct mcp_parameter[]){__VA_ARGS__, {0}})
#define REQUIRED(name, description)          \
    {                                        \
        name, "string", description, true, 0 \
    }
#define NUMBER(name, most, description)           \
    {                                             \
        name, "integer", description, false, most \
    }
#define SWITCH(name, description)              \
    {                                          \
        name, "boolean", description, false, 0 \
    }
#define ID REQUIRED("id", "The sandbox's id")
#define PATH REQUIRED("path", "A path in the sandbox; a relative one starts at the clone")
#define OFFSET NUMBER("offset", 0, "Read on from this byte, as `next_offset` gave it")
#define WAIT NUMBER("wait_seconds", MCP_WAIT_MAX_S, "How long to wait for its end; 30 by default")

static json_t *review(const char *id)
{
    return json_sprintf("The user reviews the work with `sandbox scratch diff %s`, and merges it "
                        "with `sandbox scratch merge %s`.",
                        id, id);
}

/* Keeps only those members of the result, since the others name places on the host. */
static json_t *pick(json_t *object, const char *keys)
{
    OWNED_STRS struct strs names = {0};
    json_t *picked = json_object();
    strs_split(&names, keys, " ");
    for (size_t i = 0; i < names.count; i++)
        json_object_set(picked, names.items[i], json_at(object, names.items[i]));
    return picked;
}

static bool create(const struct mcp_call *call, struct op *op, struct err *err)
{
    OWNED_OP struct op made = {0};
    if (call->options->ref && json_at(call->arguments, "ref"))
        return err_usage(err, "this server was started with --ref, so create takes no `ref`");
    if (json_at(call->arguments, "ref"))
        call->options->ref = json_text_at(call->arguments, "ref");
    if (!op_scratch_create(&made, call->options, err))
        return false;
    op->result = pick(made.result, "id base_commit");
    json_object_set_new(op->result, "review", review(json_text_at(made.result, "id")));
    return true;
}

static void add_page(json_t *result, const char *key, struct buf *page, int64_t offset,
                     int64_t size)
{
    if (offset + (int64_t)page->len < size)
        mcp_trim_page(page);
    int64_t next = offset + (int64_t)page->len;
    json_object_update_new(result,
                           json_pack("{s:o,s:I,s:o?}", key, json_bytes(buf_str(page), page->len),
                                     "bytes", (json_int_t)size, "next_offset",
                                     next < size ? json_integer(next) : NULL));
}

static bool read_file(const struct mcp_call *call, struct op *op, struct err *err)
{
    OWNED_BUF struct buf page = {0};
    int64_t offset = json_count_at(call->arguments, "offset"), size;
    if (!op_read_file(call->id, json_text_at(call->arguments, "path"), offset, MCP_PAGE_BYTES,
                      &page, &size, err))
        return false;
    op->result = json_object();
    add_page(op->result, "content", &page, offset, size);
    return true;
}

static bool write_file(const struct mcp_call *call, struct op *op, struct err *err)
{
    json_t *content = json_at(call->arguments, "content");
    struct chunk bytes = {json_string_value(content), json_string_length(content)};
    if (!op_write_file(call->id, json_text_at(call->arguments, "path"), bytes, err))
        return false;
    op->result = json_pack("{s:O,s:I}", "path", json_at(call->arguments, "path"), "bytes",
                           (json_int_t)bytes.length);
    return true;
}

/* The one page of the patch that was asked for. */
static struct {
    struct buf page;
    int64_t offset, size;
} patch;

static bool take_patch(void *context, const char *bytes, size_t length)
{
    (void)context;
    for (size_t i = 0; i < length; i++, patch.size++)
        if (patch.size >= patch.offset && patch.page.len < MCP_PAGE_BYTES)
            buf_add_char(&patch.page, bytes[i]);
    return true;
}

static bool diff(const struct mcp_call *call, struct op *op, struct err *err)
{
    OWNED_OP struct op whole = {0};
    patch.offset = json_count_at(call->arguments, "offset");
    if (!op_scratch_diff(&whole, call->id, DIFF_PATCH, take_patch, err))
        return false;
    json_t *files = json_at(whole.result, "files");
    op->result =
        json_pack("{s:s,s:I,s:O,s:o}", "id", call->id, "file_count",
                  (json_int_t)json_array_size(files), "files", files, "review", review(call->id));
    while (json_array_size(files) > (patch.offset ? 0 : FILES_SHOWN))
        json_array_remove(files, json_array_size(files) - 1);
    add_page(op->result, "patch", &patch.page, patch.offset, patch.size);
    return true;
}

static bool fork_one(const struct mcp_call *call, struct op *op, struct err *err)
{
    OWNED char *count = str_fmt("%lld", (long long)json_count_at(call->arguments, "count"));
    if (!cancel_on_signals())
        return err_sys(err, "cannot watch for signals");
    bool ok = op_scratch_fork(op, call->id, json_at(call->arguments, "count") ? count : NULL, err);
    json_object_set(op->result, "id", json_array_get(json_at(op->result, "ids"), 0));
    return ok;
}

static bool list(const struct mcp_call *call, struct op *op, struct err *err)
{
    OWNED_OP struct op all = {0};
    size_t i;
    json_t *row;
    if (!op_scratch_list(&all, &(struct strs){0}, err))
        return false;
    op->result = json_pack("{s:[]}", "sandboxes");
    json_array_foreach (all.result, i, row)
        if (strs_has(call->usable, json_text_at(row, "id")))
            json_array_append_new(json_at(op->result, "sandboxes"),
                                  pick(row, "id name state created base_commit expires_at"));
    return true;
}

static bool destroy(const struct mcp_call *call, struct op *op, struct err *err)
{
    OWNED_STRS struct strs saved = {0};
    if (json_is_true(json_at(call->arguments, "discard"))
            ? scratch_save_and_remove(call->id, &saved, err)
            : scratch_destroy(call->id, false, err)) {
        op->result = json_pack("{s:s,s:b}", "destroyed", call->id, "work_saved", saved.count != 0);
        return true;
    }
    if (err->code == CODE_UNMERGED_WORK || err->code == CODE_BUSY)
        err_hint(err,
                 "Leave it for the user, who merges it with `sandbox scratch merge %s`. Or give "
                 "`discard`.",
                 call->id);
    return false;
}

static const struct mcp_tool tools[] = {
    {"create",
     "Make a sandbox with a private clone of the user's repository, with their uncommitted "
     "changes. Returns its id.",
     PARAMETERS({"ref", "string", "Clone this branch, tag or commit instead", false, 0}), false,
     create},
    {"run",
     "Run a bash command line in the clone. If it has not ended in time, the outcome is `running`, "
     "and `wait` takes "
     "its run_id; start a server that way, since what a command leaves in the background is ended "
     "with it. Long "
     "output is cut in the middle.",
     PARAMETERS(ID, REQUIRED("command", "The command line"), WAIT,
                NUMBER("timeout_seconds", 7 * 24 * 3600, "End the command after this long")),
     false, mcp_run},
    {"wait", "Wait for a command that `run` started, read more of its output, or end it.",
     PARAMETERS(REQUIRED("run_id", "As `run` returned it"),
                {"id", "string", "Not needed", false, 0}, WAIT,
                NUMBER("offset", 0, "Read stdout on from this byte, as `next_offset` gave it"),
                NUMBER("stderr_offset", 0, "The same for stderr"),
                SWITCH("cancel", "End the command and all that it started")),
     false, mcp_wait},
    {"read_file", "Read a text file in a sandbox, a page at a time.", PARAMETERS(ID, PATH, OFFSET),
     true, read_file},
    {"write_file", "Create or replace a file in a sandbox, with its folders.",
     PARAMETERS(ID, PATH, REQUIRED("content", "All of the file's text")), false, write_file},
    {"diff",
     "Show all that was changed in a sandbox, committed or not, and how the user reviews and "
     "merges it.",
     PARAMETERS(ID, OFFSET), true, diff},
    {"fork",
     "Make new sandboxes with the same files, installed ones too, to try alternatives. Processes "
     "are not copied.",
     PARAMETERS(ID, NUMBER("count", 8, "How many; 1 by default")), false, fork_one},
    {"list",
     "List your sandboxes, also those of earlier conversations. A stopped one starts again when it "
     "is used.",
     (const struct mcp_parameter[]){{0}}, true, list},
    {"destroy",
     "Remove a sandbox. One with work that the user has not merged is refused, unless you discard "
     "that.",
     PARAMETERS(ID,
                SWITCH("discard", "Remove it all the same. The user keeps a patch of the work")),
     false, destroy},
};

const struct mcp_tool *mcp_tool_find(const char *name)
{
    for (size_t i = 0; i < COUNT(tools); i++)
        if (str_eq(tools[i].name, name))
            return &tools[i];
    return NULL;
}

static json_t *schema_of(const struct mcp_tool *tool)
{
    json_t *properties = json_object(), *required = json_array();
    for (const struct mcp_parameter *at = tool->parameters; at->name; at++) {
        json_object_set_new(properties, at->name,
                            json_pack("{s:s,s:s,s:o*,s:o*}", "type", at->type, "description",
                                      at->description, "minimum",
                                      str_eq(at->type, "integer") ? json_integer(0) : NULL,
                                      "maximum", at->most ? json_integer(at->most) : NULL));
        if (at->is_required)
            json_array_append_new(required, json_string(at->name));
    }
    return json_pack("{s:s,s:o,s:o,s:b}", "type", "object", "properties", properties, "required",
                     required, "additionalProperties", false);
}

json_t *mcp_tools_describe(void)
{
    json_t *list = json_array();
    for (const struct mcp_tool *tool = tools; tool < tools + COUNT(tools); tool++)
        json_array_append_new(
            list, json_pack("{s:s,s:s,s:o,s:{s:b,s:b,s:b}}", "name", tool->name, "description",
                            tool->description, "inputSchema", schema_of(tool), "annotations",
                            "readOnlyHint", tool->only_reads, "destructiveHint",
                            tool->run == destroy, "openWorldHint", tool->run == mcp_run));
    return list;
}

static bool check_value(const struct mcp_parameter *parameter, json_t *value, struct err *err)
{
    const char *name = parameter->name;
    int64_t most = parameter->most ? parameter->most : INT64_MAX / 2;
    if (!value)
        return !parameter->is_required || err_usage(err, "`%s` is required", name);
    if (str_eq(parameter->type, "boolean"))
        return json_is_boolean(value) || err_usage(err, "`%s` is true or false", name);
    if (str_eq(parameter->type, "integer"))
        return (json_is_integer(value) && json_integer_value(value) >= 0 &&
                json_integer_value(value) <= most) ||
               err_usage(err, "`%s` is a whole number from 0 to %lld", name, (long long)most);
    if (!json_is_string(value))
        return err_usage(err, "`%s` is a string", name);
    return str_eq(name, "content") ||
           (json_string_length(value) &&
            strlen(json_string_value(value)) == json_string_length(value)) ||
           err_usage(err, "`%s` is empty, or holds a NUL", name);
}

bool mcp_tool_check(const struct mcp_tool *tool, json_t *arguments, struct err *err)
{
    OWNED_STRS struct strs known = {0};
    for (const struct mcp_parameter *at = tool->parameters; at->name; at++) {
        if (!check_value(at, json_at(arguments, at->name), err))
            return false;
        strs_add(&known, at->name);
    }
    OWNED char *all = strs_join(&known, ", ");
    for (void *at = json_object_iter(arguments); at; at = json_object_iter_next(arguments, at))
        if (!strs_has(&known, json_object_iter_key(at)))
            return err_usage(err, "%s does not take `%.80s`", tool->name,
                             json_object_iter_key(at)) ||
                   err_hint(err, "It takes %s.", *all ? all : "nothing");
    return true;
}

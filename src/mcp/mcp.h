/* `sandbox mcp`: the Model Context Protocol on stdio, in its handshake era and its stateless one.
 */
#pragma once

#include "ops/ops.h"

enum {
    MCP_IDLE_MS = 30 * 60 * 1000,
    MCP_MESSAGE_MAX = 8 << 20,
};

/* Serves until stdin ends. options are for each new sandbox, and given names others that it may
 * use. */
bool mcp_serve(struct scratch_options *options, const struct strs *given, struct err *err);

/* protocol.c: what a message means. It does no I/O. */

/* One of the pointers is set, or none for a message that needs nothing. */
struct mcp_message {
    json_t *reply;     /* to send at once */
    json_t *call;      /* a request for a tool that exists */
    json_t *cancelled; /* a request's id */
};

struct mcp_reader {
    void (*take)(void *context, struct mcp_message message); /* which it borrows */
    void *context;
    size_t limit; /* on a line */
    struct buf line;
    bool is_too_long;
    json_t *id; /* of that line, if its start had one */
};
void mcp_reader_feed(struct mcp_reader *reader, const char *bytes, size_t length);
void mcp_reader_free(struct mcp_reader *reader);

/* The reply to a call. outcome is a tool's result, or has an `error`. */
json_t *mcp_call_reply(json_t *call, json_t *outcome);

/* tools.c */

struct mcp_call {
    json_t *arguments; /* checked */
    struct scratch_options *options;
    const char *id;            /* of the sandbox, for a tool that takes one */
    const struct strs *usable; /* the ids of all that it may use, for `list` */
};

struct mcp_tool {
    const char *name, *description;
    const struct mcp_parameter *parameters;
    bool only_reads;
    bool (*run)(const struct mcp_call *call, struct op *op,
                struct err *err); /* in a process of its own */
};

const struct mcp_tool *mcp_tool_find(const char *name);
json_t *mcp_tools_describe(void);
bool mcp_tool_check(const struct mcp_tool *tool, json_t *arguments, struct err *err);

/* run_tools.c */

enum {
    MCP_PAGE_BYTES = 8000,
    MCP_WAIT_S = 30,
    MCP_WAIT_MAX_S = 50 /* most clients give up after a minute */
};
bool mcp_run(const struct mcp_call *call, struct op *op, struct err *err);
bool mcp_wait(const struct mcp_call *call, struct op *op, struct err *err);
/* Drops a character that the end of a page has cut. */
void mcp_trim_page(struct buf *page);

/* access.c: which sandboxes a server may use. */

struct mcp_access {
    struct scratch_options *options;
    const struct strs *given;
    char *top;    /* found at the first call */
    json_t *held; /* by id: the descriptor of its lock */
};
void mcp_access_free(struct mcp_access *access);
bool mcp_access_open(struct mcp_access *access, struct err *err);
/* The id of the sandbox that text names, or of the one in which that run was. NULL if it is not
 * ours. */
char *mcp_access_sandbox(struct mcp_access *access, const char *text, struct err *err);
char *mcp_access_run(struct mcp_access *access, const char *run, struct err *err);
void mcp_access_list(struct mcp_access *access, struct strs *ids);
void mcp_access_hold(struct mcp_access *access, const char *id); /* of one that it has just made */

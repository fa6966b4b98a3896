/* One HTTP/1 request or reply, read by llhttp. Nothing is passed on as it came: the head is taken
 * apart and written anew, and the body is framed anew. */
#pragma once

#include "gate/peer.h"

#include <llhttp.h>

struct message {
    llhttp_t parser;
    struct buf line;           /* a request's target, or a reply's reason */
    struct strs names, values; /* once the head is whole, only the end-to-end headers */
    struct buf name, value;    /* of the header being read */
    struct buf *sink;
    size_t head_bytes;
    bool head_whole, whole;

    /* Known once the head is whole. */
    const char *method;
    int status;
    bool is_http_1_0; /* HTTP/1.0 */
    bool keeps_alive, is_websocket;
    bool chunked, has_length, has_body;
    uint64_t length;

    /* After PROGRESS_FAILED. */
    const char *fault;
    bool too_large;
};

/* Also ends the message that was there. It must be zeroed at first, and not moved later. */
void message_begin(struct message *message, llhttp_type_t type);
void message_free(struct message *message);

/* These take from `in` what they use. */
enum progress message_read_head(struct message *message, struct buf *in);
enum progress message_read_body(struct message *message, struct buf *in, struct buf *out);
void message_skip_body(struct message *message); /* for a reply that has none whatever it says */
bool message_ends_at_close(const struct message *message);

const char *message_header(const struct message *message, const char *name); /* or NULL */
size_t message_count(const struct message *message, const char *name);
void message_set(struct message *message, const char *name, const char *value);
void message_drop(struct message *message, const char *name);

/* The headers that frame the body or ask for a WebSocket, and the empty line. */
void buf_add_head_end(struct buf *out, const struct message *message, bool in_chunks);
void buf_add_body(struct buf *out, const struct buf *piece, bool in_chunks, bool is_last);

/* All that the gate limits. docs/dev/limits.md and docs/reference.md state the same. */
#pragma once

enum {
    LIMIT_CLIENTS = 2048,
    LIMIT_HEAD_BYTES = 64 << 10,
    LIMIT_HEADERS = 200,
    LIMIT_HELD_BYTES = 32 << 20, /* all bodies together that wait for a verdict */
    LIMIT_LOG_BYTES = 2 << 20,   /* for each of the log's two files */
    LIMIT_REFUSED_HOSTS = 200,   /* that are counted */
    LIMIT_WAITING_HOSTS = 16,    /* for the user's answer */
    LIMIT_WAITING_CLIENTS = 256,
    LIMIT_RECEIPT_REACHED = 500,
    LIMIT_RECEIPT_REFUSED = 100,
    LIMIT_RECEIPT_WRITES = 1000,
    LIMIT_WINDOW = 32 << 10, /* read ahead of a slow receiver */
};

/* In milliseconds. */
struct timeouts {
    int head;    /* for a whole head, or a client's TLS handshake */
    int dial;    /* to resolve, connect and shake hands */
    int address; /* for one address, while others are left to try */
    int answer;  /* for the user's, under `net watch` */
    int idle;    /* between requests */
    int silence; /* with no byte either way, in a tunnel or a request: models think for long */
    int linger;  /* for a client to stop sending, so that closing does not destroy our answer */
};

#define TIMEOUTS_DEFAULT                      \
    ((struct timeouts){.head = 30000,         \
                       .dial = 30000,         \
                       .address = 2000,       \
                       .answer = 5 * 60000,   \
                       .idle = 5 * 60000,     \
                       .silence = 60 * 60000, \
                       .linger = 5000})

/* A FILE operand, where - is the standard stream. */
#pragma once

#include "base/byte_stream.h"

struct stream_file {
    const char *path;
    int fd;
    char *draft; /* what is written, until it is whole */
    char *chunk;
};
#define STREAM_FILE_NONE ((struct stream_file){.fd = -1})
#define OWNED_STREAM_FILE CLEANUP(stream_file_close)
void stream_file_close(struct stream_file *file);

bool stream_file_open(struct stream_file *file, const char *path, struct byte_source *in,
                      struct err *err);

/* A regular file is private to the user, and has its name only from stream_file_finish on. */
bool stream_file_create(struct stream_file *file, const char *path, struct byte_sink *out,
                        struct err *err);
bool stream_file_finish(struct stream_file *file, struct err *err);

/* The secret filter. It streams in bounded memory, and its output does not depend on how the
 * input is cut into pieces. */
#pragma once

#include "base/base.h"

#define REDACTED "[REDACTED]"

struct redactor;
#define OWNED_REDACTOR CLEANUP(redactor_free)

struct redactor *redactor_new(void);
void redactor_free(struct redactor **redactor);

/* Also remove this exact value, whatever its shape, and its base64 and URL-encoded forms. Call it
 * between streams. Values too short to tell from ordinary text are ignored. */
void redactor_add_secret(struct redactor *redactor, const char *secret, size_t length);

/* Appends to out what is settled so far; the rest is held back. */
void redactor_feed(struct redactor *redactor, const char *bytes, size_t length, struct buf *out);
/* Ends the stream. The redactor is then ready for another. */
void redactor_finish(struct redactor *redactor, struct buf *out);
/* One whole stream. */
void redact_all(struct redactor *redactor, const char *bytes, size_t length, struct buf *out);

/* Whether a variable, flag or header of this name holds a credential. */
bool redact_name_is_secret(const char *name, size_t length);

/* Finds an agent's login on the host, and decides what of it goes in. */
#pragma once

#include "base/secret.h"
#include "config/layout.h"
#include "config/state.h"
#include "identity/provider.h"

/* Where one provider's login may be, under the settings in force. */
struct source {
    const struct layout *layout;
    enum llm_id id;
    enum llm_choice choice;
    struct places places; /* only those that the choice admits */
};
#define OWNED_SOURCE CLEANUP(source_free)

void source_open(struct source *source, const struct layout *layout, enum llm_id id);
void source_free(struct source *source);

/* Texts that change when the login may have. Making them reads no file and runs no program. */
struct marks {
    struct state_key where, variables;
    char files[256];
};
struct marks source_marks(const struct source *source);

struct offer {
    struct secret *credential; /* the body of a CREDENTIAL frame; NULL if nothing goes in */
    bool is_unreadable;        /* so there is no telling whether the host logged out */
    const char *variable;      /* the one that it came from, or NULL */
    int64_t expires_s;
    char note[1024]; /* for the user, on one line; often empty */
};

/* writable lists further trees that the container can write. It never fails: see the note. */
void offer_make(const struct source *source, const struct strs *writable, bool use_variables,
                struct offer *offer);

/* Finds an agent's login on the host, and decides what of it goes in. */
#pragma once

#include "base/secret.h"
#include "config/layout.h"
#include "config/state.h"
#include "identity/provider.h"

/* Where one provider's login may be, under the settings in force. */
struct agent_source {
    const struct layout *layout;
    enum agent_id id;
    enum agent_choice choice;
    struct auth_locations locations; /* only those that the choice admits */
};
#define OWNED_AGENT_SOURCE CLEANUP(agent_source_free)

void agent_source_open(struct agent_source *source, const struct layout *layout, enum agent_id id);
void agent_source_free(struct agent_source *source);

/* Texts that change when the login may have. Making them reads no file and runs no program. */
struct agent_fingerprint {
    struct state_key where, variables;
    char files[256];
};
struct agent_fingerprint agent_source_fingerprint(const struct agent_source *source);

struct agent_credential {
    struct secret *credential; /* the body of a CREDENTIAL frame; NULL if nothing goes in */
    bool is_unreadable;        /* so there is no telling whether the host logged out */
    const char *variable;      /* the one that it came from, or NULL */
    int64_t expires_s;
    char note[1024]; /* for the user, on one line; often empty */
};

/* writable lists further trees that the container can write. It never fails: see the note. */
void agent_credential_find(const struct agent_source *source, const struct strs *writable,
                           bool use_variables, struct agent_credential *result);

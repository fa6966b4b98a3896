/* Credentials cross the tmpfs: written there as they arrive, installed, overwritten, unlinked. */
#pragma once

#include "entrypoint/process/process.h"

/* Takes a CREDENTIAL frame: a name, NUL, and the credential. */
bool credential_receive(struct user user, const struct frame *frame, struct err *err);

/* Installs the credentials that came, as the user. request is the host's SETUP or RENEW. */
bool credentials_install(struct user user, const struct frame *request, struct buf *report,
                         struct err *err);

void credentials_shred(void);

/* Runs as the user; credential is NULL if the host sent none. No agent stops the start: what its
 * volume now holds, and any problem, go into the report. */
void install_agent(enum agent_id id, const struct frame *request, const struct buf *credential,
                   struct buf *report);

/* Takes each login out of its folder. own gets the files of those that were made inside. */
bool agent_login_remove(enum agent_id id, struct strs *own, struct err *err);

/* The agents' system-wide settings. They are in /etc, so they rank above whatever a volume, a
 * repository or a command line says. */

/* permits has the items of SANDBOX_LLM_PERMIT. It takes root. */
bool agent_config_write(const struct strs *permits, struct err *err);

/* What an agent's CLI needs in its folder, beside a login, to start at its prompt. */

/* kind is that of the login that was just installed, or NULL. */
bool agent_first_start_prepare(int folder, enum agent_id id, const char *kind, struct err *err);

/* Links what SANDBOX_SKILLS mounted, wherever the folder has nothing of that name, and removes the
 * links to what is mounted no more. */
bool agent_first_start_link_skills(int folder, enum agent_id id, struct err *err);

/* pnpm keeps its store on the project's file system, so in the repository, unless it is told of
 * one. Before version 11 it listens only to a file in the home. Runs as the user. */
void pnpm_set_store(void);

/* Editing the places in its volume where an agent's CLI finds a login. */

/* A missing or empty file reads as an empty object. NULL on failure. */
json_t *auth_store_read_json(int folder, const char *name, struct err *err);
bool auth_store_write_json(int folder, const char *name, json_t *document, struct err *err);

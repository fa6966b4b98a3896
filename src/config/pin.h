/* What is kept about a workspace: its GitHub account, and the instances that have used it. */
#pragma once

#include "base/base.h"

#define PIN_KIND "workspaces" /* of its record in the state folder */

struct account {
    int64_t id; /* 0 for none. A login can be renamed and then claimed; the id cannot. */
    char login[80];
    char name[256];
};

struct pin {
    const char *workspace;
    struct account account;
    char gh_user[80];  /* the name under which gh holds it, which a rename does not change */
    char login[80];    /* the default instance; may be empty */
    struct strs homes; /* LOGIN=PATH, for each instance */
    struct strs made;  /* folders that we created, and so may remove */
};

bool pin_exists(const char *workspace);
bool pin_load(const char *workspace, struct pin *pin, struct err *err); /* empty if there is none */
bool pin_save(const struct pin *pin, struct err *err);
void pin_delete(const struct pin *pin);
void pin_free(struct pin *pin);

int pin_lock(const char *workspace, struct err *err);

struct account account_from_json(json_t *object);
json_t *account_to_json(const struct account *account);

/* The pins of the user's other workspaces. One whose folder is gone does not count, so a workspace
 * that was moved gets its instance back. */

struct other_pins {
    struct pin *items;
    size_t count;
    struct arena arena;
};
#define OWNED_OTHER_PINS CLEANUP(other_pins_free)

void other_pins_load(const char *workspace, struct other_pins *pins);
void other_pins_free(struct other_pins *pins);

bool other_pins_have_instance(const struct other_pins *pins, const char *login);

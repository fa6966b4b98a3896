/* What comes in of the user's own settings: git's, the time zone, groups and SANDBOX_DOTFILES. */
#pragma once

#include "mounts/mounts.h"
#include "redact/redact.h"

/* Files whose change calls for a new set-up. Past a limit, the rest waits for the next `up`. */
void watched_add(struct strs *watched, const char *path); /* before the file is read */
bool watched_are_unchanged(const struct strs *watched);

struct host_settings {
    struct buf fields;   /* for SETUP */
    struct buf dotfiles; /* frames */
    struct strs watched;
};
#define OWNED_HOST_SETTINGS CLEANUP(host_settings_free)

/* repository is that of a scratch sandbox, else NULL. */
bool host_settings_read(const struct sandbox *sandbox, const struct mount_plan *plan,
                        const char *repository, struct host_settings *settings, struct err *err);
void host_settings_free(struct host_settings *settings);
/* Adds those of its inputs that are not files. */
void host_settings_describe(struct buf *out);

bool dotfiles_pack(const struct layout *layout, const struct strs *identities,
                   struct host_settings *settings, struct strs *notes, struct err *err);

/* Whether a key of the host's git configuration may come in with that value, which may be NULL. */
bool git_key_is_allowed(const char *key, const char *value);

/* Takes secrets and the host's paths out of a file of settings. */
struct seed_filter {
    struct redactor *redactor;
    const char *refuse_patterns;
    const char *outside; /* a folder that the files may name */
    char *inside;
    struct strs notes; /* for the user */
};

/* inside is relative to the home. */
struct seed_filter seed_filter_for(const struct config *config, const char *outside,
                                   const char *inside);
void seed_filter_free(struct seed_filter *filter);
/* Rewrites the content of the file at path. False if it is not text. */
bool seed_filter_apply(struct seed_filter *filter, const char *path, struct buf *content);

/* Packs files as SCRATCH_FILE and SCRATCH_DATA frames. */
struct seed_packer {
    const struct layout *layout;
    struct buf *frames;
    size_t limit; /* on their size */
    struct strs hide;
    struct seed_filter *filter; /* NULL for skills, which go in as they are */
    struct strs *watched;       /* optional */
    bool (*skips)(struct seed_packer *self, const char *source, const char *target); /* optional */
};

bool seed_packer_add(struct seed_packer *self, const char *source, const char *target,
                     struct err *err);

/* Starts a file, whose data may follow. link is "" for a regular one. */
void seed_files_add_head(struct buf *frames, const char *destination, const char *path,
                         bool executable, const char *link);
void seed_files_add(struct buf *frames, const char *destination, const char *path, bool executable,
                    const struct buf *content);

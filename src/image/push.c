/* A pod's images. The user's `docker` pushes them, since it has the registry's login. */
#include "image/image.h"

#include <string.h>

#define KIND "pushed"
#define NETWORK_KIND "pushed-networks"

enum {
    PUSH_TRIES = 3
};

static struct state_key key_of(const struct sandbox *sandbox, const char *id)
{
    OWNED char *both = str_fmt("%s %s", sandbox->layout.config->registry, id);
    return state_key(both);
}

static bool run_docker_push(const struct sandbox *sandbox, const char *tag, struct err *err)
{
    OWNED char *docker = layout_find_program(&sandbox->layout, "docker");
    if (!docker) {
        err_set(err, "there is no docker on the PATH, outside the workspace");
        return err_hint(err, "Install Docker's command line, which pushes the images.");
    }
    /* A registry may fail one of two machines that push the same layer. */
    for (int tries = 0; tries < PUSH_TRIES; tries++)
        if (docker_cli_transfer(sandbox, docker, "push", tag, err))
            return true;
    return err_hint(err, "Run `docker login`, or name another with `sandbox config set "
                         "SANDBOX_REGISTRY NAME`.");
}

/* Fills in pushed's member of that name. The tag goes again, so that nothing is left to remove. */
static bool push(const struct sandbox *sandbox, const char *role, const char *id, json_t *pushed,
                 struct err *err)
{
    const struct engine *engine = &sandbox->engine;
    bool is_gate = str_eq(role, "gate");
    OWNED char *name =
        str_fmt("%s/sandbox%s", sandbox->layout.config->registry, is_gate ? GATE_SUFFIX : "");
    OWNED char *state = state_folder(); /* another's may be pushing the same image */
    OWNED char *tag = str_fmt("%s:%.12s-%.6s", name, strchr(id, ':') ? strchr(id, ':') + 1 : id,
                              state_key(state).text);
    OWNED char *own = str_fmt("%s@", path_name(name));
    OWNED_OBJECT struct object_info image = {0};
    if (is_gate ? !image_tag(engine, id, tag, err)
                : !image_build_for_pod(sandbox, id, json_text_at(pushed, "gate_id"), tag, err))
        return false;
    bool ok = run_docker_push(sandbox, tag, err) && object_inspect(engine, IMAGE, tag, &image, err);
    (void)image_untag(engine, tag, ERR_IGNORED);
    json_object_del(pushed, role);
    for (size_t i = 0; i < image.digests.count; i++) {
        const char *digest = image.digests.items[i];
        if (str_starts(digest, name) ||
            (!json_at(pushed, role) && str_starts(path_name(digest), own)))
            json_object_set_new(pushed, role, json_sprintf("%s%s", name, strchr(digest, '@')));
    }
    json_object_set_new(pushed, "architecture", json_string(image.architecture));
    ok = ok && (json_at(pushed, role) || err_set(err, "the engine knows no digest of it"));
    return ok || err_context(err, "pushing %s", tag);
}

/* Kept, so that a pod that exists needs no engine. */
static bool save_network(const struct sandbox *sandbox, const char *id, struct err *err)
{
    OWNED_OBJECT struct object_info image = {0};
    if (!object_inspect(&sandbox->engine, IMAGE, id, &image, err))
        return false;
    struct container_info of_image = {.labels = image.labels};
    memcpy(of_image.image_id, image.id, sizeof of_image.image_id - 1);
    OWNED_JSON json_t *network = image_network_load(sandbox, &of_image, err);
    return network && state_save_synced(NETWORK_KIND, state_key(id).text, network, err);
}

static json_t *load(const struct sandbox *sandbox, const char *id, const char *gate_id)
{
    OWNED_JSON json_t *pushed = NULL;
    (void)state_load(KIND, key_of(sandbox, id).text, &pushed, ERR_IGNORED);
    return str_eq(json_text_at(pushed, "gate_id"), gate_id) ? json_incref(pushed) : NULL;
}

json_t *image_push(const struct sandbox *on_docker, const char *id, struct err *err)
{
    OWNED_OBJECT struct object_info gate = {0};
    if (!image_ensure_gate(on_docker, IMAGE_IF_NEEDED, &gate, err))
        return NULL;
    json_t *known = load(on_docker, id, gate.id);
    OWNED_FD int lock = known ? -1 : state_lock("push", err);
    known = lock < 0 ? known : load(on_docker, id, gate.id);
    if (known || lock < 0)
        return known;
    OWNED_JSON json_t *pushed = json_pack("{s:s}", "gate_id", gate.id);
    bool ok = push(on_docker, "gate", gate.id, pushed, err) &&
              push(on_docker, "sandbox", id, pushed, err) && save_network(on_docker, id, err) &&
              state_save(KIND, key_of(on_docker, id).text, pushed, err);
    return ok ? json_incref(pushed) : NULL;
}

void image_forget_pushed(const struct sandbox *sandbox, const char *id)
{
    state_delete(KIND, key_of(sandbox, id).text);
}

json_t *image_network_of_pushed(const char *id, struct err *err)
{
    json_t *network = NULL;
    if (state_load(NETWORK_KIND, state_key(id).text, &network, err) && !network)
        err_set(err, "the host has no record of the pod's image");
    return network;
}

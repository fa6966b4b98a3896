/* What is taken of a Compose file: the sandbox's own service, and those beside it. */
#include "devcontainer/internal.h"

#include <fcntl.h>
#include <string.h>

#define TAKEN                                                                                   \
    "image build command entrypoint environment env_file volumes tmpfs depends_on healthcheck " \
    "links ports expose hostname container_name networks user working_dir profiles"
/* These change nothing that the sandbox does not decide itself. */
#define PASSED_OVER \
    "x-* restart init tty stdin_open labels logging stop_grace_period stop_signal pull_policy"

struct project {
    struct source *source;
    const char *folder, *main;
    json_t *all;
    struct strs chosen, visiting; /* the first is in the order of starting */
};

static void project_free(struct project *self)
{
    json_release(&self->all);
    strs_free(&self->chosen);
    strs_free(&self->visiting);
}

static json_t *service_named(const struct project *self, const char *name)
{
    return json_object_get(json_at(self->all, "services"), name);
}

static const char *property_of(const struct project *self, const char *service, const char *key)
{
    return arena_fmt(&self->source->arena, "services.%.64s.%.100s", service, key);
}

static void refuse_rest(const struct project *self, const char *name)
{
    const char *key;
    json_t *value;
    json_object_foreach (service_named(self, name), key, value) {
        const char *text = json_is_string(value) ? json_string_value(value) : "";
        int64_t bytes;
        bool is_as_ours = (str_eq(key, "network_mode") &&
                           (str_starts(text, "service:") || str_eq(text, "bridge"))) ||
                          (str_eq(key, "shm_size") && parse_size(text, &bytes) &&
                           bytes <= self->source->sandbox->layout.config->shm);
        OWNED_STRS struct strs items = {0};
        if (str_matches_any("cap_add security_opt devices network_mode pid ipc", key, 0))
            value_to_strs(value, &items);
        OWNED char *what = strs_join(&items, " ");
        if (!is_as_ours && !str_eq(text, "false") &&
            !str_matches_any(TAKEN " " PASSED_OVER, key, 0))
            merge_refuse(self->source, property_of(self, name, key), what);
    }
}

static void choose(struct project *self, const char *name)
{
    json_t *service = service_named(self, name), *unused;
    const char *other, *mode = json_text_at(service, "network_mode");
    OWNED_STRS struct strs links = {0};
    if (!service || strs_has(&self->visiting, name))
        return;
    strs_add(&self->visiting, name);
    json_object_foreach (json_at(service, "depends_on"), other, unused)
        choose(self, other);
    json_to_strs(json_at(service, "links"), &links);
    for (size_t i = 0; i < links.count; i++)
        choose(self, arena_fmt(&self->source->arena, "%.*s", (int)strcspn(links.items[i], ":"),
                               links.items[i]));
    if (str_starts(mode, "service:"))
        choose(self, mode + strlen("service:"));
    strs_add(&self->chosen, name);
}

static bool is_wanted(json_t *listed, const struct strs *names, const char *name, json_t *service)
{
    return listed ? strs_has(names, name) : !json_at(service, "profiles");
}

/* Those that the repository builds come last: nobody waits for their ports. */
static void choose_all(struct project *self)
{
    json_t *listed = json_at(self->source->config, "runServices"), *service;
    OWNED_STRS struct strs names = {0};
    const char *name;
    choose(self, self->main);
    json_to_strs(listed, &names);
    json_object_foreach (json_at(self->all, "services"), name, service)
        if (!json_at(service, "build") && is_wanted(listed, &names, name, service))
            choose(self, name);
    json_object_foreach (json_at(self->all, "services"), name, service)
        if (is_wanted(listed, &names, name, service))
            choose(self, name);
}

/* Every service shares the sandbox's loopback, so each name is one for that. */
static void add_names(const struct project *self, const char *name)
{
    json_t *service = service_named(self, name), *network;
    json_t *hosts = value_member(self->source->plan, "hosts", json_object());
    OWNED_STRS struct strs names = {0};
    const char *key;
    strs_add(&names, name);
    value_to_strs(json_at(service, "hostname"), &names);
    value_to_strs(json_at(service, "container_name"), &names);
    value_to_strs(json_at(service, "links"), &names);
    json_object_foreach (json_at(service, "networks"), key, network)
        json_to_strs(json_at(network, "aliases"), &names);
    for (size_t i = 0; i < names.count && json_object_size(hosts) < MOUNTS_MAX; i++) {
        const char *alias =
            strrchr(names.items[i], ':') ? strrchr(names.items[i], ':') + 1 : names.items[i];
        if (service_name_is_valid(alias))
            json_object_set_new(hosts, alias, json_true());
    }
}

static json_t *read_mount(const struct project *self, json_t *written)
{
    json_t *mount =
        json_is_string(written)
            ? mounts_from_volume(json_string_value(written))
            : json_pack("{s:s,s:s,s:s,s:O*}", "type", json_text_at(written, "type"), "source",
                        json_text_at(written, "source"), "target", json_text_at(written, "target"),
                        "read_only", json_at(written, "read_only"));
    const char *source = json_text_at(mount, "source");
    json_t *volume = json_object_get(json_at(self->all, "volumes"), source);
    if (str_starts(json_is_string(written) ? json_string_value(written) : "", ":"))
        json_object_set_new(mount, "lacks_source", json_true());
    if (str_eq(json_text_at(mount, "type"), "bind") && *source != '~') {
        OWNED char *path = path_join(self->folder, source);
        json_object_set_new(mount, "source", json_text(path));
    } else if (!json_at(volume, "external") && !json_at(volume, "name") &&
               !json_at(volume, "driver") && !json_at(volume, "driver_opts")) {
        json_object_set_new(mount, "is_own", json_true());
    }
    return mount;
}

/* By target, so that a later file's replaces an earlier one's. */
static json_t *read_mounts(const struct project *self, json_t *service)
{
    json_t *mounts = json_object(), *written;
    OWNED_STRS struct strs in_memory = {0};
    size_t i;
    json_array_foreach (json_at(service, "volumes"), i, written) {
        OWNED_JSON json_t *mount = read_mount(self, written);
        json_object_set(mounts, json_text_at(mount, "target"), mount);
    }
    value_to_strs(json_at(service, "tmpfs"), &in_memory);
    for (i = 0; i < in_memory.count; i++) {
        char *target = in_memory.items[i];
        target[strcspn(target, ":")] = '\0';
        json_object_set_new(mounts, target,
                            json_pack("{s:s,s:s}", "type", "tmpfs", "target", target));
    }
    return mounts;
}

static json_t *read_environment(const struct project *self, const char *name)
{
    json_t *service = service_named(self, name), *files = json_at(service, "env_file");
    json_t *env = json_object(), *value;
    const char *key;
    for (size_t i = 0; i < (json_is_array(files) ? json_array_size(files) : files != NULL); i++) {
        json_t *file = json_is_array(files) ? json_array_get(files, i) : files;
        const char *path =
            json_is_string(file) ? json_string_value(file) : json_text_at(file, "path");
        OWNED char *full = path_join(self->folder, path);
        if (!str_eq(json_text_at(file, "required"), "false") || file_exists(AT_FDCWD, full))
            compose_read_env_file(self->source, property_of(self, name, "env_file"), self->folder,
                                  path, env);
    }
    json_object_foreach (json_at(service, "environment"), key, value)
        if (json_is_string(value))
            json_object_set(env, key, value);
    return env;
}

static void read_ports(const struct project *self, const char *name)
{
    size_t i;
    json_t *port;
    json_array_foreach (json_at(service_named(self, name), "ports"), i, port) {
        OWNED_JSON json_t *text =
            json_is_object(port)
                ? json_sprintf("%s:%s/%s", json_text_at(port, "published"),
                               json_text_at(port, "target"), json_text_at(port, "protocol"))
                : json_incref(port);
        merge_port(self->source, property_of(self, name, "ports"), text);
    }
}

static void copy_words(json_t *service, const char *key, json_t *out)
{
    OWNED_STRS struct strs words = {0};
    json_t *value = json_at(service, key);
    if (json_is_string(value))
        value_split_words(json_string_value(value), '\\', &words);
    json_to_strs(value, &words);
    if (value)
        json_object_set_new(out, key, json_from_strs(&words));
}

/* Gives out its `image` or its `build`, and its command. */
static bool read_image(const struct project *self, const char *name, json_t *out, struct err *err)
{
    struct source *source = self->source;
    json_t *service = service_named(self, name), *build = json_at(service, "build"), *value;
    const char *key;
    copy_words(service, "entrypoint", out);
    copy_words(service, "command", out);
    if (!build) {
        json_object_set(out, "image", json_at(service, "image"));
        return *json_text_at(out, "image") ||
               err_usage(err, "the service %.100s has neither an image nor a build", name);
    }
    json_object_foreach (build, key, value)
        if (!str_matches_any("context dockerfile dockerfile_inline target args", key, 0))
            merge_refuse(source,
                         property_of(self, name, arena_fmt(&source->arena, "build.%s", key)), "");
    json_t *wanted = images_describe_build(source, self->folder, build, false, err);
    return json_object_set_new(out, "build", wanted) == 0;
}

/* A bind of the repository's files becomes a copy, since the mounts that protect them are the
 * sandbox's alone. Where the service may keep data, a volume lies under the copy or replaces it. */
static void check_side_mount(const struct project *self, const char *name, json_t *mount,
                             json_t *out)
{
    struct source *source = self->source;
    const char *type = json_text_at(mount, "type"), *from = json_text_at(mount, "source");
    const char *own = mounts_own_source(source, mount), *problem = NULL;
    OWNED char *target = path_clean(json_text_at(mount, "target"));
    OWNED char *with_name = path_join(target, path_name(source->top));
    bool may_write = own && !str_eq(json_text_at(mount, "read_only"), "true") &&
                     !str_matches_any("/etc/* */etc/* /docker-entrypoint*", target, 0);
    bool is_code =
        own && (path_below(own, source->project) || json_at(service_named(self, name), "build"));
    bool is_data =
        own && (!file_exists(AT_FDCWD, own) ||
                (may_write && path_is_dir(own) &&
                 str_matches_any("/var/lib/* */data */data/db */pgdata /bitnami/*", target, 0)));
    bool is_volume = !own || is_data || (may_write && !is_code && path_is_dir(own));
    if (*json_text_at(mount, "target") != '/' ||
        str_matches_any("/ /proc* /sys /sys/* /dev /dev/*", target, 0))
        problem = "nothing can be mounted there";
    else if (str_eq(type, "bind") && !own)
        problem = "nothing of the host's is mounted";
    if (!problem && own && !is_data)
        json_array_append_new(
            json_at(out, "copies"),
            json_pack("{s:o,s:o}", "source",
                      json_text(path_below(source->top, own) ? own : source->top), "target",
                      json_text(path_below(source->top, own) ? target : with_name)));
    if (!problem && is_volume)
        json_array_append_new(json_at(out, "mounts"),
                              json_pack("{s:s,s:s,s:s}", "type",
                                        str_eq(type, "tmpfs") ? type : "volume", "source",
                                        own ? "" : from, "target", target));
    if (!problem && (own ? is_volume : str_eq(type, "volume") && !json_at(mount, "is_own")))
        problem = "a volume of the sandbox's own takes its place";
    else if (!problem && may_write)
        problem = "the service gets a new copy at each start";
    if (problem)
        source_drop(source, property_of(self, name, "volumes"), "%.200s at %.200s: %s", from,
                    target, problem);
}

static json_t *read_health(json_t *service)
{
    json_t *check = json_at(service, "healthcheck"), *test = json_at(check, "test");
    if (str_eq(json_text_at(check, "disable"), "true"))
        return json_pack("[s]", "NONE");
    return json_is_string(test) ? json_pack("[s,O]", "CMD-SHELL", test) : json_incref(test);
}

static bool is_job(const struct project *self, const char *name)
{
    for (size_t i = 0; i < self->chosen.count; i++) {
        json_t *needs = json_at(service_named(self, self->chosen.items[i]), "depends_on");
        if (str_eq(json_text_at(json_object_get(needs, name), "condition"),
                   "service_completed_successfully"))
            return true;
    }
    return false;
}

static bool read_side_service(const struct project *self, const char *name, struct err *err)
{
    struct source *source = self->source;
    json_t *service = service_named(self, name), *mount;
    OWNED_JSON json_t *mounts = read_mounts(self, service);
    OWNED_JSON json_t *env = read_environment(self, name);
    const char *target;
    if (!service_name_is_valid(name) || json_object_size(mounts) > MOUNTS_MAX)
        return err_usage(
            err, "the service \"%.100s\" has a name that is no host's, or too many mounts", name);
    json_t *out =
        json_pack("{s:s,s:s,s:s,s:o*,s:{},s:[],s:[]}", "name", name, "user",
                  json_text_at(service, "user"), "workdir", json_text_at(service, "working_dir"),
                  "health", read_health(service), "environment", "mounts", "copies");
    json_array_append_new(value_member(source->plan, "services", json_array()), out);
    if (is_job(self, name))
        json_object_set_new(out, "isJob", json_true());
    merge_env(source, property_of(self, name, "environment"), env, json_at(out, "environment"));
    json_object_foreach (mounts, target, mount)
        check_side_mount(self, name, mount, out);
    return read_image(self, name, out, err);
}

static bool read_main_service(const struct project *self, struct err *err)
{
    struct source *source = self->source;
    json_t *service = service_named(self, self->main), *mount, *of_repository = NULL;
    OWNED_JSON json_t *mounts = read_mounts(self, service);
    const char *target;
    json_object_foreach (mounts, target, mount) {
        const char *own = mounts_own_source(source, mount);
        if (own && path_below(own, source->project) &&
            (!of_repository || path_below(target, json_text_at(source->config, "workspaceFolder"))))
            of_repository = mount;
    }
    json_object_foreach (mounts, target, mount) /* such as ${WORKSPACE}:/app */
        if (!of_repository &&
            (str_eq(json_text_at(mount, "type"), "bind") || json_at(mount, "lacks_source")) &&
            *target == '/' && path_below(target, json_text_at(source->config, "workspaceFolder")))
            of_repository = mount;
    mounts_place_repository(source, of_repository);
    json_object_foreach (mounts, target, mount)
        if (mount != of_repository)
            mounts_ask(source, property_of(self, self->main, "volumes"), json_incref(mount));
    source->compose = json_pack("{s:o,s:O*}", "containerEnv", read_environment(self, self->main),
                                "containerUser", json_at(service, "user"));
    json_object_set_new(source->plan, "overrideCommand", json_false());
    return read_image(self, self->main, source->plan, err);
}

bool compose_read(struct source *source, struct err *err)
{
    CLEANUP(project_free) struct project self = {.source = source};
    const char *key;
    json_t *value;
    self.main = json_text_at(source->config, "service");
    self.all = compose_load(source, &self.folder, err);
    if (!self.all)
        return false;
    if (!service_named(&self, self.main))
        return source_invalid(source, "service", "the name of one of the Compose file's", err);
    json_object_foreach (self.all, key, value)
        if (!str_matches_any("services volumes networks version name x-*", key, 0))
            merge_refuse(source, key, "");
    choose_all(&self);
    if (self.chosen.count > SERVICES_MAX + 1)
        return source_invalid(source, "runServices", "a list of at most 16 services", err);
    for (size_t i = 0; i < self.chosen.count; i++) {
        const char *name = self.chosen.items[i];
        if (!(str_eq(name, self.main) ? read_main_service(&self, err)
                                      : read_side_service(&self, name, err)))
            return false;
        refuse_rest(&self, name);
        add_names(&self, name);
        read_ports(&self, name);
    }
    return true;
}

/* The hosts that each preset of SANDBOX_ALLOW stands for. */
#include "policy/policy.h"

#include <string.h>

enum {
    ACTIONS_STORES = 30
};

/* Where a package manager has a registry in the image's configuration, that is added to these. */
static const struct {
    const char *names; /* the first is the usual one */
    const char *hosts;
} ecosystems[] = {
    {"@apt", ""},
    {"@npm @node @yarn @pnpm", "*.yarnpkg.com nodejs.org jsr.io npm.jsr.io"},
    {"@python @pip @uv", "pypi.org files.pythonhosted.org releases.astral.sh"},
    {"@mise @conda", "mise-versions.jdx.dev mise-java.jdx.dev"},
    /* The module proxy sends large downloads on to Google's storage. */
    {"@go", "proxy.golang.org sum.golang.org go.dev dl.google.com storage.googleapis.com"},
    {"@rust @cargo",
     "crates.io index.crates.io static.crates.io static.rust-lang.org sh.rustup.rs"},
    {"@java @maven @gradle",
     "repo.maven.apache.org repo1.maven.org plugins.gradle.org plugins-artifacts.gradle.org "
     "services.gradle.org downloads.gradle.org maven.google.com dl.google.com api.foojay.io "
     "api.adoptium.net"},
    {"@ruby @rubygems", "rubygems.org index.rubygems.org api.rubygems.org cache.ruby-lang.org"},
    {"@php", "packagist.org repo.packagist.org getcomposer.org"},
    {"@dotnet", "api.nuget.org globalcdn.nuget.org"},
    {"@playwright",
     "cdn.playwright.dev playwright.download.prss.microsoft.com storage.googleapis.com"},
};

static void add_on_https(const char *hosts, struct strs *items)
{
    OWNED_STRS struct strs names = {0};
    strs_split(&names, hosts, " ");
    for (size_t i = 0; i < names.count; i++)
        strs_addf(items, "%s:443", names.items[i]);
}

static void add_github(struct strs *items)
{
    add_on_https("github.com www.github.com api.github.com uploads.github.com codeload.github.com "
                 "gist.github.com lfs.github.com *.pkg.github.com *.githubusercontent.com "
                 "github-cloud.s3.amazonaws.com",
                 items);
    for (int i = 0; i < ACTIONS_STORES; i++)
        strs_addf(items, "productionresultssa%d.blob.core.windows.net:443", i);
}

/* A line of the image's is HOST:PORT, and may go on with the preset that has it. */
static void add_from_image(const char *package_hosts, const char *names, struct strs *items)
{
    OWNED_STRS struct strs lines = {0};
    strs_split(&lines, package_hosts ? package_hosts : "", "\r\n");
    for (size_t i = 0; i < lines.count; i++) {
        OWNED_STRS struct strs words = {0};
        strs_split(&words, lines.items[i], " \t");
        if (words.count &&
            (!names || (words.count > 1 && str_matches_any(names, words.items[1], 0))))
            strs_add(items, words.items[0]);
    }
}

bool preset_exists(const char *name)
{
    OWNED char *word = str_fmt("%s ", name);
    bool exists = strstr("@github @llm @packages " PRESET_PUBLIC " ", word) != NULL;
    for (size_t i = 0; i < COUNT(ecosystems) && !exists; i++)
        exists = str_matches_any(ecosystems[i].names, name, 0);
    return exists && !strchr(name, ' ');
}

bool preset_expand(const char *name, const char *package_hosts, struct strs *items)
{
    bool is_all = str_eq(name, "@packages"), is_known = is_all;
    if (str_eq(name, "@github")) {
        add_github(items);
        return true;
    }
    if (str_eq(name, "@llm")) {
        for (enum agent_id id = 0; id < AGENT_COUNT; id++)
            strs_split(items, agent_table[id].preset, " ");
        return true;
    }
    if (is_all)
        add_from_image(package_hosts, NULL, items);
    for (size_t i = 0; i < COUNT(ecosystems); i++) {
        bool is_named = str_matches_any(ecosystems[i].names, name, 0);
        if (is_named)
            add_from_image(package_hosts, ecosystems[i].names, items);
        if (is_named || is_all)
            add_on_https(ecosystems[i].hosts, items);
        is_known = is_known || is_named;
    }
    return is_known;
}

static char *usual_name(size_t row)
{
    return str_ndup(ecosystems[row].names, strcspn(ecosystems[row].names, " "));
}

char *preset_with_host(const char *host)
{
    for (size_t i = 0; i < COUNT(ecosystems); i++)
        if (str_matches_any(ecosystems[i].hosts, host, 0))
            return usual_name(i);
    return NULL;
}

char *preset_names(void)
{
    OWNED_STRS struct strs names = {0};
    strs_split(&names, "@github @llm @packages " PRESET_PUBLIC, " ");
    for (size_t i = 0; i < COUNT(ecosystems); i++)
        strs_keep(&names, usual_name(i));
    return strs_join(&names, " ");
}

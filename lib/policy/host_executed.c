#include "policy/policy.h"

#include <stddef.h>

/* clang-format off */
#define LEFTHOOK(name) \
    {name ".yml", "lefthook"}, {name ".yaml", "lefthook"}, {name ".toml", "lefthook"}, \
    {name ".json", "lefthook"}, {name ".jsonc", "lefthook"}
/* clang-format on */

const struct host_executed_file host_executed_files[] = {
    {".envrc", "direnv"},
    {".mise.toml", "mise"},
    {"mise.toml", "mise"},
    {"mise.local.toml", "mise"},
    {".mise.local.toml", "mise"},
    {".mise/config.toml", "mise"},
    {"mise/config.toml", "mise"},
    {".config/mise.toml", "mise"},
    {".config/mise/config.toml", "mise"},
    {".pre-commit-config.yaml", "pre-commit"},
    LEFTHOOK("lefthook"),
    LEFTHOOK("lefthook-local"),
    LEFTHOOK(".lefthook"),
    LEFTHOOK(".lefthook-local"),
    LEFTHOOK(".config/lefthook"),
    LEFTHOOK(".config/lefthook-local"),
    {".vscode/tasks.json", "VS Code"},
    {".vscode/settings.json", "VS Code"},
    {".vscode/launch.json", "VS Code"},
    {".vscode/mcp.json", "VS Code"},
    {".devcontainer.json", "VS Code"},
    {".devcontainer/devcontainer.json", "VS Code"},
    {".idea/workspace.xml", "JetBrains IDEs"},
    {".idea/watcherTasks.xml", "JetBrains IDEs"},
    {".idea/startup.xml", "JetBrains IDEs"},
    {".zed/tasks.json", "Zed"},
    {".zed/settings.json", "Zed"},
    {".exrc", "Vim"},
    {".nvimrc", "Neovim"},
    {".nvim.lua", "Neovim"},
    {".dir-locals.el", "Emacs"},
    {".mcp.json", "Claude Code"},
    {".claude/settings.json", "Claude Code"},
    {".claude/settings.local.json", "Claude Code"},
    {".codex/config.toml", "Codex"},
    {".codex/hooks.json", "Codex"},
    {".gemini/settings.json", "Gemini CLI"},
    {".cursor/mcp.json", "Cursor"},
    {".cursor/hooks.json", "Cursor"},
    {NULL, NULL},
};

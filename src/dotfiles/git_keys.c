/* The keys of git's configuration that shape files, commits and everyday commands. None of them
 * identifies, signs, authenticates or names a program. */
#include "dotfiles/dotfiles.h"

#include <string.h>

static const char allowed[] =
    "add.ignoreerrors advice.* am.keepcr am.threeway am.messageid apply.whitespace "
    "apply.ignorewhitespace blame.blankboundary blame.coloring blame.date blame.showemail "
    "blame.showroot blame.markignoredlines blame.markunblamablelines blame.ignorerevsfile "
    "branch.autosetupmerge branch.autosetuprebase branch.sort checkout.defaultremote "
    "checkout.guess "
    "clean.requireforce clone.defaultremotename clone.filtersubmodules color.* column.* "
    "commit.cleanup commit.status commit.verbose core.abbrev core.autocrlf core.commentchar "
    "core.commentstring core.eol core.safecrlf core.quotepath core.whitespace "
    "core.checkroundtripencoding core.sharedrepository diff.algorithm diff.colormoved "
    "diff.colormovedws diff.context diff.dirstat diff.dstprefix diff.srcprefix "
    "diff.ignoresubmodules "
    "diff.indentheuristic diff.interhunkcontext diff.mnemonicprefix diff.noprefix diff.relative "
    "diff.renamelimit diff.renames diff.statgraphwidth diff.statnamewidth diff.submodule "
    "diff.suppressblankempty diff.wordregex diff.wserrorhighlight diff.*.xfuncname "
    "diff.*.wordregex "
    "diff.*.binary diff.*.algorithm fetch.all fetch.fsckobjects fetch.output fetch.parallel "
    "fetch.prune fetch.prunetags fetch.recursesubmodules format.coverletter format.notes "
    "format.numbered format.pretty format.signoff format.subjectprefix format.thread "
    "format.useautobase grep.* help.autocorrect i18n.commitencoding i18n.logoutputencoding "
    "init.defaultbranch interactive.singlekey log.abbrevcommit log.date log.decorate "
    "log.diffmerges "
    "log.excludedecoration log.follow log.graphcolors log.initialdecorationset log.mailmap "
    "log.showroot merge.autostash merge.branchdesc merge.conflictstyle merge.defaulttoupstream "
    "merge.directoryrenames merge.ff merge.log merge.renamelimit merge.renames merge.renormalize "
    "merge.stat merge.suppressdest merge.verbosity notes.displayref notes.mergestrategy "
    "notes.rewrite* pretty.* pull.autostash pull.ff pull.rebase push.autosetupremote push.default "
    "push.followtags push.recursesubmodules push.useforceifincludes rebase.abbreviatecommands "
    "rebase.autosquash rebase.autostash rebase.backend rebase.forkpoint rebase.instructionformat "
    "rebase.missingcommitscheck rebase.rebasemerges rebase.reschedulefailedexec rebase.stat "
    "rebase.updaterefs remote.pushdefault rerere.autoupdate rerere.enabled revert.reference "
    "stash.* status.* submodule.fetchjobs submodule.recurse tag.sort trailer.ifexists "
    "trailer.ifmissing trailer.separators trailer.where trailer.*.key trailer.*.ifexists "
    "trailer.*.ifmissing trailer.*.where transfer.fsckobjects versionsort.suffix "
    "worktree.guessremote ";

static bool matches_any(const char *globs, const char *text)
{
    return str_matches_any(globs, text, 0);
}

/* Of its words. An alias without "!" can still set a key, name a person, sign, or run a program. */
static bool alias_may_be_copied(const char *value)
{
    OWNED_STRS struct strs words = {0};
    strs_split(&words, value, " \t\n\"'\\");
    size_t at = 0;
    while (at < words.count && matches_any("-p -P --paginate --no-pager", words.items[at]))
        at++;
    if (at == words.count)
        return false;
    const char *command = words.items[at];
    if (matches_any("!* -* credential* send-email filter-branch for-each-repo", command))
        return false;
    bool writes = matches_any("commit merge rebase cherry-pick revert am pull tag push", command);
    bool reads_config = false;
    for (size_t i = at + 1; i < words.count; i++) {
        const char *word = words.items[i];
        if (matches_any("--exec* --ext-* --extcmd* --tool* --*-pack* --open* --config* --template* "
                        "foreach *[[:alnum:]]@[[:alnum:]]*[.:]* *://*",
                        word) ||
            (writes && matches_any("--author* --gpg-sign* --sign --signed* --local-user* -S* "
                                   "-[!-]*S --trailer*",
                                   word)) ||
            (matches_any("tag", command) && matches_any("-[su] -[!-]*[su] -[su][!-]*", word)) ||
            (matches_any("rebase difftool", command) && matches_any("-x*", word)) ||
            (matches_any("clone", command) && matches_any("-c* -u*", word)) ||
            (str_eq(command, "bisect") && str_eq(word, "run")))
            return false;
        reads_config = reads_config || matches_any("-l --list list --get* get", word);
    }
    return !str_eq(command, "config") || reads_config;
}

bool git_key_is_allowed(const char *key, const char *value)
{
    if (str_starts(key, "alias."))
        return value && alias_may_be_copied(value);
    /* A remote's name, and a file of the repository's: not an address or a file of the host's. */
    if (value && matches_any("remote.pushdefault blame.ignorerevsfile", key) &&
        matches_any("*:* /* ~*", value))
        return false;
    return matches_any(allowed, key);
}

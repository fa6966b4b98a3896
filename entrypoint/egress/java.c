#include "entrypoint/egress/egress.h"

#include "entrypoint/process/process.h"
#include "protocol/paths.h"

#include <fcntl.h>
#include <unistd.h>

/* mise's Gradle and Maven bring a JDK of their own. */
static bool has_jdk(const char *installs)
{
    OWNED_DIR_ITER struct dir_iter iter = {0};
    bool found = false;
    if (dir_iter_open(&iter, AT_FDCWD, installs))
        for (const struct dirent *entry; !found && (entry = dir_iter_next(&iter));)
            found = str_matches_any(
                "*java* *jdk* *gradle* *maven* *sbt* *scala* *kotlin* *clojure*", entry->d_name, 0);
    return found;
}

/* Python takes 30 ms to start, which a sandbox with no JDK is spared. */
void java_set_up(void)
{
    static const char *const folders[] = {"/usr/lib/jvm", "/opt/java", PATH_HOME "/.sdkman",
                                          PATH_HOME "/.gradle/jdks", PATH_HOME "/.jdks"};
    OWNED_BUF struct buf unused = {0};
    bool found =
        has_jdk("/usr/local/share/mise/installs") || has_jdk(PATH_TOOLCHAINS "/mise/installs");
    for (size_t i = 0; i < COUNT(folders) && !found; i++)
        found = access(folders[i], F_OK) == 0;
    if (found)
        (void)tool_capture(WORDS(PATH_SCRIPTS "/set-up-java"), &unused);
}

#include "entrypoint/tree.h"

#include "base/fs.h"
#include "base/number.h"

#include <fcntl.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/resource.h>
#include <unistd.h>

/* The mark is a limit on resident memory, which Linux shows and never enforces: this plus a pid. */
#define MARK_BASE (1ULL << 62)
#define MARK_PIDS (1ULL << 31)
#define OWN_NAME "sandbox-entrypo" /* as the kernel cuts it */

enum {
    STRAYS = -1 /* as a root */
};

struct process {
    pid_t pid, parent;
    bool ended, leads_terminal, is_stray, is_ours, chosen;
};

enum selection {
    ALL,
    TERMINAL_LEADERS,
    PROGRAMS
};

struct table {
    struct process *rows; /* sorted by pid */
    size_t count;
};

/* The fields of /proc/PID/stat that follow the state letter. */
enum {
    PARENT,
    GROUP,
    SESSION,
    TERMINAL,
    THREADS = 16,
    RESIDENT_LIMIT = 21,
    FIELDS
};

static bool read_process(int proc, const char *name, struct process *process)
{
    int64_t pid;
    if (!parse_count(name, INT32_MAX, &pid))
        return false;
    OWNED char *path = str_fmt("%s/stat", name);
    OWNED_FD int file = openat(proc, path, O_RDONLY | O_CLOEXEC);
    char line[1024] = "";
    if (file < 0 || read(file, line, sizeof line - 1) <= 0)
        return false;
    /* The program's name comes before these, in brackets, and may hold anything. */
    char *at = strrchr(line, ')');
    if (!at || strlen(at) < 4)
        return false;
    char state = at[2];
    at += 3;
    unsigned long long fields[FIELDS];
    for (size_t i = 0; i < FIELDS; i++)
        fields[i] = strtoull(at, &at, 10);
    unsigned long long marker = fields[RESIDENT_LIMIT] - MARK_BASE;
    *process = (struct process){
        .pid = (pid_t)pid,
        .parent = (pid_t)fields[PARENT],
        .ended = state == 'Z' && fields[THREADS] <= 1,
        .leads_terminal = (int64_t)fields[SESSION] == pid && fields[TERMINAL] != 0,
        .is_ours = str_starts(strchr(line, '('), "(" OWN_NAME ")"),
        .is_stray = fields[PARENT] == 1 && marker < MARK_PIDS && (int64_t)marker != pid,
    };
    return true;
}

static int by_pid(const void *a, const void *b)
{
    return ((const struct process *)a)->pid - ((const struct process *)b)->pid;
}

static void choose_below(struct table *table, pid_t root)
{
    for (bool grew = true; grew;) {
        grew = false;
        for (size_t i = 0; i < table->count; i++) {
            struct process *row = &table->rows[i];
            if (row->chosen)
                continue;
            const struct process *parent = bsearch(&(struct process){.pid = row->parent},
                                                   table->rows, table->count, sizeof *row, by_pid);
            row->chosen = (root == STRAYS ? row->is_stray : row->parent == root) ||
                          (parent && parent->chosen);
            grew = grew || row->chosen;
        }
    }
}

static pid_t spared;

void tree_spare(pid_t helper)
{
    spared = helper;
}

static bool is_selected(const struct process *process, enum selection selection)
{
    if (selection == TERMINAL_LEADERS)
        return process->leads_terminal;
    return selection == ALL || !process->is_ours;
}

static size_t visit(pid_t root, int signal_number, enum selection selection)
{
    struct err ignored;
    OWNED_FD int proc = dir_open("/proc", &ignored);
    OWNED_STRS struct strs names = {0};
    if (proc < 0 || !dir_list(proc, &names, &ignored))
        return 0;
    OWNED struct process *rows = mem_resize(NULL, names.count, sizeof *rows);
    struct table table = {rows, 0};
    for (size_t i = 0; i < names.count; i++)
        table.count += read_process(proc, names.items[i], &rows[table.count]);
    qsort(rows, table.count, sizeof *rows, by_pid);
    choose_below(&table, root);

    size_t found = 0;
    for (const struct process *row = rows; row < rows + table.count; row++) {
        if (!row->chosen || row->ended || row->pid == 1 || row->pid == getpid() ||
            row->pid == spared || !is_selected(row, selection))
            continue;
        found++;
        if (signal_number) {
            kill(row->pid, signal_number);
            kill(row->pid, SIGCONT); /* a stopped process could not act on it */
        }
    }
    return found;
}

size_t tree_count(pid_t root)
{
    return visit(root, 0, ALL);
}

size_t tree_count_programs(void)
{
    return visit(TREE_EVERYONE, 0, PROGRAMS);
}

size_t tree_signal(pid_t root, int signal_number)
{
    return visit(root, signal_number, ALL);
}

void tree_hang_up(pid_t root)
{
    visit(root, SIGHUP, TERMINAL_LEADERS);
}

void tree_mark(void)
{
    struct rlimit limit;
    if (getrlimit(RLIMIT_RSS, &limit) == 0) {
        limit.rlim_cur = MARK_BASE + (unsigned)getpid();
        (void)setrlimit(RLIMIT_RSS, &limit);
    }
}

size_t tree_kill_strays(void)
{
    return visit(STRAYS, SIGKILL, ALL);
}

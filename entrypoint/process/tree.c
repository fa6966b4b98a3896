/* Descendants and ancestors, read from /proc. */
#include "entrypoint/process/process.h"

#include <fcntl.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/sysmacros.h>
#include <unistd.h>

/* The mark is a limit on resident memory, which Linux shows and never enforces: this plus a pid. */
#define MARK_BASE (1ULL << 62)
#define MARK_PIDS (1ULL << 31)
#define OWN_NAME "sandbox-entrypo" /* as the kernel cuts it */

enum {
    ORPHANS = -1, /* as a root: what a killed session left to PID 1 */
    ANCESTORS_MAX = 4096,
    ATTEMPTS = 5,
};

struct process {
    pid_t pid, parent, session, foreground;
    dev_t terminal;
    int64_t cpu_ticks;
    unsigned long long started;
    char name[TREE_NAME_SIZE];
    bool ended, is_running, leads_terminal, is_of_run, is_of_lifecycle, is_orphan, chosen;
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
    FOREGROUND,
    FIRST_TIME = 10, /* four: user and system, then the same of children that it has reaped */
    THREADS = 16,
    STARTED = 18,
    RESIDENT_LIMIT = 21,
    FIELDS
};

static bool read_process(int64_t pid, struct process *process)
{
    OWNED char *path = str_fmt("/proc/%d/stat", (int)pid);
    OWNED_FD int file = open(path, O_RDONLY | O_CLOEXEC);
    char line[1024] = "";
    if (file < 0 || read(file, line, sizeof line - 1) <= 0)
        return false;
    /* The program's name comes before these, in brackets, and may hold anything. */
    char *at = strrchr(line, ')');
    if (!at || strlen(at) < 4)
        return false;
    char state = at[2];
    *at = '\0';
    at += 3;
    unsigned long long fields[FIELDS];
    for (size_t i = 0; i < FIELDS; i++)
        fields[i] = strtoull(at, &at, 10);
    unsigned long long marker = fields[RESIDENT_LIMIT] - MARK_BASE;
    *process = (struct process){
        .pid = (pid_t)pid,
        .parent = (pid_t)fields[PARENT],
        .session = (pid_t)fields[SESSION],
        .foreground = (pid_t)fields[FOREGROUND],
        .terminal = (dev_t)fields[TERMINAL],
        .started = fields[STARTED],
        .ended = state == 'Z' && fields[THREADS] <= 1,
        .is_running = state == 'R' || state == 'D',
        .leads_terminal = (int64_t)fields[SESSION] == pid && fields[TERMINAL] != 0,
        .is_of_run = marker < MARK_PIDS,
        .is_of_lifecycle = marker == MARK_PIDS,
        .is_orphan = fields[PARENT] == 1 && marker < MARK_PIDS && (int64_t)marker != pid,
    };
    for (size_t i = FIRST_TIME; i < FIRST_TIME + 4; i++)
        process->cpu_ticks += (int64_t)fields[i];
    (void)snprintf(process->name, sizeof process->name, "%s", line + strcspn(line, "(") + 1);
    return true;
}

static int by_pid(const void *a, const void *b)
{
    return ((const struct process *)a)->pid - ((const struct process *)b)->pid;
}

static const struct process *find(const struct table *table, pid_t pid)
{
    return bsearch(&(struct process){.pid = pid}, table->rows, table->count, sizeof *table->rows,
                   by_pid);
}

static void table_free(struct table *table)
{
    free(table->rows);
}

static struct table table_read(void)
{
    OWNED_FD int proc = dir_open("/proc", ERR_IGNORED);
    OWNED_STRS struct strs names = {0};
    if (proc >= 0)
        (void)dir_list(proc, &names, ERR_IGNORED);
    struct table table = {mem_resize(NULL, names.count + 1, sizeof *table.rows), 0};
    for (size_t i = 0; i < names.count; i++) {
        int64_t pid;
        if (parse_count(names.items[i], INT32_MAX, &pid))
            table.count += read_process(pid, &table.rows[table.count]);
    }
    qsort(table.rows, table.count, sizeof *table.rows, by_pid);
    return table;
}

static void choose_below(struct table *table, pid_t root)
{
    for (bool grew = true; grew;) {
        grew = false;
        for (size_t i = 0; i < table->count; i++) {
            struct process *row = &table->rows[i];
            if (row->chosen)
                continue;
            const struct process *parent = find(table, row->parent);
            row->chosen = (root == ORPHANS ? row->is_orphan : row->parent == root) ||
                          (parent && parent->chosen);
            grew = grew || row->chosen;
        }
    }
}

/* Under `exec`, a terminal's leader is our session, and the command stands in for it. */
static bool heads_terminal(const struct table *table, const struct process *process)
{
    const struct process *parent = find(table, process->parent);
    return process->leads_terminal ||
           (parent && parent->leads_terminal && str_eq(parent->name, OWN_NAME) &&
            process->session == parent->pid);
}

static bool is_selected(const struct table *table, const struct process *process,
                        enum selection selection)
{
    if (selection == TERMINAL_LEADERS)
        return heads_terminal(table, process);
    return selection == ALL || process->is_of_run ||
           (!str_eq(process->name, OWN_NAME) && !process->is_of_lifecycle);
}

static size_t signal_selected(pid_t root, int signal_number, enum selection selection)
{
    CLEANUP(table_free) struct table table = table_read();
    choose_below(&table, root);

    size_t found = 0;
    for (const struct process *row = table.rows; row < table.rows + table.count; row++) {
        if (!row->chosen || row->ended || row->pid == 1 || row->pid == getpid() ||
            !is_selected(&table, row, selection))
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
    return signal_selected(root, 0, ALL);
}

size_t tree_count_programs(void)
{
    return signal_selected(TREE_EVERYONE, 0, PROGRAMS);
}

void tree_name_programs(struct strs *names)
{
    CLEANUP(table_free) struct table table = table_read();
    for (const struct process *row = table.rows; row < table.rows + table.count; row++)
        if (!row->ended && !str_eq(row->name, OWN_NAME) && !strs_has(names, row->name))
            strs_add(names, row->name);
}

size_t tree_signal(pid_t root, int signal_number)
{
    return signal_selected(root, signal_number, ALL);
}

void tree_hang_up(pid_t root)
{
    signal_selected(root, SIGHUP, TERMINAL_LEADERS);
}

static void add_to_branch(struct branch *branch, const struct process *process)
{
    branch->size++;
    branch->is_running |= process->is_running;
    branch->cpu_ticks += process->cpu_ticks;
    if (process->parent == branch->pid)
        branch->child = process->pid;
    if (process->pid == branch->pid)
        memcpy(branch->name, process->name, sizeof branch->name);
}

struct branch *tree_branches(pid_t root, size_t *count)
{
    CLEANUP(table_free) struct table table = table_read();
    /* At first, each is at the index of its top in the table. */
    struct branch *branches = mem_alloc((table.count + 1) * sizeof *branches);
    for (const struct process *row = table.rows; row < table.rows + table.count; row++) {
        const struct process *top = row;
        for (size_t steps = 0; top && top->parent != root && steps < table.count; steps++)
            top = find(&table, top->parent);
        if (!top || top->parent != root || row->ended)
            continue;
        branches[top - table.rows].pid = top->pid;
        add_to_branch(&branches[top - table.rows], row);
    }
    *count = 0;
    for (size_t i = 0; i < table.count; i++)
        if (branches[i].size)
            branches[(*count)++] = branches[i];
    return branches;
}

struct terminal_use *tree_terminals(size_t *count)
{
    CLEANUP(table_free) struct table table = table_read();
    struct terminal_use *uses = mem_alloc((table.count + 1) * sizeof *uses);
    *count = 0;
    for (const struct process *row = table.rows; row < table.rows + table.count; row++) {
        if (!row->leads_terminal)
            continue;
        const struct process *foreground = find(&table, row->foreground);
        struct terminal_use *use = &uses[(*count)++];
        *use = (struct terminal_use){.number = (int)minor(row->terminal), .leader = row->pid};
        memcpy(use->leader_name, row->name, TREE_NAME_SIZE);
        if (foreground)
            memcpy(use->foreground_name, foreground->name, TREE_NAME_SIZE);
    }
    return uses;
}

static void set_mark(unsigned long long marker)
{
    struct rlimit limit;
    if (getrlimit(RLIMIT_RSS, &limit) == 0) {
        limit.rlim_cur = MARK_BASE + marker;
        (void)setrlimit(RLIMIT_RSS, &limit);
    }
}

void tree_mark(void)
{
    set_mark((unsigned)getpid());
}

void tree_mark_lifecycle(void)
{
    set_mark(MARK_PIDS);
}

size_t tree_kill_orphans(void)
{
    return signal_selected(ORPHANS, SIGKILL, ALL);
}

#define DETACHED "sandbox-own"

static char *unique_name(const struct process *process)
{
    return str_fmt("%d-%llu", process->pid, process->started);
}

char *ancestry_own_name(void)
{
    struct process own;
    return read_process(getpid(), &own) ? unique_name(&own) : NULL;
}

/* False if an ancestor ended meanwhile, which has given its children another parent. */
static bool add_ancestors(struct strs *names)
{
    struct process ancestor = {.parent = getppid()};
    while (ancestor.parent > 1 && names->count < ANCESTORS_MAX) {
        if (!read_process(ancestor.parent, &ancestor))
            return false;
        if (str_eq(ancestor.name, DETACHED))
            break;
        strs_keep(names, unique_name(&ancestor));
    }
    return true;
}

void ancestry_ancestors(struct strs *names)
{
    for (int attempt = 1; !add_ancestors(names) && attempt < ATTEMPTS; attempt++)
        strs_free(names);
}

void ancestry_detach(bool detached)
{
    static char usual[16];
    if (detached)
        prctl(PR_GET_NAME, usual);
    prctl(PR_SET_NAME, detached ? DETACHED : usual);
}

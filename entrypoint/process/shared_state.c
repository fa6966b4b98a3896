#include "entrypoint/process/process.h"

#include "protocol/paths.h"

#include <errno.h>
#include <pthread.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

enum {
    SLOT_MAX = 1 << 20,
    SECRETS_KEPT = 12
};

/* Pages that are never written cost nothing. */
static struct {
    pthread_mutex_t lock;
    atomic_bool stopping;
    int64_t changes;
    _Atomic int64_t runs;
    _Atomic int64_t checked_changes;
    struct timers timers;
    size_t lengths[STATE_SLOTS];
    atomic_bool claimed_ports[UINT16_MAX + 1];
    char slots[STATE_SLOTS][SLOT_MAX];
} * shared;

bool state_create(struct err *err)
{
    void *memory =
        mmap(NULL, sizeof *shared, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    if (memory == MAP_FAILED || madvise(memory, sizeof *shared, MADV_DONTDUMP) < 0)
        return err_sys(err, "cannot map shared memory");
    if (shared)
        munmap(shared, sizeof *shared);
    shared = memory;
    pthread_mutexattr_t kind;
    pthread_mutexattr_init(&kind);
    pthread_mutexattr_setpshared(&kind, PTHREAD_PROCESS_SHARED);
    pthread_mutexattr_setrobust(&kind, PTHREAD_MUTEX_ROBUST);
    pthread_mutex_init(&shared->lock, &kind);
    const char *listed = getenv(VAR_OWN_FOLDERS);
    OWNED_STRS struct strs volumes = {0};
    strs_split(&volumes, listed ? listed : "", "\n");
    return state_set(STATE_VOLUMES, &volumes, err);
}

static void lock(void)
{
    if (pthread_mutex_lock(&shared->lock) == EOWNERDEAD)
        pthread_mutex_consistent(&shared->lock);
}

static void get_slot(size_t slot, struct strs *items)
{
    lock();
    for (size_t at = 0; at < shared->lengths[slot]; at += strlen(shared->slots[slot] + at) + 1)
        strs_add(items, shared->slots[slot] + at);
    pthread_mutex_unlock(&shared->lock);
}

void state_get(enum state_slot slot, struct strs *items)
{
    for (size_t i = 0; shared && i < (slot == STATE_SECRETS ? PROVIDER_COUNT : 1); i++)
        get_slot(slot + i, items);
}

bool state_set(enum state_slot slot, const struct strs *items, struct err *err)
{
    OWNED_BUF struct buf packed = BUF_CAPPED(SLOT_MAX - 1);
    for (size_t i = 0; i < items->count; i++)
        buf_add_bytes(&packed, items->items[i], strlen(items->items[i]) + 1);
    if (packed.overflowed)
        return err_set(err, "the variables pass the limit of %d bytes in all", SLOT_MAX);
    lock();
    memcpy(shared->slots[slot], buf_str(&packed), packed.len);
    shared->lengths[slot] = packed.len;
    pthread_mutex_unlock(&shared->lock);
    return true;
}

/* Replaced credentials stay known: they may still be valid, and in a shell's history. Each provider
 * has a slot of its own, so that one that renews often pushes out no other's. */
void state_remember_secret(size_t provider, const char *secret)
{
    enum state_slot slot = (enum state_slot)(STATE_SECRETS + provider);
    OWNED_STRS struct strs before = {0};
    OWNED_STRS struct strs after = {0};
    get_slot(slot, &before);
    for (size_t i = before.count > SECRETS_KEPT ? 1 : 0; i < before.count; i++)
        if (!str_eq(before.items[i], secret))
            strs_add(&after, before.items[i]);
    strs_add(&after, secret);
    struct err cannot_happen; /* SECRETS_KEPT credentials of the greatest length fit */
    (void)state_set(slot, &after, &cannot_happen);
}

void state_base_env(struct strs *env)
{
    OWNED_STRS struct strs extra = {0};
    state_get(STATE_DEVCONTAINER_ENV, &extra);
    state_get(STATE_ENV, &extra);
    for (size_t i = 0; environ[i]; i++)
        strs_add(env, environ[i]);
    for (size_t i = 0; i < extra.count; i++) {
        const char *item = extra.items[i];
        if (strchr(item, '=')) {
            strs_assign(env, item);
        } else if (strs_value(env, item)) {
            OWNED char *present = str_fmt("%s=%s", item, strs_value(env, item));
            strs_remove(env, present);
        }
    }
}

int64_t state_count_changes(bool (*has_changed)(void))
{
    lock();
    shared->changes += has_changed();
    int64_t count = shared->changes;
    pthread_mutex_unlock(&shared->lock);
    return count;
}

void state_set_checked_changes(int64_t count)
{
    shared->checked_changes = count;
}

int64_t state_checked_changes(void)
{
    return shared->checked_changes;
}

bool state_port_is_claimed(uint16_t port)
{
    return shared->claimed_ports[port];
}

bool state_claim_port(uint16_t port)
{
    return !atomic_exchange(&shared->claimed_ports[port], true);
}

int64_t state_count_runs(int more)
{
    return atomic_fetch_add(&shared->runs, more) + more;
}

struct timers *state_timers(void)
{
    return &shared->timers;
}

void state_begin_stopping(void)
{
    shared->stopping = true;
}

bool state_is_stopping(void)
{
    return shared->stopping;
}

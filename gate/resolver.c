/* Name lookups. Resolvers drop bursts, so all who ask for a name share one lookup and its answer.
 */
#include "gate/gate.h"

#include <netdb.h>
#include <pthread.h>
#include <stdlib.h>
#include <unistd.h>

enum {
    THREADS_MAX = 16,
    STACK_BYTES = 512 << 10,
    NAMES_MAX = 512,
    /* getaddrinfo does not tell how long an answer holds. */
    FRESH_MS = 30000,
    STALE_MS = 10 * 60000, /* until then it serves while a new one is fetched */
    MISSING_MS = 2000,
};

struct answer {
    struct addresses found;
    int error;
};

struct cached_name {
    TAILQ_ENTRY(cached_name) link;
    char *host;
    struct answer answer;
    int64_t fresh_until, usable_until;
    LIST_HEAD(, lookup) waiting;
    bool is_asking;
    pthread_t thread;
    int answers;            /* the resolver's pipe */
    struct answer incoming; /* the thread's, until it hands the name back */
};

struct lookup {
    LIST_ENTRY(lookup) link;
    struct waker waker;
    struct answer answer;
    bool done;
};

static void *resolve_on_thread(void *argument)
{
    struct cached_name *name = argument;
    struct addresses *found = &name->incoming.found;
    struct addrinfo *list = NULL;
    /* Only the last address gets the whole timeout, so it must be one that has a route. */
    struct addrinfo hints = {.ai_flags = AI_ADDRCONFIG, .ai_socktype = SOCK_STREAM};
    name->incoming.error = getaddrinfo(name->host, NULL, &hints, &list);
    for (struct addrinfo *at = list; at && found->count < ADDRESSES_MAX; at = at->ai_next)
        found->count += address_from_socket(at->ai_addr, &found->items[found->count]);
    if (list)
        freeaddrinfo(list);
    (void)fd_write_all(name->answers, &argument, sizeof argument);
    return NULL;
}

static void take_answer(struct cached_name *name)
{
    int64_t now = clock_ms();
    bool is_found = name->incoming.found.count > 0;
    if (!is_found && name->incoming.error == EAI_AGAIN && now < name->usable_until)
        return;
    name->answer = name->incoming;
    name->fresh_until = now + (is_found                          ? FRESH_MS
                               : name->answer.error == EAI_AGAIN ? 0
                                                                 : MISSING_MS);
    name->usable_until = is_found ? now + STALE_MS : name->fresh_until;
}

static void collect(int fd, short events, void *argument)
{
    (void)events;
    struct resolver *resolver = argument;
    void *pointer;
    if (read(fd, &pointer, sizeof pointer) != sizeof pointer)
        return;
    struct cached_name *name = pointer;
    pthread_join(name->thread, NULL);
    take_answer(name);
    /* While is_asking is set, nothing that is woken here can make the name leave the cache. */
    for (struct lookup *lookup; (lookup = LIST_FIRST(&name->waiting));) {
        LIST_REMOVE(lookup, link);
        lookup->answer = name->answer;
        lookup->done = true;
        lookup->waker.call(-1, 0, lookup->waker.owner);
    }
    name->is_asking = false;
    resolver->running--;
}

bool resolver_open(struct resolver *resolver, struct event_base *base, struct err *err)
{
    TAILQ_INIT(&resolver->names);
    if (!fd_pipe(resolver->answers))
        return err_sys(err, "cannot make a pipe");
    resolver->event =
        event_new(base, resolver->answers[0], EV_READ | EV_PERSIST, collect, resolver);
    return (resolver->event && event_add(resolver->event, NULL) == 0) ||
           err_sys(err, "cannot watch a pipe");
}

static void drop(struct resolver *resolver, struct cached_name *name)
{
    TAILQ_REMOVE(&resolver->names, name, link);
    resolver->name_count--;
    free(name->host);
    free(name);
}

void resolver_close(struct resolver *resolver)
{
    while (resolver->running)
        collect(resolver->answers[0], 0, resolver);
    for (struct cached_name *next = TAILQ_FIRST(&resolver->names), *name; (name = next);) {
        next = TAILQ_NEXT(name, link);
        drop(resolver, name);
    }
    event_free(resolver->event);
    fd_close(&resolver->answers[0]);
    fd_close(&resolver->answers[1]);
}

static struct cached_name *find(struct resolver *resolver, const char *host)
{
    struct cached_name *name = TAILQ_FIRST(&resolver->names);
    while (name && !str_eq(name->host, host))
        name = TAILQ_NEXT(name, link);
    return name;
}

/* The list is in the order of last use. */
static struct cached_name *find_or_add(struct resolver *resolver, const char *host)
{
    struct cached_name *name = find(resolver, host), *oldest = TAILQ_FIRST(&resolver->names);
    if (name) {
        TAILQ_REMOVE(&resolver->names, name, link);
    } else {
        while (oldest && oldest->is_asking)
            oldest = TAILQ_NEXT(oldest, link);
        if (oldest && resolver->name_count == NAMES_MAX)
            drop(resolver, oldest);
        name = mem_alloc(sizeof *name);
        *name = (struct cached_name){.host = str_dup(host), .answers = resolver->answers[1]};
        resolver->name_count++;
    }
    TAILQ_INSERT_TAIL(&resolver->names, name, link);
    return name;
}

static void ask(struct resolver *resolver, struct cached_name *name)
{
    pthread_attr_t attributes;
    if (resolver->running == THREADS_MAX || pthread_attr_init(&attributes) != 0)
        return;
    name->incoming = (struct answer){0};
    (void)pthread_attr_setstacksize(&attributes, STACK_BYTES);
    name->is_asking = pthread_create(&name->thread, &attributes, resolve_on_thread, name) == 0;
    pthread_attr_destroy(&attributes);
    resolver->running += name->is_asking;
}

struct lookup *lookup_start(struct resolver *resolver, const char *host, const struct waker *waker)
{
    struct cached_name *name = find_or_add(resolver, host);
    int64_t now = clock_ms();
    if (!name->is_asking && now >= name->fresh_until)
        ask(resolver, name);
    bool is_usable = now < name->usable_until;
    if (!is_usable && !name->is_asking)
        return NULL;
    struct lookup *lookup = mem_alloc(sizeof *lookup);
    *lookup = (struct lookup){.waker = *waker, .answer = name->answer, .done = is_usable};
    if (!is_usable)
        LIST_INSERT_HEAD(&name->waiting, lookup, link);
    return lookup;
}

enum progress lookup_result(const struct lookup *lookup, struct addresses *found,
                            const char **cause)
{
    if (!lookup->done)
        return PROGRESS_WAITING;
    *found = lookup->answer.found;
    *cause = gai_strerror(lookup->answer.error ? lookup->answer.error : EAI_NONAME);
    return found->count ? PROGRESS_DONE : PROGRESS_FAILED;
}

void lookup_end(struct lookup **lookup)
{
    if (*lookup && !(*lookup)->done)
        LIST_REMOVE(*lookup, link);
    free(*lookup);
    *lookup = NULL;
}

void resolver_forget(struct resolver *resolver, const char *host)
{
    struct cached_name *name = find(resolver, host);
    if (name)
        name->fresh_until = name->usable_until = 0;
}

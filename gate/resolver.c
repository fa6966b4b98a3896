#include "gate/resolver.h"

#include "base/fd.h"

#include <netdb.h>
#include <pthread.h>
#include <unistd.h>

enum {
    THREADS_MAX = 64,
    STACK_BYTES = 512 << 10
};

struct lookup {
    /* The thread's, until it hands the lookup back. */
    struct authority name;
    struct addresses found;
    int error;
    int answers;
    /* The event loop's. */
    pthread_t thread;
    struct waker waker;
    bool done, abandoned;
};

static void *resolve(void *argument)
{
    struct lookup *lookup = argument;
    struct addresses *found = &lookup->found;
    struct addrinfo *list = NULL;
    lookup->error =
        getaddrinfo(lookup->name.host, NULL, &(struct addrinfo){.ai_socktype = SOCK_STREAM}, &list);
    for (struct addrinfo *at = list; at && found->count < ADDRESSES_MAX; at = at->ai_next)
        found->count += address_from_socket(at->ai_addr, &found->items[found->count]);
    if (list)
        freeaddrinfo(list);
    (void)fd_write_all(lookup->answers, &argument, sizeof argument);
    return NULL;
}

static void collect(int fd, short events, void *argument)
{
    (void)events;
    struct resolver *resolver = argument;
    void *pointer;
    if (read(fd, &pointer, sizeof pointer) != sizeof pointer)
        return;
    struct lookup *lookup = pointer;
    pthread_join(lookup->thread, NULL);
    resolver->running--;
    lookup->done = true;
    if (lookup->abandoned)
        free(lookup);
    else
        lookup->waker.call(-1, 0, lookup->waker.owner);
}

bool resolver_open(struct resolver *resolver, struct event_base *base, struct err *err)
{
    if (!fd_pipe(resolver->answers))
        return err_sys(err, "cannot make a pipe");
    resolver->event =
        event_new(base, resolver->answers[0], EV_READ | EV_PERSIST, collect, resolver);
    return (resolver->event && event_add(resolver->event, NULL) == 0) ||
           err_sys(err, "cannot watch a pipe");
}

void resolver_close(struct resolver *resolver)
{
    while (resolver->running)
        collect(resolver->answers[0], 0, resolver);
    event_free(resolver->event);
    fd_close(&resolver->answers[0]);
    fd_close(&resolver->answers[1]);
}

struct lookup *lookup_start(struct resolver *resolver, const struct authority *name,
                            const struct waker *waker)
{
    pthread_attr_t attributes;
    if (resolver->running == THREADS_MAX || pthread_attr_init(&attributes) != 0)
        return NULL;
    struct lookup *lookup = mem_alloc(sizeof *lookup);
    *lookup = (struct lookup){.name = *name, .answers = resolver->answers[1], .waker = *waker};
    (void)pthread_attr_setstacksize(&attributes, STACK_BYTES);
    bool started = pthread_create(&lookup->thread, &attributes, resolve, lookup) == 0;
    pthread_attr_destroy(&attributes);
    resolver->running += started;
    if (started)
        return lookup;
    free(lookup);
    return NULL;
}

enum progress lookup_result(const struct lookup *lookup, struct addresses *found,
                            const char **cause)
{
    if (!lookup->done)
        return PROGRESS_WAITING;
    *found = lookup->found;
    *cause = gai_strerror(lookup->error ? lookup->error : EAI_NONAME);
    return found->count ? PROGRESS_DONE : PROGRESS_FAILED;
}

void lookup_end(struct lookup **lookup)
{
    if (*lookup && !(*lookup)->done)
        (*lookup)->abandoned = true;
    else
        free(*lookup);
    *lookup = NULL;
}

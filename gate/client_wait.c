/* While `net watch` runs, a request for an unlisted host waits for the user's answer. That comes
 * only over the control channel, and the user is asked about one host at a time. */
#include "gate/client.h"

#include "protocol/paths.h"

static bool is_waiting(const struct client *client)
{
    return client->phase == CLIENT_WAITING && client->answer == ANSWER_NONE &&
           egress_judge(&client->gate->rules.egress, &client->target) == EGRESS_UNLISTED;
}

static bool has_room(const struct gate *gate, const struct authority *target)
{
    const struct authority *hosts[LIMIT_WAITING_HOSTS + 1] = {target};
    size_t host_count = 1, client_count = 0;
    for (const struct client *at = LIST_FIRST(&gate->clients); at; at = LIST_NEXT(at, link)) {
        if (at->phase != CLIENT_WAITING)
            continue;
        size_t index = 0;
        while (index < host_count && !authority_equal(hosts[index], &at->target))
            index++;
        if (index == host_count)
            hosts[host_count++] = &at->target;
        if (host_count > LIMIT_WAITING_HOSTS || ++client_count == LIMIT_WAITING_CLIENTS)
            return false;
    }
    return true;
}

/* Nobody is asked about what a yes would not let through. */
bool client_may_wait(const struct client *client)
{
    const struct egress *egress = &client->gate->rules.egress;
    const struct authority *target = &client->target;
    OWNED_BUF struct buf unused = {0};
    return client->gate->watcher && client->answer == ANSWER_NONE &&
           !str_eq(target->host, GATE_PROBE_HOST) &&
           egress_judge(egress, target) == EGRESS_UNLISTED &&
           github_check_connection(target->host, target->port, client_connects(client), &unused) &&
           (!target->is_address || egress_allows_address(egress, target, &target->address, NULL)) &&
           has_room(client->gate, target);
}

bool client_begin_waiting(struct client *client)
{
    client->waiting_number = ++client->gate->waiting_count;
    client_enter(client, CLIENT_WAITING);
    control_ask(client->gate);
    return true;
}

bool client_wait(struct client *client)
{
    bool moved = peer_fill(&client->downstream);
    if (client->downstream.ended) /* it gave up, which the log still has as a refusal */
        client->answer = ANSWER_NO;
    return is_waiting(client) ? moved : client_route(client);
}

const struct authority *clients_next_question(const struct gate *gate)
{
    const struct client *first = NULL;
    for (const struct client *at = LIST_FIRST(&gate->clients); at; at = LIST_NEXT(at, link))
        if (is_waiting(at) && (!first || at->waiting_number < first->waiting_number))
            first = at;
    return first ? &first->target : NULL;
}

void clients_answer(struct gate *gate, const struct authority *target, bool is_allowed)
{
    for (struct client *at = LIST_FIRST(&gate->clients); at; at = LIST_NEXT(at, link)) {
        if (!is_waiting(at) || (target && !authority_equal(&at->target, target)))
            continue;
        at->answer = is_allowed ? ANSWER_ONCE : ANSWER_NO;
        event_active(at->timer, EV_TIMEOUT, 0);
    }
}

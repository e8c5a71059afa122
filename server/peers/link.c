/* A renewal dials the new circuit first, and then lets the old one deliver what it holds. */
#include "server/peers/link.h"

enum {
    MIN_REDIAL_MS = 5,
    MAX_REDIAL_MS = 100,
    /* Where somebody answers, each attempt costs both ends a handshake. */
    MAX_REFUSED_REDIAL_MS = 1000,
};

struct link {
    struct link_options options;
    struct circuit *opening;
    struct circuit *up;
    struct circuit *draining;
    uv_timer_t redial_timer;
    uint64_t redial_ms;
    uint64_t news;
    bool doubts_told_address;
    char address[ROSTER_ADDRESS_BYTES]; /* The last that was dialled. */
};

static void dial(uv_timer_t *timer);

static void redial_later(struct link *link, uint64_t max_ms)
{
    uv_timer_start(&link->redial_timer, dial, MIN(link->redial_ms, max_ms), 0);
    link->redial_ms = MIN(2 * link->redial_ms, max_ms);
}

static void on_up(void *context, struct circuit *circuit)
{
    struct link *link = context;
    const struct link_events *events = link->options.events;
    if (link->up != NULL) {
        link->draining = link->up;
        circuit_drain(link->draining);
    }
    link->opening = NULL;
    link->up = circuit;
    link->redial_ms = MIN_REDIAL_MS;
    if (events != NULL) {
        if (link->draining != NULL) {
            events->on_down(link->options.context, circuit_get_pass(link->draining));
        }
        events->on_up(link->options.context, circuit_get_pass(circuit));
    }
}

static void on_end(void *context, struct circuit *circuit, const struct status *status,
                   const struct peer_facts *refuser)
{
    struct link *link = context;
    const struct link_events *events = link->options.events;
    bool was_up = circuit == link->up;
    bool has_carried = circuit != link->opening;
    if (was_up) {
        link->up = NULL;
    } else if (has_carried) {
        link->draining = NULL;
    } else {
        link->opening = NULL;
        link->doubts_told_address = !link->doubts_told_address;
    }
    if (link->opening == NULL && (link->up == NULL || !has_carried)) {
        redial_later(link, status->reason == REASON_CLOSED ? MAX_REDIAL_MS : MAX_REFUSED_REDIAL_MS);
    }
    if (events == NULL || status_is_ok(status)) {
        return;
    }
    if (was_up) {
        events->on_down(link->options.context, circuit_get_pass(circuit));
    }
    if (has_carried) {
        events->on_loss(link->options.context);
    }
    events->on_failure(link->options.context, link->address, status, refuser);
}

static const char *choose_address(const struct link *link)
{
    const struct contact *contact = link->options.contact;
    bool uses_told = contact->told_address[0] != '\0' && !link->doubts_told_address;
    return uses_told ? contact->told_address : contact->address;
}

static void drop(struct link *link, struct circuit *circuit, const char *cause)
{
    struct status status;
    status_fail(&status, REASON_CLOSED, "%s", cause);
    circuit_close(circuit);
    on_end(link, circuit, &status, NULL);
}

static void dial(uv_timer_t *timer)
{
    static const struct circuit_events events = {on_up, on_end};
    struct link *link = timer->data;
    const struct link_options *options = &link->options;
    if (link->draining != NULL) {
        drop(link, link->draining, "the link broke during its renewal");
        uv_timer_stop(timer);
    }
    snprintf(link->address, sizeof link->address, "%s", choose_address(link));
    link->opening = circuit_dial(
        &(struct circuit_options){options->peers, options->contact->node_id, options->first_lane,
                                  options->last_lane, &events, link},
        link->address);
}

struct link *link_open(const struct link_options *options)
{
    struct link *link = ALLOC(struct link);
    link->options = *options;
    link->redial_ms = MIN_REDIAL_MS;
    link->news = options->contact->news;
    uv_timer_init(options->peers->loop, &link->redial_timer);
    link->redial_timer.data = link;
    uv_timer_start(&link->redial_timer, dial, 0, 0);
    return link;
}

static void on_timer_closed(uv_handle_t *timer)
{
    free(timer->data);
}

void link_close(struct link *link)
{
    struct circuit *circuits[] = {link->opening, link->up, link->draining};
    for (size_t i = 0; i < COUNT_OF(circuits); i++) {
        if (circuits[i] != NULL) {
            circuit_close(circuits[i]);
        }
    }
    uv_close((uv_handle_t *)&link->redial_timer, on_timer_closed);
}

bool link_send(struct link *link, enum peer_lane lane, struct slice frame)
{
    return link->up != NULL && circuit_send(link->up, lane, frame);
}

static void drop_if_invalid(struct link *link, struct circuit *circuit)
{
    if (circuit != NULL &&
        !roster_is_valid(link->options.peers->host.roster, circuit_get_pass(circuit))) {
        drop(link, circuit, "it has restarted, or its key is no longer pinned");
    }
}

void link_review(struct link *link)
{
    drop_if_invalid(link, link->draining);
    drop_if_invalid(link, link->up);
    if (link->news == link->options.contact->news) {
        return;
    }
    link->news = link->options.contact->news;
    link->redial_ms = MIN_REDIAL_MS;
    link->doubts_told_address = false;
    if (link->up != NULL) {
        return;
    }
    if (link->opening != NULL && strcmp(link->address, choose_address(link)) != 0) {
        circuit_close(link->opening);
        link->opening = NULL;
    }
    if (link->opening == NULL) {
        uv_timer_start(&link->redial_timer, dial, 0, 0);
    }
}

uint64_t link_renew(struct link *link, uint64_t generation)
{
    if (link->draining != NULL) {
        return circuit_get_generation(link->draining);
    }
    if (link->up == NULL) {
        return generation;
    }
    bool is_due =
        circuit_get_generation(link->up) < generation || circuit_is_renewal_asked(link->up);
    if (is_due && link->opening == NULL && !uv_is_active((uv_handle_t *)&link->redial_timer)) {
        uv_timer_start(&link->redial_timer, dial, 0, 0);
    }
    return circuit_get_generation(link->up);
}

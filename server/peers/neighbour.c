/* Tells the host and the operator about the main link. The bulk link comes and goes unnoticed: what
 * uses it survives the loss of frames. */
#include "server/peers/neighbour.h"

#include "server/peers/sparse_log.h"
#include "server/runtime/system.h"

enum {
    REPORT_INTERVAL_MS = 30 * 1000,
    /* Nodes that start or join miss each other at first, and that is not news. */
    FIRST_REPORT_DELAY_MS = 2000,
    /* A node that merely lags hears of a new key sooner than this. */
    INTRODUCTION_DELAY_MS = 500,
    INTRODUCTION_TIMEOUT_MS = 10 * 1000,
};

static void on_up(void *context, const struct pass *pass)
{
    struct neighbour *neighbour = context;
    struct peers *peers = neighbour->peers;
    neighbour->is_up = peers->has_ever_linked = true;
    neighbour->verdict = (struct status){0};
    roster_count_link(peers->host.roster, pass, true);
    if (neighbour->bulk_link == NULL) {
        neighbour->bulk_link = link_open(&(struct link_options){
            .peers = peers,
            .contact = &neighbour->contact,
            .first_lane = PEER_LANE_BULK,
            .last_lane = PEER_LANE_BULK,
        });
    }
    if (neighbour->reported_reason != REASON_OK) {
        neighbour->reported_reason = REASON_OK;
        LOG_INFO("linked to %s", neighbour->contact.name);
    }
}

static void on_down(void *context, const struct pass *pass)
{
    struct neighbour *neighbour = context;
    neighbour->is_up = false;
    roster_count_link(neighbour->peers->host.roster, pass, false);
}

static void close_bulk_link(struct neighbour *neighbour)
{
    if (neighbour->bulk_link != NULL) {
        link_close(neighbour->bulk_link);
        neighbour->bulk_link = NULL;
    }
}

static void on_loss(void *context)
{
    struct neighbour *neighbour = context;
    struct peers *peers = neighbour->peers;
    if (!neighbour->is_up) {
        close_bulk_link(neighbour);
    }
    host_report_link_lost(peers_get_host(peers), neighbour->contact.node_id);
    peers->host.request_turn(peers->host.context);
}

static void report_failure(struct neighbour *neighbour, const char *address,
                           const struct status *status)
{
    uint64_t now_ms = system_now_ms();
    bool is_new_cause = neighbour->reported_reason != REASON_OK &&
                        status->reason != REASON_CLOSED &&
                        status->reason != neighbour->reported_reason;
    if (now_ms >= neighbour->quiet_until_ms || is_new_cause) {
        neighbour->quiet_until_ms = now_ms + REPORT_INTERVAL_MS;
        neighbour->reported_reason = status->reason;
        sparse_log_write(LOGGING_WARN, "no %slink to %s at %s: %s", neighbour->is_up ? "new " : "",
                         neighbour->contact.name, address, status->message);
    }
}

static void on_introduced(void *context, const struct peer_answer *answer)
{
    struct neighbour *neighbour = context;
    neighbour->introduction = NULL;
    if (answer->status.code != RPC_OK && answer->status.code != RPC_FAILED_PRECONDITION) {
        sparse_log_write(LOGGING_WARN, "%s does not know this node, and takes no introduction: %s",
                         neighbour->contact.name, answer->status.message);
    }
}

static void introduce_self(struct neighbour *neighbour, const char *address, const struct pin *pin)
{
    struct peers *peers = neighbour->peers;
    if (neighbour->introduction != NULL || !identity_get_secret(peers->identity).present) {
        return;
    }
    Flotilla__Peer__V1__Sender sender = peers_describe_self(peers);
    Flotilla__Peer__V1__IntroduceRequest request = FLOTILLA__PEER__V1__INTRODUCE_REQUEST__INIT;
    request.sender = &sender;
    struct peer_call_options options = {
        .identity = peers->identity,
        .address = address,
        .pins = pin,
        .pin_count = 1,
        .path = TRANSPORT_INTRODUCE_PATH,
        .request = &request.base,
        .reply_type = &flotilla__peer__v1__introduce_response__descriptor,
        .timeout_ms = INTRODUCTION_TIMEOUT_MS,
        .on_answer = on_introduced,
        .context = neighbour,
    };
    neighbour->introduction = peer_call_start(peers->loop, &options);
}

static void on_failure(void *context, const char *address, const struct status *status,
                       const struct peer_facts *refuser)
{
    struct neighbour *neighbour = context;
    struct peers *peers = neighbour->peers;
    if (!peers->host.is_first_loop) {
        return;
    }
    report_failure(neighbour, address, status);
    if (refuser == NULL || !roster_is_pinned(peers->host.roster, &refuser->pin)) {
        return;
    }
    if (status->reason != neighbour->verdict.reason) {
        neighbour->verdict_since_ms = system_now_ms();
    }
    neighbour->verdict = *status;
    neighbour->verdict_ms = system_now_ms();
    if (status->reason == REASON_NOT_FOUND &&
        neighbour->verdict_ms - neighbour->verdict_since_ms >= INTRODUCTION_DELAY_MS) {
        introduce_self(neighbour, address, &refuser->pin);
    }
}

struct neighbour *neighbour_open(struct peers *peers, const struct contact *contact)
{
    static const struct link_events events = {on_up, on_down, on_loss, on_failure};
    struct neighbour *neighbour = ALLOC(struct neighbour);
    neighbour->peers = peers;
    neighbour->contact = *contact;
    neighbour->quiet_until_ms = system_now_ms() + FIRST_REPORT_DELAY_MS;
    neighbour->main_link = link_open(&(struct link_options){
        peers, &neighbour->contact, PEER_LANE_CONTROL, PEER_LANE_APPEND, &events, neighbour});
    return neighbour;
}

void neighbour_close(struct neighbour *neighbour)
{
    link_close(neighbour->main_link);
    close_bulk_link(neighbour);
    if (neighbour->introduction != NULL) {
        peer_call_cancel(neighbour->introduction);
    }
    free(neighbour);
}

bool neighbour_send(struct neighbour *neighbour, enum peer_lane lane, struct slice frame)
{
    struct link *link = lane == PEER_LANE_BULK ? neighbour->bulk_link : neighbour->main_link;
    return link != NULL && link_send(link, lane, frame);
}

void neighbour_review(struct neighbour *neighbour, const struct contact *contact)
{
    neighbour->contact = *contact;
    link_review(neighbour->main_link);
    if (neighbour->bulk_link != NULL) {
        link_review(neighbour->bulk_link);
    }
}

uint64_t neighbour_renew(struct neighbour *neighbour, uint64_t generation)
{
    uint64_t main = link_renew(neighbour->main_link, generation);
    uint64_t bulk = neighbour->bulk_link ? link_renew(neighbour->bulk_link, generation) : main;
    return MIN(main, bulk);
}

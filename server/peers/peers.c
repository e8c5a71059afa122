/* Sets up the peer port, and has this loop's neighbours follow the roster. */
#include "base/assert.h"
#include "server/peers/dismissal.h"
#include "server/peers/neighbour.h"
#include "server/peers/own_record.h"
#include "server/peers/sparse_log.h"
#include "server/services/call_status.h"

enum {
    /* Two from each other node, twice over during renewals, and not dealt evenly to the loops. */
    MAX_CONNECTIONS = 8 * LIMIT_NODES,
    MAX_STREAMS = 16,
    STREAM_WINDOW_BYTES = 4 * MIB,
    KEEPALIVE_MS = 10 * 1000,
    TICK_MS = 200,
};

Flotilla__Peer__V1__Sender peers_describe_self(const struct peers *peers)
{
    Flotilla__Peer__V1__Sender sender = roster_get_self(peers->host.roster).sender;
    sender.peer_address = (char *)peers->host.peer_address;
    return sender;
}

static struct neighbour *find_neighbour(const struct peers *peers, uint64_t node_id)
{
    struct neighbour *neighbour = NULL;
    HASH_FIND_U64(peers->neighbours, &node_id, neighbour);
    return neighbour;
}

static void follow_contact(struct peers *peers, const struct contact *contact)
{
    struct neighbour *neighbour = find_neighbour(peers, contact->node_id);
    if (neighbour != NULL) {
        neighbour_review(neighbour, contact);
    } else {
        neighbour = neighbour_open(peers, contact);
        HASH_ADD_U64(peers->neighbours, contact.node_id, neighbour);
        if (!contact->is_in_catalog) {
            host_introduce_node(peers_get_host(peers), contact->node_id);
        }
    }
    neighbour->is_listed = true;
}

static void close_unlisted(struct peers *peers)
{
    struct neighbour *neighbour = NULL;
    struct neighbour *next = NULL;
    HASH_ITER (hh, peers->neighbours, neighbour, next) {
        if (neighbour->is_listed) {
            neighbour->is_listed = false;
            continue;
        }
        host_report_link_lost(peers_get_host(peers), neighbour->contact.node_id);
        HASH_DEL(peers->neighbours, neighbour);
        neighbour_close(neighbour);
    }
}

static void follow_roster(uv_async_t *roster_news)
{
    struct peers *peers = roster_news->data;
    if (!peers->is_started) {
        return;
    }
    contact_list contacts = {0};
    roster_list_contacts(peers->host.roster, &contacts);
    VECTOR_FOREACH (contact, &contacts) {
        follow_contact(peers, contact);
    }
    VECTOR_FREE(&contacts);
    close_unlisted(peers);
    inbound_close_invalid(peers);
    peers->host.request_turn(peers->host.context);
}

static void wake(struct roster_watcher *watcher)
{
    uv_async_send(&CONTAINER_OF(watcher, struct peers, watcher)->roster_news);
}

static void renew_links(struct peers *peers)
{
    uint64_t generation = rpc_tls_get_generation(identity_get_tls(peers->identity));
    uint64_t oldest = inbound_renew(peers, generation);
    for (struct neighbour *other = peers->neighbours; other != NULL; other = other->hh.next) {
        uint64_t shown = neighbour_renew(other, generation);
        oldest = MIN(oldest, shown);
    }
    roster_report_generation(peers->host.roster, &peers->watcher, oldest);
}

static void on_tick(uv_timer_t *tick)
{
    struct peers *peers = tick->data;
    renew_links(peers);
    if (peers->own_record == NULL || peers->is_dismissed) {
        return;
    }
    struct refusal refusal;
    if (dismissal_check(peers, &refusal)) {
        own_record_advance(peers->own_record);
    } else {
        peers->is_dismissed = true;
        peers->host.on_dismissed(peers->host.context, &refusal);
    }
}

void peers_start(struct peers *peers, const struct peers_host *host)
{
    peers->host = *host;
    peers->is_started = true;
    peers->watcher.wake = wake;
    peers->own_record = host->is_first_loop ? own_record_open(peers) : NULL;
    roster_add_watcher(host->roster, &peers->watcher);
    uv_async_send(&peers->roster_news);
    uv_timer_start(&peers->tick, on_tick, 0, TICK_MS);
}

bool peers_send(struct peers *peers, uint64_t node_id, enum peer_lane lane, struct slice frame)
{
    ASSERT(frame.size <= PEER_MAX_FRAME_BYTES);
    struct neighbour *neighbour = find_neighbour(peers, node_id);
    return neighbour != NULL && neighbour_send(neighbour, lane, frame);
}

void peers_stop(struct peers *peers)
{
    if (!peers->is_started) {
        return;
    }
    peers->is_started = false;
    uv_timer_stop(&peers->tick);
    roster_remove_watcher(peers->host.roster, &peers->watcher);
    inbound_close_all(peers);
    struct neighbour *neighbour = peers->neighbours;
    HASH_CLEAR(hh, peers->neighbours);
    while (neighbour != NULL) {
        struct neighbour *next = neighbour->hh.next;
        neighbour_close(neighbour);
        neighbour = next;
    }
    if (peers->own_record != NULL) {
        own_record_close(peers->own_record);
    }
}

static const char *check_caller(void *context, const struct rpc_tls_peer *peer)
{
    (void)context;
    struct peer_facts facts;
    return certificate_read(peer->certificate, &facts);
}

static void log_refusal(void *context, const char *remote_host, const char *cause)
{
    (void)context;
    sparse_log_write(LOGGING_WARN, "refused a peer at %s: %s", remote_host, cause);
}

struct peers *peers_open(uv_loop_t *loop, struct identity *identity,
                         const struct rpc_method *methods, size_t method_count)
{
    struct peers *peers = ALLOC(struct peers);
    peers->loop = loop;
    peers->identity = identity;
    peers->server = rpc_server_create(loop, &(struct rpc_server_options){
                                                .reason_trailer = CALL_REASON_TRAILER,
                                                .error_domain = CALL_ERROR_DOMAIN,
                                                .max_connections = MAX_CONNECTIONS,
                                                .max_streams = MAX_STREAMS,
                                                .max_message_bytes = TRANSPORT_MAX_MESSAGE_BYTES,
                                                .stream_window_bytes = STREAM_WINDOW_BYTES,
                                                .keepalive_interval_ms = KEEPALIVE_MS,
                                                .keepalive_timeout_ms = KEEPALIVE_MS,
                                                .tls = identity_get_tls(identity),
                                                .check_peer = check_caller,
                                                .on_refused = log_refusal,
                                            });
    const struct rpc_method own_methods[] = {
        {TRANSPORT_PROVE_PATH, RPC_UNARY, &flotilla__peer__v1__prove_request__descriptor,
         transport_handle_prove, identity, .safe_to_repeat = true},
        {TRANSPORT_CARRY_PATH, RPC_BIDI_STREAMING, NULL, inbound_handle_carry, peers,
         .safe_to_repeat = true},
        {TRANSPORT_INTRODUCE_PATH, RPC_UNARY, &flotilla__peer__v1__introduce_request__descriptor,
         introductions_handle, peers, .safe_to_repeat = true},
    };
    rpc_server_add_methods(peers->server, own_methods, COUNT_OF(own_methods));
    rpc_server_add_methods(peers->server, methods, method_count);
    uv_async_init(loop, &peers->roster_news, follow_roster);
    uv_timer_init(loop, &peers->tick);
    uv_timer_init(loop, &peers->resume_timer);
    peers->roster_news.data = peers->tick.data = peers->resume_timer.data = peers;
    return peers;
}

void peers_adopt(struct peers *peers, int fd)
{
    rpc_server_adopt(peers->server, fd);
}

void peers_close(struct peers *peers)
{
    ASSERT(!peers->is_started);
    rpc_server_destroy(peers->server);
    uv_close((uv_handle_t *)&peers->roster_news, NULL);
    uv_close((uv_handle_t *)&peers->tick, NULL);
    uv_close((uv_handle_t *)&peers->resume_timer, NULL);
}

void peers_destroy(struct peers *peers)
{
    free(peers);
}

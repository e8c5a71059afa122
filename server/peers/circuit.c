/* The dialling end of Carry. Nothing is sent before the roster has recognised the certificate. */
#include "server/peers/circuit.h"

#include "server/runtime/system.h"
#include "server/services/call_status.h"
#include "server/version.h"

enum { CONNECT_TIMEOUT_MS = 2000, KEEPALIVE_INTERVAL_MS = 2000, KEEPALIVE_TIMEOUT_MS = 3000 };

/* A lane takes one more frame while it holds less than this. */
static const size_t max_queued_bytes[PEER_LANE_COUNT] = {
    [PEER_LANE_CONTROL] = 4 * MIB,
    [PEER_LANE_APPEND] = 16 * MIB,
    [PEER_LANE_BULK] = 8 * MIB,
};

struct lane {
    struct circuit *circuit;
    struct rpc_stream *stream;
    bool is_accepted;
};

struct circuit {
    struct circuit_options options;
    struct rpc_channel *channel; /* NULL once closed. */
    struct lane lanes[PEER_LANE_COUNT];
    size_t stream_count;
    size_t accepted_count;
    bool has_connected;
    struct peer_facts peer;
    struct status distrust; /* Why its certificate was refused. */
    struct pass pass;
    uint64_t generation;
    bool is_renewal_asked;
    bool is_draining;
};

void circuit_close(struct circuit *circuit)
{
    if (circuit->channel != NULL) {
        rpc_channel_destroy(circuit->channel);
        circuit->channel = NULL;
    }
}

static void end(struct circuit *circuit, const struct status *status,
                const struct peer_facts *refuser)
{
    circuit_close(circuit);
    circuit->options.events->on_end(circuit->options.context, circuit, status, refuser);
}

static const char *check_peer(void *context, const struct rpc_tls_peer *peer)
{
    struct circuit *circuit = context;
    if (circuit->has_connected) {
        return "the connection broke";
    }
    circuit->has_connected = true;
    circuit->generation = peer->generation;
    const char *fault = certificate_read(peer->certificate, &circuit->peer);
    struct status *distrust = &circuit->distrust;
    uint64_t node_id = 0;
    if (fault != NULL) {
        status_fail(distrust, REASON_UNAUTHENTICATED, "%s", fault);
    } else if (roster_identify(circuit->options.peers->host.roster, &circuit->peer, &node_id,
                               distrust) &&
               node_id != circuit->options.node_id) {
        status_fail(distrust, REASON_UNAUTHENTICATED, "%s answers at this address",
                    circuit->peer.slot);
    }
    return status_is_ok(distrust) ? NULL : distrust->message;
}

static void on_answer(void *context, void *message, struct slice bytes)
{
    (void)bytes;
    struct lane *lane = context;
    struct circuit *circuit = lane->circuit;
    const struct circuit_options *options = &circuit->options;
    const Flotilla__Peer__V1__CarryResponse *response = message;
    if (lane->is_accepted) {
        circuit->is_renewal_asked |=
            response->what_case == FLOTILLA__PEER__V1__CARRY_RESPONSE__WHAT_RENEW;
        return;
    }
    bool names_sender = response->what_case == FLOTILLA__PEER__V1__CARRY_RESPONSE__WHAT_ACCEPTED_BY;
    struct status status;
    if (!roster_admit(options->peers->host.roster, &circuit->peer,
                      names_sender ? response->accepted_by : NULL, system_now_ms(), &circuit->pass,
                      &status)) {
        end(circuit, &status, NULL);
        return;
    }
    lane->is_accepted = true;
    if (++circuit->accepted_count == options->last_lane - options->first_lane + 1) {
        options->events->on_up(options->context, circuit);
    }
}

static void end_with_lane(struct circuit *circuit, const struct rpc_status *outcome)
{
    struct status status = {0};
    enum reason reason = reason_find(outcome->reason);
    if (!status_is_ok(&circuit->distrust)) {
        end(circuit, &circuit->distrust, NULL);
    } else if (reason != REASON_OK) {
        status_fail(&status, reason, "it says: %s", outcome->message);
        end(circuit, &status, &circuit->peer);
    } else if (outcome->code != RPC_OK || !circuit->is_draining) {
        status_fail(&status, REASON_CLOSED, "%s",
                    outcome->code == RPC_OK ? "it closed the link" : outcome->message);
        end(circuit, &status, NULL);
    } else if (circuit->stream_count == 0) {
        end(circuit, &status, NULL);
    }
}

static void on_lane_end(void *context, const struct rpc_result *result)
{
    struct lane *lane = context;
    struct circuit *circuit = lane->circuit;
    circuit->stream_count--;
    if (circuit->channel != NULL) {
        end_with_lane(circuit, &result->status);
    }
    if (circuit->stream_count == 0) {
        free(circuit);
    }
}

static void open_lane(struct circuit *circuit, enum peer_lane number)
{
    static const struct rpc_stream_events events = {.on_message = on_answer, .on_end = on_lane_end};
    static const struct rpc_call_options call = {
        .path = TRANSPORT_CARRY_PATH,
        .reply_type = &flotilla__peer__v1__carry_response__descriptor,
    };
    Flotilla__Peer__V1__Sender sender = peers_describe_self(circuit->options.peers);
    Flotilla__Peer__V1__CarryRequest request = FLOTILLA__PEER__V1__CARRY_REQUEST__INIT;
    request.protocol_version = build_versions.protocol;
    request.sender = &sender;
    request.to_node_id = circuit->options.node_id;
    request.lane = number;
    struct lane *lane = &circuit->lanes[number];
    lane->circuit = circuit;
    lane->stream = rpc_channel_open_stream(circuit->channel, &call, &events, lane);
    circuit->stream_count++;
    rpc_stream_send(lane->stream, &request.base);
}

struct circuit *circuit_dial(const struct circuit_options *options, const char *address)
{
    struct circuit *circuit = ALLOC(struct circuit);
    circuit->options = *options;
    circuit->channel = rpc_channel_create(options->peers->loop, address,
                                          &(struct rpc_channel_options){
                                              .reason_trailer = CALL_REASON_TRAILER,
                                              .max_message_bytes = TRANSPORT_MAX_MESSAGE_BYTES,
                                              .connect_timeout_ms = CONNECT_TIMEOUT_MS,
                                              .keepalive_interval_ms = KEEPALIVE_INTERVAL_MS,
                                              .keepalive_timeout_ms = KEEPALIVE_TIMEOUT_MS,
                                              .tls = identity_get_tls(options->peers->identity),
                                              .check_peer = check_peer,
                                              .context = circuit,
                                          });
    if (circuit->channel == NULL) {
        free(circuit);
        return NULL;
    }
    for (enum peer_lane lane = options->first_lane; lane <= options->last_lane; lane++) {
        open_lane(circuit, lane);
    }
    return circuit;
}

bool circuit_send(struct circuit *circuit, enum peer_lane lane, struct slice frame)
{
    struct rpc_stream *stream = circuit->lanes[lane].stream;
    if (rpc_stream_get_queued_bytes(stream) >= max_queued_bytes[lane]) {
        return false;
    }
    rpc_stream_send_bytes(stream, frame);
    return true;
}

void circuit_drain(struct circuit *circuit)
{
    circuit->is_draining = true;
    for (size_t lane = circuit->options.first_lane; lane <= circuit->options.last_lane; lane++) {
        rpc_stream_close_send(circuit->lanes[lane].stream);
    }
}

const struct pass *circuit_get_pass(const struct circuit *circuit)
{
    return &circuit->pass;
}

uint64_t circuit_get_generation(const struct circuit *circuit)
{
    return circuit->generation;
}

bool circuit_is_renewal_asked(const struct circuit *circuit)
{
    return circuit->is_renewal_asked;
}

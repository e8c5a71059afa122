/* The calling end: connects, exchanges proofs, and only then sends the request. */
#include "base/alloc.h"
#include "server/peers/transport.h"
#include "server/services/call_status.h"
#include "server/version.h"

enum { MAX_REPLY_BYTES = 4 * MIB };

struct peer_call {
    struct arena arena;
    struct peer_call_options options; /* `on_answer` is NULL once there is nothing more to say. */
    struct slice request;
    struct secret secret;
    struct rpc_channel *channel;
    struct rpc_stream *proving;
    bool has_connected;
    const char *distrust; /* Why its certificate was refused, or NULL. */
    struct peer_facts peer;
    uint8_t binding[RPC_TLS_HASH_BYTES];
    uv_timer_t bad_address_timer; /* Only without a channel. */
};

static void free_call(struct peer_call *call)
{
    arena_free(&call->arena);
    free(call);
}

static void on_timer_closed(uv_handle_t *timer)
{
    free_call(timer->data);
}

void peer_call_cancel(struct peer_call *call)
{
    call->options.on_answer = NULL;
    if (call->channel != NULL) {
        rpc_channel_destroy(call->channel);
    } else {
        uv_close((uv_handle_t *)&call->bad_address_timer, on_timer_closed);
    }
}

static void report(struct peer_call *call, const struct peer_answer *answer)
{
    if (call->options.on_answer != NULL) {
        struct peer_call_options options = call->options;
        peer_call_cancel(call);
        options.on_answer(options.context, answer);
    }
}

static void on_reply(void *context, const struct rpc_result *result)
{
    struct peer_call *call = context;
    report(call, &(struct peer_answer){result->status, &call->peer, result->message});
    free_call(call);
}

static void send_request(struct peer_call *call)
{
    struct secret_proof proof;
    struct proof_scope scope = {PROOF_BY_CALLER, call->options.path, call->binding};
    struct rpc_metadata metadata = {TRANSPORT_PROOF_KEY,
                                    secret_make_proof(&call->secret, scope, &proof)};
    struct rpc_call_options options = {
        .path = call->options.path,
        .reply_type = call->options.reply_type,
        .timeout_ms = call->options.timeout_ms,
        .metadata = &metadata,
        .metadata_count = call->secret.present ? 1 : 0,
    };
    rpc_channel_call_bytes(call->channel, &options, call->request, on_reply, call);
}

static void on_proof(void *context, void *message, struct slice bytes)
{
    (void)bytes;
    struct peer_call *call = context;
    const Flotilla__Peer__V1__ProveResponse *response = message;
    struct proof_scope scope = {PROOF_BY_ANSWERER, TRANSPORT_PROVE_PATH, call->binding};
    call->peer.proved_secret =
        secret_verify_proof(&call->secret, scope, slice_from_field(response->proof));
}

static void on_proving_end(void *context, const struct rpc_result *result)
{
    struct peer_call *call = context;
    struct peer_answer answer = {.status = result->status};
    if (result->status.code == RPC_OK && call->options.on_answer != NULL) {
        if (call->options.pin_count > 0 || call->peer.proved_secret) {
            send_request(call);
            return;
        }
        call->distrust = "it does not prove the secret: the two nodes have different secrets";
    }
    if (call->distrust != NULL) {
        answer.status = (struct rpc_status){
            RPC_UNAUTHENTICATED, reason_get_name(REASON_UNAUTHENTICATED), call->distrust};
    }
    report(call, &answer);
    free_call(call);
}

static bool is_pinned(const struct peer_call *call)
{
    for (size_t i = 0; i < call->options.pin_count; i++) {
        if (pin_equal(&call->options.pins[i], &call->peer.pin)) {
            return true;
        }
    }
    return false;
}

static const char *check_peer(void *context, const struct rpc_tls_peer *peer)
{
    struct peer_call *call = context;
    /* What one connection has proved says nothing about the next. */
    if (call->has_connected) {
        return "the connection broke";
    }
    call->has_connected = true;
    call->distrust = certificate_read(peer->certificate, &call->peer);
    if (call->distrust == NULL && call->options.pin_count > 0 && !is_pinned(call)) {
        call->distrust = "its key has none of the pins that this node was given";
    }
    if (call->distrust != NULL) {
        return call->distrust;
    }
    memcpy(call->binding, peer->binding, sizeof call->binding);
    struct secret_proof proof;
    struct proof_scope scope = {PROOF_BY_CALLER, TRANSPORT_PROVE_PATH, call->binding};
    Flotilla__Peer__V1__ProveRequest request = FLOTILLA__PEER__V1__PROVE_REQUEST__INIT;
    request.protocol_version = build_versions.protocol;
    request.proof = slice_to_field(secret_make_proof(&call->secret, scope, &proof));
    rpc_stream_send(call->proving, &request.base);
    rpc_stream_close_send(call->proving);
    return NULL;
}

static void report_bad_address(uv_timer_t *timer)
{
    report(timer->data,
           &(struct peer_answer){.status = {RPC_UNAVAILABLE, "", "the address is not HOST:PORT"}});
}

struct peer_call *peer_call_start(uv_loop_t *loop, const struct peer_call_options *options)
{
    static const struct rpc_stream_events events = {.on_message = on_proof,
                                                    .on_end = on_proving_end};
    struct peer_call *call = ALLOC(struct peer_call);
    struct slice pins = slice_make(options->pins, options->pin_count * sizeof(struct pin));
    call->options = *options;
    call->options.path = arena_string(&call->arena, options->path);
    call->options.pins = (const struct pin *)arena_copy(&call->arena, pins).data;
    call->request = message_pack(options->request, &call->arena);
    call->secret = identity_get_secret(options->identity);
    call->channel = rpc_channel_create(loop, options->address,
                                       &(struct rpc_channel_options){
                                           .reason_trailer = CALL_REASON_TRAILER,
                                           .max_message_bytes = MAX_REPLY_BYTES,
                                           .tls = identity_get_tls(options->identity),
                                           .check_peer = check_peer,
                                           .context = call,
                                       });
    if (call->channel == NULL) {
        uv_timer_init(loop, &call->bad_address_timer);
        call->bad_address_timer.data = call;
        uv_timer_start(&call->bad_address_timer, report_bad_address, 0, 0);
        return call;
    }
    struct rpc_call_options proving = {
        .path = TRANSPORT_PROVE_PATH,
        .reply_type = &flotilla__peer__v1__prove_response__descriptor,
        .timeout_ms = options->timeout_ms,
    };
    call->proving = rpc_channel_open_stream(call->channel, &proving, &events, call);
    return call;
}

/* The answering end of calls between nodes: who is calling, and what it has proved. */
#include "base/assert.h"
#include "server/peers/sparse_log.h"
#include "server/peers/transport.h"
#include "server/services/call_status.h"
#include "server/version.h"

bool transport_check_version(uint32_t protocol_version, struct status *status)
{
    return (protocol_version >= 1 && protocol_version <= build_versions.protocol) ||
           status_fail(status, REASON_VERSION_UNSUPPORTED,
                       "the caller speaks peer protocol %u, and the node that it called speaks %u",
                       protocol_version, build_versions.protocol);
}

struct peer_facts transport_read_caller(const struct rpc_call *call)
{
    struct peer_facts facts;
    /* The server has dropped every connection on which this fails. */
    ASSERT(certificate_read(rpc_call_get_tls_peer(call)->certificate, &facts) == NULL);
    return facts;
}

void transport_log_refusal(const struct rpc_call *call, enum logging_level level, const char *cause)
{
    struct peer_facts facts = transport_read_caller(call);
    sparse_log_write(level, "refused a peer at %s that calls itself %s: %s",
                     rpc_call_get_remote_host(call), facts.slot, cause);
}

void peer_call_refuse(struct rpc_call *call, const struct status *status)
{
    transport_log_refusal(call, LOGGING_WARN, status->message);
    call_fail(call, status);
}

static struct proof_scope get_callers_scope(const struct rpc_call *call)
{
    return (struct proof_scope){PROOF_BY_CALLER, rpc_call_get_path(call),
                                rpc_call_get_tls_peer(call)->binding};
}

struct peer_facts peer_call_identify(struct rpc_call *call, struct identity *identity)
{
    struct peer_facts facts = transport_read_caller(call);
    struct secret secret = identity_get_secret(identity);
    struct slice proof;
    facts.proved_secret = rpc_call_find_metadata(call, TRANSPORT_PROOF_KEY, 0, &proof) &&
                          secret_verify_proof(&secret, get_callers_scope(call), proof);
    return facts;
}

/* A proof lets its receiver test guesses at the secret, so a stranger gets none. */
void transport_handle_prove(struct rpc_call *call, void *context)
{
    const Flotilla__Peer__V1__ProveRequest *request = rpc_call_get_request(call);
    struct status status;
    if (!transport_check_version(request->protocol_version, &status)) {
        peer_call_refuse(call, &status);
        return;
    }
    struct secret secret = identity_get_secret(context);
    struct proof_scope scope = get_callers_scope(call);
    struct secret_proof proof;
    Flotilla__Peer__V1__ProveResponse response = FLOTILLA__PEER__V1__PROVE_RESPONSE__INIT;
    if (secret_verify_proof(&secret, scope, slice_from_field(request->proof))) {
        scope.direction = PROOF_BY_ANSWERER;
        response.proof = slice_to_field(secret_make_proof(&secret, scope, &proof));
    } else if (request->proof.len > 0) {
        transport_log_refusal(call, LOGGING_WARN,
                              "its proof does not hold: the two nodes have different secrets, or "
                              "it was made for another connection");
    }
    rpc_call_reply(call, &response.base);
}

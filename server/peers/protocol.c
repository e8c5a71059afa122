/* Makes and checks the opening of a link. */
#include "server/peers/protocol.h"

#include "server/runtime/system.h"

const struct founder *membership_find_node(const struct membership *membership, uint64_t node_id)
{
    const struct founding *founding = &membership->founding;
    return node_id >= 1 && node_id <= founding->founder_count ? &founding->founders[node_id - 1]
                                                              : NULL;
}

static struct claim make_request_claim(const Flotilla__Peer__V1__LinkRequest *request,
                                       struct buffer *content)
{
    buffer_append_u32(content, request->protocol_version);
    buffer_append_u64(content, request->cluster_id);
    buffer_append_u64(content, request->from_node_id);
    buffer_append_u64(content, request->from_incarnation);
    buffer_append_u64(content, request->to_node_id);
    buffer_append_u32(content, request->lane);
    return (struct claim){PROOF_LINK_REQUEST, slice_from_field(request->nonce),
                          buffer_slice(content)};
}

Flotilla__Peer__V1__LinkRequest *link_request_make(const struct membership *membership,
                                                   uint64_t to_node_id, enum peer_lane lane,
                                                   struct arena *arena)
{
    Flotilla__Peer__V1__LinkRequest *request =
        message_create(&flotilla__peer__v1__link_request__descriptor, arena);
    request->protocol_version = PEER_PROTOCOL_VERSION;
    request->cluster_id = membership->founding.cluster_id;
    request->from_node_id = membership->node_id;
    request->from_incarnation = membership->founding.founders[membership->node_id - 1].incarnation;
    request->to_node_id = to_node_id;
    request->lane = lane;
    request->nonce = (ProtobufCBinaryData){PEER_NONCE_BYTES, arena_bytes(arena, PEER_NONCE_BYTES)};
    system_fill_random(request->nonce.data, request->nonce.len);

    struct buffer content = {0};
    struct proof proof = secret_prove(membership->secret, make_request_claim(request, &content));
    request->proof = slice_to_field(arena_copy(arena, proof_slice(&proof)));
    buffer_free(&content);
    return request;
}

bool link_request_check(const struct membership *membership,
                        const Flotilla__Peer__V1__LinkRequest *request, struct status *status)
{
    if (!peer_check_version(request->protocol_version, status)) {
        return false;
    }
    struct buffer content = {0};
    bool proven = secret_check_proof(membership->secret, make_request_claim(request, &content),
                                     slice_from_field(request->proof));
    buffer_free(&content);
    if (!proven) {
        return status_fail(status, REASON_UNAUTHENTICATED, "the two nodes have different secrets");
    }
    if (request->cluster_id != membership->founding.cluster_id) {
        return status_fail(status, REASON_LINEAGE_MISMATCH,
                           "the two nodes belong to different clusters");
    }
    if (request->to_node_id != membership->node_id) {
        return status_fail(status, REASON_PERMISSION_DENIED,
                           "another node of the cluster answers at this address");
    }
    const struct founder *sender = membership_find_node(membership, request->from_node_id);
    if (sender == NULL || request->from_node_id == membership->node_id ||
        sender->incarnation != request->from_incarnation) {
        return status_fail(status, REASON_PERMISSION_DENIED,
                           "the caller is not another member of this cluster");
    }
    return request->lane < PEER_LANE_COUNT ||
           status_fail(status, REASON_INVALID_ARGUMENT, "there is no lane %u", request->lane);
}

struct claim link_response_make_claim(struct slice request_proof)
{
    return (struct claim){PROOF_LINK_RESPONSE, request_proof, SLICE_EMPTY};
}

bool peer_check_version(uint32_t protocol_version, struct status *status)
{
    return protocol_version == PEER_PROTOCOL_VERSION ||
           status_fail(status, REASON_VERSION_UNSUPPORTED,
                       "the caller speaks peer protocol %u, and the node that it called speaks %d",
                       protocol_version, PEER_PROTOCOL_VERSION);
}

/* Turns the agreement's bytes into the router's view of them. */
#include "server/founding/agreement.h"

#include <openssl/sha.h>

#include "base/reader.h"
#include "flotilla/peer/v1/peer.pb-c.h"
#include "rpc/address.h"
#include "server/config/founder_list.h"

static uint64_t derive_cluster_id(struct slice agreement)
{
    uint8_t hash[SHA256_DIGEST_LENGTH];
    SHA256(agreement.data, agreement.size, hash);
    struct reader reader = reader_make(slice_make(hash, sizeof hash));
    uint64_t id = reader_take_u64(&reader);
    return id != 0 ? id : 1;
}

bool agreement_decode(struct slice agreement, struct arena *arena, struct founding *founding)
{
    const Flotilla__Peer__V1__Agreement *message =
        message_unpack(&flotilla__peer__v1__agreement__descriptor, agreement, arena);
    if (message == NULL || message->n_founders == 0 ||
        message->n_founders > FOUNDER_LIST_MAX_COUNT) {
        return false;
    }
    struct founder *founders = ARENA_ARRAY(arena, struct founder, message->n_founders);
    for (size_t i = 0; i < message->n_founders; i++) {
        const Flotilla__Peer__V1__Founder *founder = message->founders[i];
        if ((i > 0 && strcmp(founders[i - 1].name, founder->name) >= 0) ||
            !rpc_address_parse(founder->peer_address, &(struct rpc_address){0})) {
            return false;
        }
        founders[i] = (struct founder){
            .name = founder->name,
            .peer_address = founder->peer_address,
            .client_address = founder->client_address,
            .zone = founder->zone,
            .incarnation = founder->incarnation,
        };
    }
    *founding = (struct founding){derive_cluster_id(agreement), founders, message->n_founders};
    return true;
}

uint64_t agreement_find_node_id(const struct founding *founding, const char *name,
                                uint64_t incarnation)
{
    for (size_t i = 0; i < founding->founder_count; i++) {
        const struct founder *founder = &founding->founders[i];
        if (strcmp(founder->name, name) == 0 && founder->incarnation == incarnation) {
            return i + 1;
        }
    }
    return 0;
}

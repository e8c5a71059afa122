/* Turns the agreement's bytes into the catalog's view of them. */
#include "server/founding/agreement.h"

#include <openssl/sha.h>

#include "base/message.h"
#include "base/reader.h"
#include "flotilla/peer/v1/admission.pb-c.h"
#include "groups/machines/catalog/catalog.h"
#include "groups/machines/catalog/catalog_access.h"
#include "rpc/address.h"

uint64_t agreement_derive_cluster_id(struct slice agreement)
{
    uint8_t hash[SHA256_DIGEST_LENGTH];
    SHA256(agreement.data, agreement.size, hash);
    struct reader reader = reader_make(slice_make(hash, sizeof hash));
    uint64_t id = reader_take_u64(&reader);
    return id != 0 ? id : 1;
}

bool agreement_can_hold(const Flotilla__Disk__V1__CatalogNode *founder)
{
    struct status unused;
    return founder != NULL && catalog_check_name("node", founder->name, &unused) &&
           catalog_check_node_details(founder, &unused) && founder->n_pins == 1 &&
           rpc_address_parse(founder->peer_address, &(struct rpc_address){0});
}

Flotilla__Disk__V1__CatalogSettings *agreement_decode(struct slice agreement, struct arena *arena)
{
    const Flotilla__Peer__V1__Agreement *message =
        message_unpack(&flotilla__peer__v1__agreement__descriptor, agreement, arena);
    if (message == NULL || message->n_founders == 0 || message->n_founders > LIMIT_NODES) {
        return NULL;
    }
    Flotilla__Disk__V1__CatalogSettings *settings =
        message_create(&flotilla__disk__v1__catalog_settings__descriptor, arena);
    settings->cluster_id = agreement_derive_cluster_id(agreement);
    settings->founders = message->founders;
    settings->n_founders = message->n_founders;
    settings->admin_credentials = message->admin_credentials;
    settings->n_admin_credentials = message->n_admin_credentials;
    for (size_t i = 0; i < message->n_admin_credentials; i++) {
        if (!catalog_check_credential(message->admin_credentials[i], &(struct status){0}) ||
            (i > 0 &&
             message->admin_credentials[i - 1]->kind >= message->admin_credentials[i]->kind)) {
            return NULL;
        }
    }
    settings->cluster_version = UINT32_MAX;
    for (size_t i = 0; i < message->n_founders; i++) {
        const Flotilla__Disk__V1__CatalogNode *founder = message->founders[i];
        if (!agreement_can_hold(founder) ||
            (i > 0 && strcmp(message->founders[i - 1]->name, founder->name) >= 0)) {
            return NULL;
        }
        settings->cluster_version =
            MIN(settings->cluster_version, founder->abilities->payload_version);
    }
    return settings;
}

uint64_t agreement_find_node_id(const Flotilla__Disk__V1__CatalogSettings *settings,
                                const Flotilla__Disk__V1__CatalogNode *node)
{
    for (size_t i = 0; i < settings->n_founders; i++) {
        const Flotilla__Disk__V1__CatalogNode *founder = settings->founders[i];
        if (strcmp(founder->name, node->name) == 0 && founder->incarnation == node->incarnation &&
            slice_equal(slice_from_field(founder->pins[0]), slice_from_field(node->pins[0]))) {
            return i + 1;
        }
    }
    return 0;
}

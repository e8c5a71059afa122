/* Checks receipts against this node's own copy of the witnesses, so it needs no quorum. */
#include "groups/routing/attestation.h"

#include <inttypes.h>

#include "base/ed25519.h"
#include "base/message.h"
#include "groups/machines/catalog/catalog.h"

void fence_claim_encode(const struct fence_claim *claim, struct buffer *statement)
{
    static const char purpose[] = "flotilla fence 1";
    buffer_append(statement, slice_make(purpose, sizeof purpose));
    buffer_append_u64(statement, claim->from.cluster_id);
    buffer_append_u64(statement, claim->from.epoch);
    buffer_append_u64(statement, claim->to.cluster_id);
    buffer_append_u64(statement, claim->to.epoch);
    buffer_append_u64(statement, claim->group_id);
    buffer_append_u64(statement, claim->node_id);
    buffer_append(statement, slice_from_text(claim->node_name));
}

static const Flotilla__V1__Receipt *find_receipt(const Flotilla__V1__Attestation *attestation,
                                                 struct slice public_key)
{
    size_t count = attestation != NULL ? MIN(attestation->n_receipts, CATALOG_MAX_WITNESSES) : 0;
    for (size_t i = 0; i < count; i++) {
        if (slice_equal(slice_from_field(attestation->receipts[i]->public_key), public_key)) {
            return attestation->receipts[i];
        }
    }
    return NULL;
}

static bool check_receipt(const Flotilla__Disk__V1__CatalogWitness *witness,
                          const struct fence_claim *claim,
                          const Flotilla__V1__Attestation *attestation, struct status *status)
{
    struct slice key = slice_from_field(witness->public_key);
    const Flotilla__V1__Receipt *receipt = find_receipt(attestation, key);
    if (receipt == NULL) {
        return status_fail(status, REASON_PRECONDITION_FAILED,
                           "witness '%s' has given no receipt for node '%s' in group %" PRIu64
                           "; see `flotilla fence sign`",
                           witness->name, claim->node_name, claim->group_id);
    }
    struct buffer statement = {0};
    fence_claim_encode(claim, &statement);
    bool holds =
        ed25519_verify(key, buffer_slice(&statement), slice_from_field(receipt->signature));
    buffer_free(&statement);
    return holds || status_fail(status, REASON_PRECONDITION_FAILED,
                                "the receipt of witness '%s' for node '%s' in group %" PRIu64
                                " is damaged or for another plan; have it signed again",
                                witness->name, claim->node_name, claim->group_id);
}

bool attestation_check(const struct directory *directory, const struct fence_claim *claim,
                       Flotilla__V1__Attestation *const *attestations, size_t count,
                       struct status *status)
{
    const Flotilla__V1__Attestation *attestation = NULL;
    for (size_t i = 0; attestation == NULL && i < count; i++) {
        attestation = attestations[i]->node_id == claim->node_id ? attestations[i] : NULL;
    }
    const Flotilla__Disk__V1__CatalogWitnesses *all = directory_get_witnesses(directory);
    for (size_t i = 0; i < all->n_witnesses; i++) {
        if (!check_receipt(all->witnesses[i], claim, attestation, status)) {
            return false;
        }
    }
    return all->n_witnesses > 0 || (attestation != NULL && attestation->operator_word) ||
           status_fail(status, REASON_PRECONDITION_FAILED,
                       "node '%s' is a lost voter of group %" PRIu64
                       "; stop it or cut it off, and say that it is fenced",
                       claim->node_name, claim->group_id);
}

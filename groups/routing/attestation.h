/* What it takes to count a lost voter as fenced. */
#pragma once

#include "base/buffer.h"
#include "flotilla/v1/witness.pb-c.h"
#include "groups/common/status.h"
#include "groups/routing/directory.h"

/* That a voter takes no more part in one lineage of its group, so that another may follow. */
struct fence_claim {
    uint64_t group_id;
    struct lineage from;
    struct lineage to;
    uint64_t node_id;
    const char *node_name; /* As the plan gives it: a witness knows machines by name. */
};

/* Appends what a witness signs. */
void fence_claim_encode(const struct fence_claim *claim, struct buffer *statement);

/* Looks among `attestations` for the claim's node. Fails with PRECONDITION_FAILED unless that has a
 * receipt from each of the directory's witnesses, or if there are none the operator's word. Each
 * witness costs one check of a signature. */
bool attestation_check(const struct directory *directory, const struct fence_claim *claim,
                       Flotilla__V1__Attestation *const *attestations, size_t count,
                       struct status *status);

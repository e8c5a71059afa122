/* One peer may be wrong, so it takes the word of most of them, or of this node's own catalog. */
#include "server/peers/dismissal.h"

#include "server/peers/neighbour.h"

/* Well beyond the time for which a dead process can still count as heard. */
enum { MIN_RIVALRY_MS = 3 * ROSTER_SILENCE_MS };

#define HOW_TO_RETURN "To bring the machine back as a new node, empty its data directory"

bool dismissal_check(const struct peers *peers, struct refusal *refusal)
{
    enum standing standing = roster_get_self(peers->host.roster).standing;
    if (standing != STANDING_MEMBER) {
        return refuse(refusal, EXIT_CODE_CONFIGURATION, "this node is %s. " HOW_TO_RETURN,
                      standing == STANDING_DENIED ? "denied" : "retired");
    }
    size_t peer_count = 0;
    size_t expeller_count = 0;
    size_t rival_witness_count = 0;
    const struct neighbour *expeller = NULL;
    const struct neighbour *witness = NULL;
    for (const struct neighbour *other = peers->neighbours; other; other = other->hh.next) {
        peer_count += other->contact.is_in_catalog;
        if (other->verdict.reason == REASON_PERMISSION_DENIED) {
            expeller = other;
            expeller_count++;
        } else if (other->verdict.reason == REASON_ALREADY_EXISTS &&
                   other->verdict_ms - other->verdict_since_ms >= MIN_RIVALRY_MS) {
            witness = other;
            rival_witness_count++;
        }
    }
    if (expeller != NULL && 2 * expeller_count > peer_count) {
        return refuse(refusal, EXIT_CODE_CONFIGURATION,
                      "most of its peers refuse this node, such as %s; %s. " HOW_TO_RETURN,
                      expeller->contact.name, expeller->verdict.message);
    }
    /* A copy that waited for the original to restart would take its place with an older log. */
    if (witness != NULL && (2 * rival_witness_count > peer_count || !peers->has_ever_linked)) {
        return refuse(refusal, EXIT_CODE_CONFIGURATION,
                      "%s refuses this process; %s. Never start a copy of a data directory",
                      witness->contact.name, witness->verdict.message);
    }
    return true;
}

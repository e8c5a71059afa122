/* Decides from a group's reports which replicas are damaged. Nothing here has a side effect. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

struct finding {
    bool voter;
    enum { FINDING_ABSENT, FINDING_QUARANTINED, FINDING_EXAMINED } presence;
    /* These three are for one that was examined. All hashes are of one index. */
    uint64_t state_hash;
    bool log_is_damaged;
    /* Its own replica id, or that of the replica whose state it has copied unconfirmed. Replicas
     * with one origin may share one fault, so they outvote nobody. */
    uint64_t origin;

    /* What findings_judge() makes of it. */
    enum standing {
        STANDING_UNKNOWN,
        STANDING_AGREES,    /* With all that were heard, but that proves no copy right. */
        STANDING_SOUND,     /* It agrees with an independent majority, or with every voter. */
        STANDING_DISPUTED,  /* Something is wrong, and there is no majority to mend it from. */
        STANDING_CONDEMNED, /* Now or earlier. */
    } standing;
};

/* A majority is at least two voters with one hash and whole logs, who are most of the voters and
 * most of those examined. So the group keeps a quorum without those that it condemns. */
void findings_judge(struct finding *findings, size_t count);

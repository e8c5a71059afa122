/* Judges from its replicas' reports whether a group has lost its quorum, and from which of them it
 * would go on. Pure. Results are in the arena, and borrow from the reports. */
#pragma once

#include "flotilla/peer/v1/survivor.pb-c.h"
#include "groups/routing/directory.h"

typedef Flotilla__Peer__V1__SurvivorReport SurvivorReport;

struct testimony {
    uint64_t node_id;
    const SurvivorReport *report; /* NULL if the node is silent. */
};

enum verdict_kind {
    VERDICT_SOUND,  /* It has a leader, or can elect one. */
    VERDICT_FROZEN, /* It could, if an interrupted recovery were called off or passed on. */
    VERDICT_LOST_QUORUM,
    VERDICT_NO_SURVIVOR,
    VERDICT_TOO_EARLY, /* It has no quorum, and a replica that may count cannot report yet. */
};

struct verdict {
    enum verdict_kind kind;
    uint64_t epoch;
    /* Those that would be members. If any has the group's state, the chosen one comes first. */
    struct testimony *survivors;
    size_t survivor_count;

    /* The rest is for a lost quorum, or no survivor. */
    uint64_t new_epoch;
    uint64_t committed_index;
    uint64_t *lost_node_ids; /* In rising order. */
    size_t lost_count;

    /* For the catalog: the latest that any replica follows. NULL if none has reported. */
    const Flotilla__Disk__V1__GroupOrigin *origin;
};

/* Has a testimony from each node that the directory ties to the group: see examination.h. */
struct verdict verdict_reach(const struct directory *directory, const struct directory_group *group,
                             const struct testimony *testimonies, size_t count,
                             struct arena *arena);

bool verdict_has_state(const SurvivorReport *report);
bool verdict_is_all_frozen(const struct verdict *verdict);

/* For VERDICT_LOST_QUORUM. It has no predecessor yet, and its next replica id is the survivors'. */
Flotilla__Disk__V1__Recovery *verdict_make_recovery(const struct verdict *verdict,
                                                    struct arena *arena);

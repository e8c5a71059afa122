/* Checks what was read from the disk, so that damage is named and never trips an assertion. */
#include "groups/host/stored_records.h"

#include "groups/raft/raft.h"

static bool members_are_sound(Flotilla__Disk__V1__Member *const *members, size_t count,
                              uint64_t replica_id, uint64_t node_id)
{
    size_t voter_count = 0;
    bool has_self = false;
    for (size_t i = 0; i < count; i++) {
        const Flotilla__Disk__V1__Member *member = members[i];
        if (member->replica_id == 0 || member->node_id == 0) {
            return false;
        }
        for (size_t j = 0; j < i; j++) {
            if (members[j]->replica_id == member->replica_id ||
                members[j]->node_id == member->node_id) {
                return false;
            }
        }
        voter_count += member->voter != 0;
        has_self |= member->replica_id == replica_id && member->node_id == node_id;
    }
    return has_self && voter_count > 0 && voter_count <= RAFT_MAX_VOTERS;
}

bool stored_replica_is_sound(const Flotilla__Disk__V1__ReplicaRecord *record, uint64_t group_id,
                             uint64_t node_id)
{
    const Flotilla__Disk__V1__GroupOrigin *origin = record->origin;
    const Flotilla__Disk__V1__LogBase *base = record->log_base;
    return origin != NULL && origin->id == group_id && origin->lineage != NULL && base != NULL &&
           record->floor_index >= 1 && record->floor_index - 1 <= base->index &&
           members_are_sound(base->members, base->n_members, record->replica_id, node_id);
}

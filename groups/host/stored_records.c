/* Checks what was read from the disk, so that damage is named and never trips an assertion. */
#include "groups/host/stored_records.h"

#include <stdlib.h>

#include "groups/raft/ancestry.h"
#include "groups/raft/config.h"

bool stored_configuration_fits(const Flotilla__Disk__V1__Configuration *message,
                               uint64_t replica_id, uint64_t node_id)
{
    struct raft_config *config = raft_config_from_message(message);
    const struct raft_member *self =
        config != NULL ? raft_config_find_replica(config, replica_id) : NULL;
    bool fits = config != NULL && replica_id != 0 && (self == NULL || self->node_id == node_id);
    free(config);
    return fits;
}

bool stored_replica_is_sound(const Flotilla__Disk__V1__ReplicaRecord *record, uint64_t group_id,
                             uint64_t node_id)
{
    const Flotilla__Disk__V1__GroupOrigin *origin = record->origin;
    const Flotilla__Disk__V1__LogBase *base = record->log_base;
    return origin != NULL && origin->id == group_id && ancestry_is_sound(origin) && base != NULL &&
           record->floor_index >= 1 && record->floor_index - 1 <= base->index &&
           stored_configuration_fits(base->configuration, record->replica_id, node_id) &&
           base->configuration->index <= base->index;
}

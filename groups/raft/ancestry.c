/* Checks the steps of an ancestry. */
#include "groups/raft/ancestry.h"

#include <stdlib.h>

#include "base/message.h"
#include "groups/raft/config.h"

bool ancestry_can_begin_lineage(const Flotilla__Disk__V1__Recovery *latest)
{
    struct raft_config *config = raft_config_from_message(latest->configuration);
    bool sound = config != NULL && config->index == latest->kept_index + 1 &&
                 latest->first_term > latest->kept_term && latest->first_term < UINT64_MAX / 4;
    for (size_t i = 0; sound && i < config->member_count; i++) {
        sound = config->members[i].voter == (i == 0);
    }
    free(config);
    return sound;
}

bool ancestry_is_sound(const Flotilla__Disk__V1__GroupOrigin *origin)
{
    bool sound = origin->lineage != NULL && origin->n_recoveries <= origin->recovery_count &&
                 (origin->n_recoveries == 0) == (origin->recovery_count == 0);
    for (size_t i = 0; sound && i < origin->n_recoveries; i++) {
        sound = origin->recoveries[i]->predecessor != NULL &&
                (i > 0 || ancestry_can_begin_lineage(origin->recoveries[i]));
    }
    return sound;
}

Flotilla__Disk__V1__GroupOrigin *
ancestry_read_entry(const Flotilla__Disk__V1__Configuration *configuration, struct arena *arena)
{
    Flotilla__Disk__V1__GroupOrigin *origin =
        message_unpack(&flotilla__disk__v1__group_origin__descriptor,
                       slice_from_field(configuration->recovered), arena);
    return origin != NULL && origin->recovery_count > 0 && origin->n_members > 0 &&
                   ancestry_is_sound(origin)
               ? origin
               : NULL;
}

struct position ancestry_get_start(const Flotilla__Disk__V1__GroupOrigin *origin)
{
    if (origin->n_recoveries == 0) {
        return (struct position){0};
    }
    return (struct position){origin->recoveries[0]->first_term,
                             origin->recoveries[0]->kept_index + 1};
}

/* The lists of sources that calls name. */
#include "groups/backup/calls.h"

#include "base/message.h"

Flotilla__V1__SourceIds *backup_make_ids(uint64_t cluster_id, size_t count, struct arena *arena)
{
    Flotilla__V1__SourceIds *ids = message_create(&flotilla__v1__source_ids__descriptor, arena);
    ids->cluster_id = cluster_id;
    ids->keyspace_ids = ARENA_ARRAY(arena, uint64_t, count);
    ids->group_ids = ARENA_ARRAY(arena, uint64_t, count);
    return ids;
}

void backup_add_id(Flotilla__V1__SourceIds *ids, Flotilla__V1__SourceKind kind, uint64_t id)
{
    if (kind == FLOTILLA__V1__SOURCE_KIND__SOURCE_KIND_KEYSPACE) {
        ids->keyspace_ids[ids->n_keyspace_ids++] = id;
    } else {
        ids->group_ids[ids->n_group_ids++] = id;
    }
}

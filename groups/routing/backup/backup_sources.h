/* Keyspaces and log groups as backups see them. */
#pragma once

#include "flotilla/v1/backup.pb-c.h"
#include "groups/routing/route_call.h"

/* One of the two, or all zero if there is no such source. It lasts until the handler returns. */
struct backup_subject {
    const struct directory_keyspace *keyspace;
    const struct directory_group *group;
    uint64_t id;
    const Flotilla__Disk__V1__CatalogSource *source;
};

/* Finds nothing that is staged. */
struct backup_subject backup_find_subject(const struct directory *directory, bool is_keyspace,
                                          const char *name);

/* In the call's arena, and borrows nothing. */
Flotilla__V1__BackupSource *backup_describe(struct route_call *call, struct backup_subject subject);

/* For the catalog, in the call's arena. NULL means that the call was refused. */
Flotilla__Disk__V1__CatalogCommand__Sources *backup_read_ids(struct route_call *call,
                                                             const Flotilla__V1__SourceIds *ids);

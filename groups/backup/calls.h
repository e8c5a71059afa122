/* The calls that a writer and a restorer want made. Whoever makes them, over a connection or inside
 * a node, repeats each for as long as its failure may pass. */
#pragma once

#include "base/arena.h"
#include "flotilla/v1/backup.pb-c.h"

enum backup_method {
    BACKUP_LIST_SOURCES,
    BACKUP_LIST_USERS, /* These two are of the Admin service. */
    BACKUP_LIST_ROLES,
    BACKUP_READ,
    BACKUP_RECORD,
    BACKUP_BEGIN_RESTORE,
    BACKUP_COPY_CHANGES, /* These two are of the Mirror service. */
    BACKUP_COPY_RECORDS,
    BACKUP_RESTORE_LEASES,
    BACKUP_PREPARE_RESTORE,
    BACKUP_FINISH_RESTORE,
};

struct backup_call {
    enum backup_method method;
    const ProtobufCMessage *request; /* Lasts until the next call is asked for. */
};

/* With room for `count` ids. */
Flotilla__V1__SourceIds *backup_make_ids(uint64_t cluster_id, size_t count, struct arena *arena);
void backup_add_id(Flotilla__V1__SourceIds *ids, Flotilla__V1__SourceKind kind, uint64_t id);

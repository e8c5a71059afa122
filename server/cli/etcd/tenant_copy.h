/* The mirror that an import fills: gathers etcd's keys or changes, and sends them with its
 * standpoint. Each function returns false once it has set cli->failure, where COMPACTED asks for
 * the contents again. After any failure, open it again. */
#pragma once

#include "flotilla/v1/mirror.pb-c.h"
#include "server/cli/etcd/lease_table.h"
#include "server/cli/etcd/standpoint.h"

/* Set the first three fields, and leave the rest zero. */
struct tenant_copy {
    struct etcd_client *etcd; /* Its cluster's id is known. */
    const char *name;
    struct slice prefix;

    uint32_t copier_id;
    Flotilla__V1__MirrorHandle handle;
    uint64_t run;
    struct standpoint point; /* Its latest change may be one that is only gathered. */
    uint64_t row_count;      /* Sent so far. */
    struct known_lease *leases;

    struct arena arena;
    VECTOR(Flotilla__V1__Change *) rows;
    size_t gathered_bytes;
};

/* Makes the tenant or takes it over, drops what is gathered, and reads the standpoint. */
bool tenant_copy_open(struct tenant_copy *copy);
void tenant_copy_close(struct tenant_copy *copy);

/* Fails if it has been taken over, promoted or deleted. */
bool tenant_copy_check_own(struct tenant_copy *copy);

/* A new tenant refuses etcd's clients. This says that it has no users, and serves them all. */
bool tenant_copy_admit_clients(struct tenant_copy *copy);

/* A key of the contents, or a change. A deletion's version is zero. */
bool tenant_copy_gather(struct tenant_copy *copy, const Mvccpb__KeyValue *pair);
bool tenant_copy_is_full(const struct tenant_copy *copy);

/* Begins to replace the contents with those of this revision. */
bool tenant_copy_begin_contents(struct tenant_copy *copy, uint64_t revision);
bool tenant_copy_send_contents(struct tenant_copy *copy, bool is_last);

/* What is gathered is all that happened up to this revision, and takes effect at once. */
bool tenant_copy_send_changes(struct tenant_copy *copy, uint64_t revision);

/* Gives the tenant those of these leases that etcd still has, and counts them. */
bool tenant_copy_send_leases(struct tenant_copy *copy, const struct known_lease *leases,
                             uint64_t *count);

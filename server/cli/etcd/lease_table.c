/* A uthash table that owns its entries. */
#include "server/cli/etcd/lease_table.h"

bool lease_table_provide(struct known_lease **table, uint64_t id, struct known_lease **lease)
{
    struct known_lease *found = NULL;
    HASH_FIND_U64(*table, &id, found);
    bool is_new = found == NULL;
    if (is_new) {
        found = ALLOC(struct known_lease);
        found->id = id;
        HASH_ADD_U64(*table, id, found);
    }
    *lease = found;
    return is_new;
}

void lease_table_clear(struct known_lease **table)
{
    struct known_lease *lease = *table;
    HASH_CLEAR(hh, *table);
    while (lease != NULL) {
        struct known_lease *next = lease->hh.next;
        free(lease);
        lease = next;
    }
}

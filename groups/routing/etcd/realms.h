/* The users and roles of etcd tenants in one loop's copy of the catalog. What a look-up returns
 * lasts until the next announcement. */
#pragma once

#include "base/sha256.h"
#include "flotilla/disk/v1/catalog.pb-c.h"
#include "groups/machines/catalog/catalog_etcd_auth.h"
#include "groups/routing/directory_index.h"
#include "groups/routing/etcd/span_set.h"

/* A user, with what this loop has worked out about it. */
struct realm_user {
    struct listing listing;
    EtcdUser *record;

    /* For a password that has matched its slow hash on this loop: a quick digest of it. */
    bool is_verified;
    uint8_t verified_digest[SHA256_BYTES];

    uint64_t spans_generation; /* The two below are valid while this is the realm's. */
    struct span_set readable;
    struct span_set writable;
};

/* One tenant's. */
struct realm {
    uint64_t keyspace_id;
    EtcdRealm *record;
    struct listing_index users;
    struct listing_index roles;
    struct arena spans_arena;
    uint64_t spans_generation;
    UT_hash_handle hh;
};

/* Zero is an empty one. */
struct realms {
    struct realm *by_keyspace;
    /* Gathers a full announcement, and takes the other's place once that is complete. */
    struct realm *next;
    bool is_loading;
};

/* Takes every change of the catalog. True if someone may have lost a right by it. */
bool realms_apply(struct realms *realms, const Flotilla__Disk__V1__CatalogChange *change);
void realms_free(struct realms *realms);

/* NULL for a tenant that has never had a user or a role. The look-ups below take that too. */
struct realm *realms_get(const struct realms *realms, uint64_t keyspace_id);

/* NULL if there is none. `next` gives the first with a greater name. */
struct realm_user *realm_get_user(const struct realm *realm, uint64_t id);
struct realm_user *realm_find_user(const struct realm *realm, const char *name);
const EtcdUser *realm_next_user(const struct realm *realm, const char *name);
const EtcdRole *realm_find_role(const struct realm *realm, const char *name);
const EtcdRole *realm_next_role(const struct realm *realm, const char *name);

/* The keys on which the user's roles together give RIGHT_READ, or RIGHT_WRITE. They last until the
 * next call for another user. */
struct span_set realm_get_spans(struct realm *realm, struct realm_user *user, enum right right);

/* Borrows from the realm, and has no token key. */
EtcdAccounts *realm_list_accounts(const struct realm *realm, struct arena *arena);

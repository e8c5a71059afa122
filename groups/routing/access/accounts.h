/* The users and roles in one loop's copy of the catalog. What a look-up returns lasts until the
 * next announcement. */
#pragma once

#include "base/sha256.h"
#include "groups/machines/catalog/catalog_access.h"
#include "groups/routing/directory_index.h"

/* A user's credential. */
struct account {
    const StoredUser *user;
    const StoredCredential *credential;

    /* For a password that has matched its slow hash on this loop: a quick digest of it. */
    bool is_verified;
    uint8_t verified_digest[SHA256_BYTES];

    UT_hash_handle hh; /* By the credential's id. */
    UT_hash_handle key_handle;
};

/* Zero is an empty one. */
struct accounts {
    bool authenticates;
    struct listing_index users;
    struct listing_index roles;
    struct account *by_id;
    struct account *tokens;
    struct account *certificates;
};

void accounts_apply(struct accounts *accounts, const Flotilla__Disk__V1__AccessChange *change);
void accounts_free(struct accounts *accounts);

/* NULL if there is none. `next` gives the first with a greater name. */
const StoredUser *accounts_find_user(const struct accounts *accounts, const char *name);
const StoredUser *accounts_next_user(const struct accounts *accounts, const char *name);
const StoredRole *accounts_find_role(const struct accounts *accounts, const char *name);
const StoredRole *accounts_next_role(const struct accounts *accounts, const char *name);

struct account *accounts_get(const struct accounts *accounts, uint64_t credential_id);
struct account *accounts_find_password(const struct accounts *accounts, const char *user);
struct account *accounts_find_token(const struct accounts *accounts,
                                    const uint8_t hash[SHA256_BYTES]);
struct account *accounts_find_certificate(const struct accounts *accounts, const char *name);

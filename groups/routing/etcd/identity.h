/* Which of a tenant's own users a caller is, by this loop's copy of the catalog.
 *
 * A token is stored nowhere. It names a tenant, a user and an end, and is signed with the tenant's
 * key together with the user's password. So every node can check it, and it ends with either.
 * A user of the cluster gets the same, which is thus of no use elsewhere. */
#pragma once

#include "groups/machines/catalog/catalog_etcd_auth.h"
#include "groups/routing/router.h"

struct account;
struct realm;

enum { ETCD_TOKEN_LIFETIME_S = 60 * 60 };

/* A value that names records, so what it may do is looked up at each check. It outlasts the
 * lifetime of its token, so an open stream goes on. */
struct etcd_user {
    enum { ETCD_USER_NONE, ETCD_USER_BY_CERTIFICATE, ETCD_USER_BY_TOKEN } kind;
    uint64_t id;          /* Zero for a certificate whose name is no user's. */
    uint64_t password_id; /* By a token. */
};

bool etcd_auth_is_enabled(const struct router *router, uint64_t keyspace_id);

/* Rises when a right is withdrawn. Every question to the tenant's shard carries it, and the shard
 * turns away one below its floor, so that the node catches up and judges the call again. */
uint64_t etcd_get_rights_mark(const struct router *router, uint64_t keyspace_id);

/* Zero unless it has the form of a token of a tenant's user. This only chooses a tenant. */
uint64_t etcd_token_get_keyspace_id(struct slice token);

/* By the token or, without one, by the common name of a certificate whose issuer may speak for the
 * tenant, or NULL. A token is ignored while the tenant's authentication is off. False stands for
 * "invalid auth token". */
bool etcd_identify(const struct router *router, uint64_t keyspace_id, struct slice token,
                   const char *common_name, struct etcd_user *user);

/* NULL unless it is a user still. `realm` may be NULL. */
struct realm_user *etcd_user_find(const struct realm *realm, struct etcd_user user);

/* The same, and the tenant's authentication is on. */
bool etcd_user_is_proven(const struct router *router, uint64_t keyspace_id, struct etcd_user user);

/* For a user who has a password, in a realm that is enabled. */
char *etcd_token_issue(const struct router *router, const struct realm *realm, const EtcdUser *user,
                       struct arena *arena);

/* For the password of a user of the cluster. NULL while the tenant has no key. */
char *etcd_token_issue_to_account(const struct router *router, uint64_t keyspace_id,
                                  const struct account *account, struct arena *arena);

/* NULL unless it is a valid token of that kind, for whichever tenant. */
const struct account *etcd_token_find_account(const struct router *router, struct slice token);

/* Whether it has the form of that kind, and is for another tenant. */
bool etcd_token_is_foreign(struct slice token, uint64_t keyspace_id);

ProtobufCBinaryData etcd_token_draw_key(const struct router *router, struct arena *arena);

/* What those who change or read an etcd tenant's users and roles need; the messages are in
 * flotilla/disk/v1/etcd_auth.proto. */
#pragma once

#include "base/macros.h"
#include "flotilla/disk/v1/etcd_auth.pb-c.h"
#include "groups/machines/catalog/catalog_access.h"

typedef Flotilla__Disk__V1__EtcdPermission EtcdPermission;
typedef Flotilla__Disk__V1__EtcdRole EtcdRole;
typedef Flotilla__Disk__V1__EtcdUser EtcdUser;
typedef Flotilla__Disk__V1__EtcdRealm EtcdRealm;
typedef Flotilla__Disk__V1__EtcdAccounts EtcdAccounts;
typedef Flotilla__Disk__V1__EtcdAuthCommand EtcdAuthCommand;
typedef Flotilla__Disk__V1__EtcdAuthChange EtcdAuthChange;
typedef Flotilla__Disk__V1__EtcdRefusal EtcdRefusal;

#define ETCD_EDIT(name) FLOTILLA__DISK__V1__ETCD_EDIT__ETCD_EDIT_##name
#define ETCD_REFUSAL(name) FLOTILLA__DISK__V1__ETCD_REFUSAL__ETCD_REFUSAL_##name
#define ETCD_AUTH_CHANGE(name) FLOTILLA__DISK__V1__ETCD_AUTH_CHANGE__WHAT_##name

/* The user that a tenant needs to turn authentication on, and the role that allows everything. */
#define ETCD_ROOT "root"

/* A weight counts names and keys, and a fixed amount for each item. It is never less than the size
 * in a backup, where one block holds all of a tenant's. */
enum {
    ETCD_MAX_USERS = 10000, /* Of one tenant. */
    ETCD_MAX_ROLES = 10000,
    ETCD_MAX_REALM_WEIGHT = 3 * MIB,
    ETCD_MAX_RECORD_WEIGHT = 128 * KIB, /* Of one user or role, which each change rewrites. */
    ETCD_MAX_NAME_BYTES = 512,
    ETCD_TOKEN_KEY_BYTES = 32,
};

/* That of a tenant which has no record. */
EtcdRealm etcd_realm_make_default(void);

size_t etcd_user_weigh(const EtcdUser *user);
size_t etcd_role_weigh(const EtcdRole *role);

bool etcd_user_has_role(const EtcdUser *user, const char *role);

/* Whether the key is not empty, and the range has some key. */
bool etcd_permission_is_valid(const EtcdPermission *permission);

/* These fail with INVALID_ARGUMENT or TOO_LARGE. `what` is "user" or "role". */
bool etcd_check_name(const char *what, const char *name, struct status *status);
bool etcd_check_password_hash(const StoredCredential *password, struct status *status);
bool etcd_check_record_weight(size_t weight, struct status *status);
bool etcd_check_realm_bounds(const EtcdRealm *realm, struct status *status);
/* All but their token key. */
bool etcd_check_accounts(const EtcdAccounts *accounts, struct status *status);

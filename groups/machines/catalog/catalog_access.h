/* What those who change users and roles need; the messages are in flotilla/disk/v1/access.proto. */
#pragma once

#include "base/message.h"
#include "flotilla/disk/v1/access.pb-c.h"
#include "groups/common/status.h"

typedef Flotilla__Disk__V1__Grant StoredGrant;
typedef Flotilla__Disk__V1__Credential StoredCredential;
typedef Flotilla__Disk__V1__CatalogUser StoredUser;
typedef Flotilla__Disk__V1__CatalogRole StoredRole;
typedef Flotilla__Disk__V1__UserEdit UserEdit;
typedef Flotilla__Disk__V1__RoleEdit RoleEdit;

#define ACCESS_SCOPE(name) FLOTILLA__DISK__V1__SCOPE__SCOPE_##name
#define ACCESS_EDIT(name) FLOTILLA__DISK__V1__EDIT__EDIT_##name
#define CREDENTIAL_KIND(name) FLOTILLA__DISK__V1__CREDENTIAL_KIND__CREDENTIAL_KIND_##name

/* The built-in role, which is not stored, and the user that a cluster is founded with. */
#define CATALOG_ADMIN_NAME "admin"

/* Stored as a set. Each is 1 << its number in flotilla.v1.Right. */
enum right {
    RIGHT_MONITOR = 1 << 1,
    RIGHT_READ = 1 << 2,
    RIGHT_WRITE = 1 << 3,
    RIGHT_CREATE = 1 << 4,
    RIGHT_ADMIN = 1 << 5,
};

enum {
    CATALOG_ALL_RIGHTS = RIGHT_MONITOR | RIGHT_READ | RIGHT_WRITE | RIGHT_CREATE | RIGHT_ADMIN,
    CATALOG_MAX_USERS = 10000,
    CATALOG_MAX_ROLES = 10000,
    CATALOG_MAX_USER_ROLES = 32,
    CATALOG_MAX_CREDENTIALS = 64, /* Of one user. */
    CATALOG_MAX_GRANTS = 256,     /* Of one role. */
    CATALOG_MAX_KEY_PREFIX_BYTES = 1024,
    CATALOG_MAX_CERTIFICATE_NAME_BYTES = 256,
    CATALOG_MIN_PASSWORD_BYTES = 8,
    CATALOG_MAX_PASSWORD_BYTES = 1024,
};

/* All that can be judged without the catalog's contents. These fail with INVALID_ARGUMENT or
 * TOO_LARGE, and the machine checks again. */
bool catalog_check_credential(const StoredCredential *credential, struct status *status);
bool catalog_check_user_edit(const UserEdit *edit, struct status *status);
bool catalog_check_role_edit(const RoleEdit *edit, struct status *status);
bool catalog_check_password(struct slice password, struct status *status);

/* What finds a token or a certificate among those of all users. Empty for a password. */
struct slice catalog_get_credential_key(const StoredCredential *credential);

/* NULL if the user has none of that kind and name. */
StoredCredential *catalog_find_credential(const StoredUser *user,
                                          Flotilla__Disk__V1__CredentialKind kind,
                                          const char *name);

bool catalog_has_role(const StoredUser *user, const char *role);

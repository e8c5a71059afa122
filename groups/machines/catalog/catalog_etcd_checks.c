/* What can be said of an etcd tenant's users and roles without the catalog's contents. */
#include <stdlib.h>

#include "base/utf8.h"
#include "groups/machines/catalog/catalog_etcd_auth.h"

enum { RECORD_WEIGHT = 16, PASSWORD_WEIGHT = 64, MEMBERSHIP_WEIGHT = 16, PERMISSION_WEIGHT = 64 };

EtcdRealm etcd_realm_make_default(void)
{
    EtcdRealm realm = FLOTILLA__DISK__V1__ETCD_REALM__INIT;
    realm.revision = 1;
    return realm;
}

size_t etcd_user_weigh(const EtcdUser *user)
{
    size_t weight = RECORD_WEIGHT + strlen(user->name) + (user->no_password ? 0 : PASSWORD_WEIGHT);
    for (size_t i = 0; i < user->n_roles; i++) {
        weight += MEMBERSHIP_WEIGHT + strlen(user->roles[i]);
    }
    return weight;
}

size_t etcd_role_weigh(const EtcdRole *role)
{
    size_t weight = RECORD_WEIGHT + strlen(role->name);
    for (size_t i = 0; i < role->n_permissions; i++) {
        const EtcdPermission *permission = role->permissions[i];
        weight += PERMISSION_WEIGHT + permission->key.len + permission->range_end.len;
    }
    return weight;
}

static int compare_to_name(const void *name, const void *item)
{
    return strcmp(name, *(char *const *)item);
}

bool etcd_user_has_role(const EtcdUser *user, const char *role)
{
    return user->n_roles > 0 && bsearch(role, (const void *)user->roles, user->n_roles,
                                        sizeof *user->roles, compare_to_name) != NULL;
}

bool etcd_permission_is_valid(const EtcdPermission *permission)
{
    struct slice key = slice_from_field(permission->key);
    struct slice end = slice_from_field(permission->range_end);
    return permission->rights != 0 &&
           (permission->rights & ~(uint32_t)(RIGHT_READ | RIGHT_WRITE)) == 0 && key.size > 0 &&
           (end.size == 0 || (end.size == 1 && end.data[0] == 0) || slice_compare(key, end) < 0);
}

bool etcd_check_name(const char *what, const char *name, struct status *status)
{
    struct slice text = slice_from_text(name);
    return (text.size > 0 && text.size <= ETCD_MAX_NAME_BYTES && utf8_is_valid(text)) ||
           status_fail(status, REASON_INVALID_ARGUMENT, "a %s's name has 1 to %d bytes of UTF-8",
                       what, ETCD_MAX_NAME_BYTES);
}

bool etcd_check_password_hash(const StoredCredential *password, struct status *status)
{
    if (password != NULL && password->kind != CREDENTIAL_KIND(PASSWORD)) {
        return status_fail(status, REASON_INVALID_ARGUMENT,
                           "a tenant's user has no credential but a password");
    }
    return password == NULL || catalog_check_credential(password, status);
}

bool etcd_check_record_weight(size_t weight, struct status *status)
{
    return weight <= ETCD_MAX_RECORD_WEIGHT ||
           status_fail(status, REASON_TOO_LARGE,
                       "a role's permissions, or a user's list of roles, take at most %d KiB",
                       (int)(ETCD_MAX_RECORD_WEIGHT / KIB));
}

bool etcd_check_realm_bounds(const EtcdRealm *realm, struct status *status)
{
    return (realm->user_count <= ETCD_MAX_USERS && realm->role_count <= ETCD_MAX_ROLES &&
            realm->weight <= ETCD_MAX_REALM_WEIGHT) ||
           status_fail(status, REASON_TOO_LARGE,
                       "a tenant has at most %d users and %d roles, of %d MiB together; delete "
                       "some, or use another tenant",
                       ETCD_MAX_USERS, ETCD_MAX_ROLES, (int)(ETCD_MAX_REALM_WEIGHT / MIB));
}

/* ---- All of a tenant's at once ---- */

static bool refuse(struct status *status, const char *fault)
{
    return status_fail(status, REASON_INVALID_ARGUMENT, "the tenant's users and roles %s", fault);
}

static bool check_order(const char *previous, const char *name, struct status *status)
{
    return strcmp(previous, name) < 0 || refuse(status, "are out of order");
}

static bool check_role(const EtcdRole *role, struct status *status)
{
    struct slice previous = SLICE_EMPTY;
    for (size_t i = 0; i < role->n_permissions; i++) {
        struct slice key = slice_from_field(role->permissions[i]->key);
        if (!etcd_permission_is_valid(role->permissions[i]) || slice_compare(previous, key) > 0) {
            return refuse(status, "have a permission that is invalid or out of order");
        }
        previous = key;
    }
    return etcd_check_name("role", role->name, status) &&
           etcd_check_record_weight(etcd_role_weigh(role), status);
}

static int compare_to_role(const void *name, const void *item)
{
    return strcmp(name, (*(EtcdRole *const *)item)->name);
}

static bool lists_role(const EtcdAccounts *accounts, const char *name)
{
    return accounts->n_roles > 0 && bsearch(name, (const void *)accounts->roles, accounts->n_roles,
                                            sizeof(EtcdRole *), compare_to_role) != NULL;
}

static bool check_user(const EtcdUser *user, const EtcdAccounts *accounts, struct status *status)
{
    for (size_t i = 0; i < user->n_roles; i++) {
        if (!check_order(i > 0 ? user->roles[i - 1] : "", user->roles[i], status)) {
            return false;
        }
        if (strcmp(user->roles[i], ETCD_ROOT) != 0 && !lists_role(accounts, user->roles[i])) {
            return refuse(status, "name a role that is missing");
        }
    }
    if (user->no_password && user->password != NULL) {
        return refuse(status, "give a password to a user who takes none");
    }
    return etcd_check_name("user", user->name, status) &&
           etcd_check_password_hash(user->password, status) &&
           etcd_check_record_weight(etcd_user_weigh(user), status);
}

bool etcd_check_accounts(const EtcdAccounts *accounts, struct status *status)
{
    EtcdRealm sum = {.user_count = accounts->n_users, .role_count = accounts->n_roles};
    for (size_t i = 0; i < accounts->n_roles; i++) {
        const EtcdRole *role = accounts->roles[i];
        if (!check_role(role, status) ||
            !check_order(i > 0 ? accounts->roles[i - 1]->name : "", role->name, status)) {
            return false;
        }
        sum.weight += etcd_role_weigh(role);
    }
    bool has_root = false;
    for (size_t i = 0; i < accounts->n_users; i++) {
        const EtcdUser *user = accounts->users[i];
        if (!check_user(user, accounts, status) ||
            !check_order(i > 0 ? accounts->users[i - 1]->name : "", user->name, status)) {
            return false;
        }
        has_root |= strcmp(user->name, ETCD_ROOT) == 0 && etcd_user_has_role(user, ETCD_ROOT);
        sum.weight += etcd_user_weigh(user);
    }
    if (accounts->revision == 0 || accounts->revision > INT64_MAX / 2) {
        return refuse(status, "have no valid revision");
    }
    if (accounts->enabled && !has_root) {
        return refuse(status, "are in force, and lack a user root with the role root");
    }
    return etcd_check_realm_bounds(&sum, status);
}

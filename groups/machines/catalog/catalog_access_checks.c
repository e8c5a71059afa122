/* Checks edits of users and roles by themselves, and looks into a user's record. */
#include "groups/machines/catalog/catalog_access.h"

#include "base/password.h"
#include "base/sha256.h"
#include "groups/machines/catalog/catalog.h"

struct slice catalog_get_credential_key(const StoredCredential *credential)
{
    return credential->kind == CREDENTIAL_KIND(TOKEN) ? slice_from_field(credential->hash)
                                                      : slice_from_text(credential->name);
}

StoredCredential *catalog_find_credential(const StoredUser *user,
                                          Flotilla__Disk__V1__CredentialKind kind, const char *name)
{
    for (size_t i = 0; i < user->n_credentials; i++) {
        if (user->credentials[i]->kind == kind && strcmp(user->credentials[i]->name, name) == 0) {
            return user->credentials[i];
        }
    }
    return NULL;
}

bool catalog_has_role(const StoredUser *user, const char *role)
{
    for (size_t i = 0; i < user->n_roles; i++) {
        if (strcmp(user->roles[i], role) == 0) {
            return true;
        }
    }
    return false;
}

static bool refuse(struct status *status, const char *message)
{
    return status_fail(status, REASON_INVALID_ARGUMENT, "%s", message);
}

static bool check_count(size_t count, size_t limit, const char *what, struct status *status)
{
    return count <= limit || status_fail(status, REASON_TOO_LARGE,
                                         "there are %zu %s; give at most %zu", count, what, limit);
}

static bool check_edit(Flotilla__Disk__V1__Edit edit, struct status *status)
{
    return (edit >= ACCESS_EDIT(CREATE) && edit <= ACCESS_EDIT(DELETE)) ||
           refuse(status, "the edit is of no known kind");
}

/* ---- Users ---- */

bool catalog_check_password(struct slice password, struct status *status)
{
    return (password.size >= CATALOG_MIN_PASSWORD_BYTES &&
            password.size <= CATALOG_MAX_PASSWORD_BYTES) ||
           status_fail(status, REASON_INVALID_ARGUMENT, "a password has %d to %d bytes",
                       CATALOG_MIN_PASSWORD_BYTES, CATALOG_MAX_PASSWORD_BYTES);
}

static bool check_credential_name(const StoredCredential *credential, struct status *status)
{
    size_t size = strlen(credential->name);
    switch (credential->kind) {
    case CREDENTIAL_KIND(PASSWORD):
        return size == 0 || refuse(status, "a password has no name");
    case CREDENTIAL_KIND(TOKEN):
        return catalog_check_name("token", credential->name, status);
    case CREDENTIAL_KIND(CERTIFICATE):
        return (size > 0 && size <= CATALOG_MAX_CERTIFICATE_NAME_BYTES) ||
               status_fail(status, REASON_INVALID_ARGUMENT,
                           "a certificate's common name or URI has 1 to %d bytes",
                           CATALOG_MAX_CERTIFICATE_NAME_BYTES);
    default:
        return refuse(status, "a credential is a password, a token or a certificate");
    }
}

bool catalog_check_credential(const StoredCredential *credential, struct status *status)
{
    if (!check_credential_name(credential, status)) {
        return false;
    }
    if (credential->kind == CREDENTIAL_KIND(PASSWORD)) {
        return (credential->hash.len == PASSWORD_HASH_BYTES &&
                credential->salt.len == PASSWORD_SALT_BYTES &&
                credential->cost >= PASSWORD_MIN_COST && credential->cost <= PASSWORD_MAX_COST) ||
               refuse(status, "a password needs its hash, salt and cost; list users with hashes");
    }
    bool is_token = credential->kind == CREDENTIAL_KIND(TOKEN);
    return (credential->hash.len == (is_token ? SHA256_BYTES : 0) && credential->salt.len == 0 &&
            credential->cost == 0) ||
           refuse(status, is_token ? "a token needs its hash and no more; list users with hashes"
                                   : "a certificate has only a name");
}

static bool check_role_names(char *const *names, size_t count, struct status *status)
{
    bool valid = check_count(count, CATALOG_MAX_USER_ROLES, "roles", status);
    for (size_t i = 0; valid && i < count; i++) {
        valid = catalog_check_name("role", names[i], status);
    }
    return valid;
}

bool catalog_check_user_edit(const UserEdit *edit, struct status *status)
{
    bool valid = check_edit(edit->edit, status) && catalog_check_name("user", edit->name, status) &&
                 check_role_names(edit->removed_roles, edit->n_removed_roles, status) &&
                 check_role_names(edit->added_roles, edit->n_added_roles, status) &&
                 check_count(MAX(edit->n_removed_credentials, edit->n_added_credentials),
                             CATALOG_MAX_CREDENTIALS, "credentials", status);
    for (size_t i = 0; valid && i < edit->n_removed_credentials; i++) {
        valid = check_credential_name(edit->removed_credentials[i], status);
    }
    for (size_t i = 0; valid && i < edit->n_added_credentials; i++) {
        valid = catalog_check_credential(edit->added_credentials[i], status);
    }
    return valid;
}

/* ---- Roles ---- */

static bool check_key_prefix(const StoredGrant *grant, struct status *status)
{
    if (grant->scope != ACCESS_SCOPE(KEYSPACE)) {
        return refuse(status, "a key prefix needs a keyspace");
    }
    if ((grant->rights & RIGHT_CREATE) != 0) {
        return refuse(status, "create is for keyspaces and groups; new keys need only write");
    }
    return check_count(grant->key_prefix.len, CATALOG_MAX_KEY_PREFIX_BYTES, "bytes in a key prefix",
                       status);
}

static bool check_grant(const StoredGrant *grant, struct status *status)
{
    if (grant->rights == 0 || (grant->rights & ~(uint32_t)CATALOG_ALL_RIGHTS) != 0) {
        return refuse(status, "a grant has one or more of monitor, read, write, create and admin");
    }
    if (grant->key_prefix.len > 0 && !check_key_prefix(grant, status)) {
        return false;
    }
    switch (grant->scope) {
    case ACCESS_SCOPE(CLUSTER):
        return grant->name[0] == '\0' || refuse(status, "a grant on the cluster has no name");
    case ACCESS_SCOPE(KEYSPACE):
        return catalog_check_name("keyspace", grant->name, status);
    case ACCESS_SCOPE(GROUPS):
        return grant->name[0] == '\0' || catalog_check_name("group", grant->name, status);
    default:
        return refuse(status, "a grant is on the cluster, a keyspace or a group prefix");
    }
}

static bool check_grants(StoredGrant *const *grants, size_t count, struct status *status)
{
    bool valid = check_count(count, CATALOG_MAX_GRANTS, "grants", status);
    for (size_t i = 0; valid && i < count; i++) {
        valid = check_grant(grants[i], status);
    }
    return valid;
}

bool catalog_check_role_edit(const RoleEdit *edit, struct status *status)
{
    return check_edit(edit->edit, status) && catalog_check_name("role", edit->name, status) &&
           (strcmp(edit->name, CATALOG_ADMIN_NAME) != 0 ||
            refuse(status, "the role 'admin' is built in; use another name")) &&
           check_grants(edit->removed_grants, edit->n_removed_grants, status) &&
           check_grants(edit->added_grants, edit->n_added_grants, status);
}

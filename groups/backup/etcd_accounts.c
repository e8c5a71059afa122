/* Field by field, so that no id leaves the catalog and nothing unknown enters it. */
#include "groups/backup/etcd_accounts.h"

static Flotilla__V1__EtcdRole *view_role(const EtcdRole *stored, struct arena *arena)
{
    Flotilla__V1__EtcdRole *role = message_create(&flotilla__v1__etcd_role__descriptor, arena);
    role->name = stored->name;
    role->n_permissions = stored->n_permissions;
    role->permissions = ARENA_ARRAY(arena, Flotilla__V1__EtcdPermission *, role->n_permissions);
    for (size_t i = 0; i < role->n_permissions; i++) {
        Flotilla__V1__EtcdPermission *permission = role->permissions[i] =
            message_create(&flotilla__v1__etcd_permission__descriptor, arena);
        permission->read = (stored->permissions[i]->rights & RIGHT_READ) != 0;
        permission->write = (stored->permissions[i]->rights & RIGHT_WRITE) != 0;
        permission->key = stored->permissions[i]->key;
        permission->range_end = stored->permissions[i]->range_end;
    }
    return role;
}

static Flotilla__V1__EtcdUser *view_user(const EtcdUser *stored, struct arena *arena)
{
    Flotilla__V1__EtcdUser *user = message_create(&flotilla__v1__etcd_user__descriptor, arena);
    user->name = stored->name;
    user->roles = stored->roles;
    user->n_roles = stored->n_roles;
    user->no_password = stored->no_password;
    if (stored->password != NULL) {
        user->password = message_create(&flotilla__v1__credential__descriptor, arena);
        user->password->kind = FLOTILLA__V1__CREDENTIAL_KIND__CREDENTIAL_KIND_PASSWORD;
        user->password->hash = stored->password->hash;
        user->password->salt = stored->password->salt;
        user->password->cost = stored->password->cost;
    }
    return user;
}

Flotilla__V1__EtcdAuth *etcd_accounts_view(const EtcdAccounts *accounts, struct arena *arena)
{
    Flotilla__V1__EtcdAuth *auth = message_create(&flotilla__v1__etcd_auth__descriptor, arena);
    auth->enabled = accounts->enabled;
    auth->closed = accounts->closed;
    auth->revision = accounts->revision;
    auth->users = ARENA_ARRAY(arena, Flotilla__V1__EtcdUser *, accounts->n_users);
    for (; auth->n_users < accounts->n_users; auth->n_users++) {
        auth->users[auth->n_users] = view_user(accounts->users[auth->n_users], arena);
    }
    auth->roles = ARENA_ARRAY(arena, Flotilla__V1__EtcdRole *, accounts->n_roles);
    for (; auth->n_roles < accounts->n_roles; auth->n_roles++) {
        auth->roles[auth->n_roles] = view_role(accounts->roles[auth->n_roles], arena);
    }
    return auth;
}

static EtcdRole *translate_role(const Flotilla__V1__EtcdRole *given, struct arena *arena)
{
    EtcdRole *role = message_create(&flotilla__disk__v1__etcd_role__descriptor, arena);
    role->name = given->name;
    role->n_permissions = given->n_permissions;
    role->permissions = ARENA_ARRAY(arena, EtcdPermission *, role->n_permissions);
    for (size_t i = 0; i < role->n_permissions; i++) {
        const Flotilla__V1__EtcdPermission *asked = given->permissions[i];
        role->permissions[i] =
            message_create(&flotilla__disk__v1__etcd_permission__descriptor, arena);
        role->permissions[i]->rights =
            (asked->read ? RIGHT_READ : 0U) | (asked->write ? RIGHT_WRITE : 0U);
        role->permissions[i]->key = asked->key;
        role->permissions[i]->range_end = asked->range_end;
    }
    return role;
}

static EtcdUser *translate_user(const Flotilla__V1__EtcdUser *given, struct arena *arena)
{
    EtcdUser *user = message_create(&flotilla__disk__v1__etcd_user__descriptor, arena);
    user->name = given->name;
    user->roles = given->roles;
    user->n_roles = given->n_roles;
    user->no_password = given->no_password;
    if (given->password != NULL) {
        user->password = message_create(&flotilla__disk__v1__credential__descriptor, arena);
        user->password->kind = (Flotilla__Disk__V1__CredentialKind)given->password->kind;
        user->password->hash = given->password->hash;
        user->password->salt = given->password->salt;
        user->password->cost = given->password->cost;
    }
    return user;
}

EtcdAccounts *etcd_accounts_translate(const Flotilla__V1__EtcdAuth *given, struct arena *arena)
{
    EtcdAccounts *accounts = message_create(&flotilla__disk__v1__etcd_accounts__descriptor, arena);
    accounts->enabled = given->enabled;
    accounts->closed = given->closed;
    accounts->revision = given->revision;
    accounts->n_users = given->n_users;
    accounts->users = ARENA_ARRAY(arena, EtcdUser *, given->n_users);
    for (size_t i = 0; i < given->n_users; i++) {
        accounts->users[i] = translate_user(given->users[i], arena);
    }
    accounts->n_roles = given->n_roles;
    accounts->roles = ARENA_ARRAY(arena, EtcdRole *, given->n_roles);
    for (size_t i = 0; i < given->n_roles; i++) {
        accounts->roles[i] = translate_role(given->roles[i], arena);
    }
    return accounts;
}

/* The edits of etcd's Auth service. Each refuses what etcd does, in the same order. */
#include "groups/machines/catalog/catalog_etcd_actions.h"

struct editing {
    struct realm_store rows;
    const EtcdAuthCommand *command;
    struct arena *arena;
    EtcdRefusal refusal;
    struct status *status; /* For what etcd has no text for. */
    EtcdUser *user;        /* Those that the command names, or NULL. */
    EtcdRole *role;
};

static void refuse(struct editing *editing, EtcdRefusal refusal)
{
    editing->refusal = refusal;
}

static bool is_root(const char *name)
{
    return strcmp(name, ETCD_ROOT) == 0;
}

enum effect { GIVES, WITHDRAWS };

static void commit(struct editing *editing, enum effect effect)
{
    EtcdRealm *realm = &editing->rows.realm;
    realm->revision++;
    realm->withdrawal_count += realm->enabled && effect == WITHDRAWS;
    realm_store_save(&editing->rows);
}

/* A record of `old_weight`, or a new one for zero, is to have `weight`. */
static bool check_room(struct editing *editing, size_t old_weight, size_t weight, bool is_user)
{
    EtcdRealm after = editing->rows.realm;
    after.user_count += old_weight == 0 && is_user;
    after.role_count += old_weight == 0 && !is_user;
    after.weight += weight - old_weight;
    return etcd_check_record_weight(weight, editing->status) &&
           etcd_check_realm_bounds(&after, editing->status);
}

static void commit_user(struct editing *editing, EtcdUser *user, enum effect effect)
{
    const EtcdUser *old = editing->user;
    if (check_room(editing, old != NULL ? etcd_user_weigh(old) : 0, etcd_user_weigh(user), true)) {
        realm_store_replace_user(&editing->rows, old, user);
        commit(editing, effect);
    }
}

static void commit_role(struct editing *editing, EtcdRole *role, enum effect effect)
{
    const EtcdRole *old = editing->role;
    if (check_room(editing, old != NULL ? etcd_role_weigh(old) : 0, etcd_role_weigh(role), false)) {
        realm_store_replace_role(&editing->rows, old, role);
        commit(editing, effect);
    }
}

/* ---- The switch ---- */

static bool check_key(struct editing *editing)
{
    return editing->command->token_key.len == ETCD_TOKEN_KEY_BYTES ||
           status_fail(editing->status, REASON_INVALID_ARGUMENT, "the key for tokens is missing");
}

static void offer_key(struct editing *editing)
{
    if (check_key(editing) && editing->rows.realm.token_key.len == 0) {
        editing->rows.realm.token_key = editing->command->token_key;
        realm_store_save(&editing->rows);
    }
}

static void enable(struct editing *editing)
{
    EtcdRealm *realm = &editing->rows.realm;
    const EtcdUser *root = realm_store_find_user(&editing->rows, ETCD_ROOT);
    if (root == NULL) {
        refuse(editing, ETCD_REFUSAL(NO_ROOT_USER));
    } else if (!etcd_user_has_role(root, ETCD_ROOT)) {
        refuse(editing, ETCD_REFUSAL(NO_ROOT_ROLE));
    } else if (check_key(editing) && !realm->enabled) {
        realm->enabled = true;
        realm->token_key = editing->command->token_key;
        realm->withdrawal_count++;
        realm_store_save(&editing->rows);
    }
}

static void disable(struct editing *editing)
{
    EtcdRealm *realm = &editing->rows.realm;
    if (realm->enabled || realm->closed) {
        /* Its users prove nothing to the cluster any more. */
        realm->withdrawal_count++;
        realm->enabled = realm->closed = false;
        realm->token_key = slice_to_field(SLICE_EMPTY);
        commit(editing, GIVES);
    }
}

/* ---- Users ---- */

/* False if it is refused. */
static bool take_password(struct editing *editing, EtcdUser *user)
{
    user->password = user->no_password ? NULL : editing->command->password;
    if (user->password != NULL) {
        user->password->id = 0;
    }
    return etcd_check_password_hash(user->password, editing->status);
}

static void add_user(struct editing *editing)
{
    EtcdUser user = FLOTILLA__DISK__V1__ETCD_USER__INIT;
    user.name = editing->command->user;
    user.no_password = editing->command->no_password;
    if (user.name[0] == '\0') {
        refuse(editing, ETCD_REFUSAL(USER_EMPTY));
    } else if (editing->user != NULL) {
        refuse(editing, ETCD_REFUSAL(USER_EXISTS));
    } else if (etcd_check_name("user", user.name, editing->status) &&
               take_password(editing, &user)) {
        commit_user(editing, &user, GIVES);
    }
}

static void delete_user(struct editing *editing)
{
    if (editing->rows.realm.enabled && is_root(editing->command->user)) {
        refuse(editing, ETCD_REFUSAL(INVALID_MANAGEMENT));
    } else if (editing->user == NULL) {
        refuse(editing, ETCD_REFUSAL(USER_NOT_FOUND));
    } else {
        realm_store_replace_user(&editing->rows, editing->user, NULL);
        commit(editing, WITHDRAWS);
    }
}

static void set_password(struct editing *editing)
{
    if (editing->user == NULL) {
        refuse(editing, ETCD_REFUSAL(USER_NOT_FOUND));
        return;
    }
    EtcdUser user = *editing->user;
    if (take_password(editing, &user)) {
        commit_user(editing, &user, WITHDRAWS);
    }
}

/* A copy that has the role, or lacks it. */
static EtcdUser change_roles(const EtcdUser *old, char *role, bool has_it, struct arena *arena)
{
    EtcdUser user = *old;
    user.roles = ARENA_ARRAY(arena, char *, old->n_roles + 1);
    user.n_roles = 0;
    size_t i = 0;
    for (; i < old->n_roles && strcmp(old->roles[i], role) < 0; i++) {
        user.roles[user.n_roles++] = old->roles[i];
    }
    if (has_it) {
        user.roles[user.n_roles++] = role;
    }
    for (i += etcd_user_has_role(old, role); i < old->n_roles; i++) {
        user.roles[user.n_roles++] = old->roles[i];
    }
    return user;
}

static void grant_role(struct editing *editing)
{
    char *role = editing->command->role;
    if (editing->user == NULL) {
        refuse(editing, ETCD_REFUSAL(USER_NOT_FOUND));
    } else if (editing->role == NULL && !is_root(role)) {
        refuse(editing, ETCD_REFUSAL(ROLE_NOT_FOUND));
    } else if (!etcd_user_has_role(editing->user, role)) {
        EtcdUser user = change_roles(editing->user, role, true, editing->arena);
        commit_user(editing, &user, GIVES);
    }
}

static void revoke_role(struct editing *editing)
{
    char *role = editing->command->role;
    if (editing->rows.realm.enabled && is_root(editing->command->user) && is_root(role)) {
        refuse(editing, ETCD_REFUSAL(INVALID_MANAGEMENT));
    } else if (editing->user == NULL) {
        refuse(editing, ETCD_REFUSAL(USER_NOT_FOUND));
    } else if (!etcd_user_has_role(editing->user, role)) {
        refuse(editing, ETCD_REFUSAL(ROLE_NOT_GRANTED));
    } else {
        EtcdUser user = change_roles(editing->user, role, false, editing->arena);
        commit_user(editing, &user, WITHDRAWS);
    }
}

/* ---- Roles ---- */

static void add_role(struct editing *editing)
{
    EtcdRole role = FLOTILLA__DISK__V1__ETCD_ROLE__INIT;
    role.name = editing->command->role;
    if (role.name[0] == '\0') {
        refuse(editing, ETCD_REFUSAL(ROLE_EMPTY));
    } else if (editing->role != NULL) {
        refuse(editing, ETCD_REFUSAL(ROLE_EXISTS));
    } else if (etcd_check_name("role", role.name, editing->status)) {
        commit_role(editing, &role, GIVES);
    }
}

static void delete_role(struct editing *editing)
{
    struct realm_store *rows = &editing->rows;
    char *role = editing->command->role;
    if (rows->realm.enabled && is_root(role)) {
        refuse(editing, ETCD_REFUSAL(INVALID_MANAGEMENT));
        return;
    }
    if (editing->role == NULL) {
        refuse(editing, ETCD_REFUSAL(ROLE_NOT_FOUND));
        return;
    }
    for (const EtcdUser *holder = realm_store_next_holder(rows, role, ""); holder != NULL;
         holder = realm_store_next_holder(rows, role, holder->name)) {
        EtcdUser user = change_roles(holder, role, false, editing->arena);
        realm_store_replace_user(rows, holder, &user);
    }
    realm_store_replace_role(rows, editing->role, NULL);
    commit(editing, WITHDRAWS);
}

static bool have_same_range(const EtcdPermission *a, const EtcdPermission *b)
{
    return slice_equal(slice_from_field(a->key), slice_from_field(b->key)) &&
           slice_equal(slice_from_field(a->range_end), slice_from_field(b->range_end));
}

/* A copy with room for one more. */
static EtcdRole copy_role(const EtcdRole *old, struct arena *arena)
{
    EtcdRole role = *old;
    role.permissions = ARENA_ARRAY(arena, EtcdPermission *, old->n_permissions + 1);
    for (size_t i = 0; i < old->n_permissions; i++) {
        role.permissions[i] = old->permissions[i];
    }
    return role;
}

static void put_permission(struct editing *editing, EtcdPermission *permission)
{
    EtcdRole role = copy_role(editing->role, editing->arena);
    for (size_t i = 0; i < role.n_permissions; i++) {
        if (have_same_range(role.permissions[i], permission)) {
            bool narrows = (role.permissions[i]->rights & ~permission->rights) != 0;
            role.permissions[i] = permission;
            commit_role(editing, &role, narrows ? WITHDRAWS : GIVES);
            return;
        }
    }
    size_t place = role.n_permissions++;
    for (; place > 0 && slice_compare(slice_from_field(role.permissions[place - 1]->key),
                                      slice_from_field(permission->key)) > 0;
         place--) {
        role.permissions[place] = role.permissions[place - 1];
    }
    role.permissions[place] = permission;
    commit_role(editing, &role, GIVES);
}

static void grant_permission(struct editing *editing)
{
    EtcdPermission *permission = editing->command->permission;
    if (permission == NULL) {
        refuse(editing, ETCD_REFUSAL(PERMISSION_NOT_GIVEN));
    } else if (!etcd_permission_is_valid(permission)) {
        refuse(editing, ETCD_REFUSAL(INVALID_MANAGEMENT));
    } else if (editing->role == NULL) {
        refuse(editing, ETCD_REFUSAL(ROLE_NOT_FOUND));
    } else {
        put_permission(editing, permission);
    }
}

static void revoke_permission(struct editing *editing)
{
    const EtcdPermission *revoked = editing->command->permission;
    const EtcdRole *old = editing->role;
    if (old == NULL) {
        refuse(editing, ETCD_REFUSAL(ROLE_NOT_FOUND));
        return;
    }
    EtcdRole role = copy_role(old, editing->arena);
    role.n_permissions = 0;
    for (size_t i = 0; i < old->n_permissions; i++) {
        if (revoked == NULL || !have_same_range(old->permissions[i], revoked)) {
            role.permissions[role.n_permissions++] = old->permissions[i];
        }
    }
    if (role.n_permissions == old->n_permissions) {
        refuse(editing, ETCD_REFUSAL(PERMISSION_NOT_GRANTED));
    } else {
        commit_role(editing, &role, WITHDRAWS);
    }
}

/* ---- The command ---- */

static void (*const edits[])(struct editing *editing) = {
    [ETCD_EDIT(ENABLE)] = enable,
    [ETCD_EDIT(DISABLE)] = disable,
    [ETCD_EDIT(ADD_USER)] = add_user,
    [ETCD_EDIT(DELETE_USER)] = delete_user,
    [ETCD_EDIT(SET_PASSWORD)] = set_password,
    [ETCD_EDIT(GRANT_ROLE)] = grant_role,
    [ETCD_EDIT(REVOKE_ROLE)] = revoke_role,
    [ETCD_EDIT(ADD_ROLE)] = add_role,
    [ETCD_EDIT(DELETE_ROLE)] = delete_role,
    [ETCD_EDIT(GRANT_PERMISSION)] = grant_permission,
    [ETCD_EDIT(REVOKE_PERMISSION)] = revoke_permission,
};

/* The proposer has judged that too, but by a copy that may be behind. */
static EtcdRefusal judge_actor(const struct realm_store *rows, const EtcdAuthCommand *command)
{
    if (!rows->realm.enabled) {
        return ETCD_REFUSAL(UNSPECIFIED);
    }
    if (command->actor[0] == '\0') {
        return ETCD_REFUSAL(USER_EMPTY);
    }
    const EtcdUser *actor = realm_store_find_user(rows, command->actor);
    if (command->actor_password_id != 0 && (actor == NULL || actor->password == NULL ||
                                            actor->password->id != command->actor_password_id)) {
        return ETCD_REFUSAL(INVALID_TOKEN);
    }
    if (actor == NULL) {
        return ETCD_REFUSAL(USER_NOT_FOUND);
    }
    return etcd_user_has_role(actor, ETCD_ROOT) ? ETCD_REFUSAL(UNSPECIFIED)
                                                : ETCD_REFUSAL(PERMISSION_DENIED);
}

static void edit_as_actor(struct editing *editing, bool is_mirror)
{
    const EtcdAuthCommand *command = editing->command;
    size_t kind = command->edit;
    if (kind >= COUNT_OF(edits) || edits[kind] == NULL) {
        status_fail(editing->status, REASON_INVALID_ARGUMENT, "the edit is unknown");
    } else if (is_mirror || editing->rows.realm.closed) {
        status_fail(editing->status, REASON_PRECONDITION_FAILED,
                    "a mirror has its original's users and roles; change them there");
    } else if ((editing->refusal = judge_actor(&editing->rows, command)) ==
               ETCD_REFUSAL(UNSPECIFIED)) {
        editing->user = realm_store_find_user(&editing->rows, command->user);
        editing->role = realm_store_find_role(&editing->rows, command->role);
        edits[kind](editing);
    }
}

bool catalog_edit_etcd_auth(struct catalog_action *action)
{
    const EtcdAuthCommand *command = action->command->etcd_auth;
    const Flotilla__Disk__V1__CatalogKeyspace *keyspace =
        command != NULL ? catalog_store_get_keyspace(action->store, command->keyspace_id) : NULL;
    if (keyspace == NULL) {
        return status_fail(action->status, REASON_NOT_FOUND, "the keyspace has been deleted");
    }
    if (!keyspace->spec->etcd) {
        return status_fail(action->status, REASON_INVALID_ARGUMENT,
                           "keyspace '%s' is no etcd tenant", keyspace->name);
    }
    struct editing editing = {.rows = realm_store_open(action->store, keyspace->id),
                              .command = command,
                              .arena = action->store->arena,
                              .status = action->status};
    if (command->edit == ETCD_EDIT(COPY)) {
        return keyspace->source->mirror
                   ? catalog_copy_etcd_auth(&editing.rows, command->accounts, action->status)
                   : status_fail(action->status, REASON_PRECONDITION_FAILED,
                                 "the mirror has been promoted, and takes no more copies");
    }
    if (command->edit == ETCD_EDIT(OPEN)) {
        disable(&editing);
    } else if (command->edit == ETCD_EDIT(OFFER_KEY)) {
        offer_key(&editing);
    } else {
        edit_as_actor(&editing, keyspace->source->mirror);
    }
    action->result->etcd_refusal = editing.refusal;
    return status_is_ok(action->status);
}

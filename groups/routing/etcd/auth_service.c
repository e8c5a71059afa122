/* etcd's Auth service: the users and roles inside one tenant. */
#include "groups/routing/etcd/auth_changes.h"
#include "groups/routing/etcd/auth_login.h"
#include "groups/routing/etcd/identity.h"
#include "groups/routing/etcd/methods.h"
#include "groups/routing/etcd/permits.h"
#include "groups/routing/router_parts.h"

#define PERMISSION_TYPE(name) AUTHPB__PERMISSION__TYPE__##name

static const uint32_t rights_of_type[] = {
    [PERMISSION_TYPE(READ)] = RIGHT_READ,
    [PERMISSION_TYPE(WRITE)] = RIGHT_WRITE,
    [PERMISSION_TYPE(READWRITE)] = RIGHT_READ | RIGHT_WRITE,
};

/* ---- Changes ---- */

static void change(struct etcd_call *call, Flotilla__Disk__V1__EtcdEdit edit, char *user,
                   char *role)
{
    EtcdAuthCommand *command = etcd_auth_begin_change(call, edit, user, role);
    if (command != NULL) {
        etcd_auth_commit_change(call, command);
    }
}

static void handle_enable(struct etcd_call *call)
{
    EtcdAuthCommand *command = etcd_auth_begin_change(call, ETCD_EDIT(ENABLE), "", "");
    if (command != NULL) {
        command->token_key = etcd_token_draw_key(call->routed.router, call->routed.arena);
        etcd_auth_commit_change(call, command);
    }
}

static void handle_disable(struct etcd_call *call)
{
    change(call, ETCD_EDIT(DISABLE), "", "");
}

static void refuse_hashed_password(struct etcd_call *call)
{
    route_refuse(&call->routed, REASON_VERSION_UNSUPPORTED,
                 "hashedPassword is not supported, since passwords are not kept with bcrypt; send "
                 "the password itself");
}

static void handle_user_add(struct etcd_call *call)
{
    const Etcdserverpb__AuthUserAddRequest *add = etcd_get_request(call);
    EtcdAuthCommand *command = etcd_auth_begin_change(call, ETCD_EDIT(ADD_USER), add->name, "");
    if (command == NULL) {
        return;
    }
    command->no_password = add->options != NULL && add->options->no_password;
    if (command->no_password) {
        etcd_auth_commit_change(call, command);
    } else if (add->password[0] == '\0' && add->hashedpassword[0] != '\0') {
        refuse_hashed_password(call);
    } else {
        etcd_auth_commit_with_password(call, command, add->password);
    }
}

/* As in etcd, a change to the empty password leaves the user with none. */
static void handle_user_change_password(struct etcd_call *call)
{
    const Etcdserverpb__AuthUserChangePasswordRequest *asked = etcd_get_request(call);
    EtcdAuthCommand *command =
        etcd_auth_begin_change(call, ETCD_EDIT(SET_PASSWORD), asked->name, "");
    if (command == NULL) {
        return;
    }
    if (asked->password[0] != '\0') {
        etcd_auth_commit_with_password(call, command, asked->password);
    } else if (asked->hashedpassword[0] != '\0') {
        refuse_hashed_password(call);
    } else {
        etcd_auth_commit_change(call, command);
    }
}

static void handle_user_delete(struct etcd_call *call)
{
    const Etcdserverpb__AuthUserDeleteRequest *request = etcd_get_request(call);
    change(call, ETCD_EDIT(DELETE_USER), request->name, "");
}

static void handle_user_grant_role(struct etcd_call *call)
{
    const Etcdserverpb__AuthUserGrantRoleRequest *request = etcd_get_request(call);
    change(call, ETCD_EDIT(GRANT_ROLE), request->user, request->role);
}

static void handle_user_revoke_role(struct etcd_call *call)
{
    const Etcdserverpb__AuthUserRevokeRoleRequest *request = etcd_get_request(call);
    change(call, ETCD_EDIT(REVOKE_ROLE), request->name, request->role);
}

static void handle_role_add(struct etcd_call *call)
{
    const Etcdserverpb__AuthRoleAddRequest *request = etcd_get_request(call);
    change(call, ETCD_EDIT(ADD_ROLE), "", request->name);
}

static void handle_role_delete(struct etcd_call *call)
{
    const Etcdserverpb__AuthRoleDeleteRequest *request = etcd_get_request(call);
    change(call, ETCD_EDIT(DELETE_ROLE), "", request->role);
}

static void change_permission(struct etcd_call *call, Flotilla__Disk__V1__EtcdEdit edit, char *role,
                              const Authpb__Permission *asked)
{
    EtcdAuthCommand *command = etcd_auth_begin_change(call, edit, "", role);
    if (command == NULL) {
        return;
    }
    struct status status;
    if (asked != NULL &&
        !etcd_check_record_weight(asked->key.len + asked->range_end.len, &status)) {
        route_fail(&call->routed, &status);
        return;
    }
    if (asked != NULL) {
        size_t type = (size_t)asked->permtype;
        command->permission =
            message_create(&flotilla__disk__v1__etcd_permission__descriptor, call->routed.arena);
        command->permission->rights = type < COUNT_OF(rights_of_type) ? rights_of_type[type] : 0;
        command->permission->key = asked->key;
        command->permission->range_end = asked->range_end;
    }
    etcd_auth_commit_change(call, command);
}

static void handle_role_grant_permission(struct etcd_call *call)
{
    const Etcdserverpb__AuthRoleGrantPermissionRequest *request = etcd_get_request(call);
    change_permission(call, ETCD_EDIT(GRANT_PERMISSION), request->name, request->perm);
}

static void handle_role_revoke_permission(struct etcd_call *call)
{
    const Etcdserverpb__AuthRoleRevokePermissionRequest *request = etcd_get_request(call);
    change_permission(call, ETCD_EDIT(REVOKE_PERMISSION), request->role,
                      &(Authpb__Permission){.key = request->key, .range_end = request->range_end});
}

/* ---- Questions. Each catches up with the catalog, and asks the shard for its header. ---- */

static const struct realm *get_realm(const struct etcd_call *call)
{
    return realms_get(&call->routed.router->realms, call->visitor.keyspace_id);
}

/* NULL unless it is one of the tenant's users. */
static const EtcdUser *get_asker(const struct etcd_call *call)
{
    const struct realm_user *user = etcd_user_find(get_realm(call), call->visitor.user);
    return user != NULL ? user->record : NULL;
}

/* False if the call was refused. */
static bool admit(struct etcd_call *call, bool is_about_asker)
{
    struct status status;
    bool is_permitted = (is_about_asker ? etcd_permits_user : etcd_permits_administration)(
        call->routed.router, &call->visitor, &status);
    if (!is_permitted) {
        route_fail(&call->routed, &status);
    }
    return is_permitted;
}

static void answer_status(struct etcd_call *call, const struct etcd_answer *answer)
{
    if (admit(call, false)) {
        const struct realm *realm = get_realm(call);
        EtcdRealm record = realm != NULL ? *realm->record : etcd_realm_make_default();
        Etcdserverpb__AuthStatusResponse response = ETCDSERVERPB__AUTH_STATUS_RESPONSE__INIT;
        response.enabled = record.enabled;
        response.authrevision = record.revision;
        etcd_succeed(call, &response.base, answer->header);
    }
}

static void answer_user_get(struct etcd_call *call, const struct etcd_answer *answer)
{
    const Etcdserverpb__AuthUserGetRequest *request = etcd_get_request(call);
    const struct realm_user *user = realm_find_user(get_realm(call), request->name);
    const EtcdUser *asker = get_asker(call);
    if (!admit(call, asker != NULL && strcmp(asker->name, request->name) == 0)) {
        return;
    }
    if (user == NULL) {
        etcd_refuse(call, ETCD_USER_NOT_FOUND);
        return;
    }
    Etcdserverpb__AuthUserGetResponse response = ETCDSERVERPB__AUTH_USER_GET_RESPONSE__INIT;
    response.roles = user->record->roles;
    response.n_roles = user->record->n_roles;
    etcd_succeed(call, &response.base, answer->header);
}

static Authpb__Permission *view_permission(const EtcdPermission *stored, struct arena *arena)
{
    Authpb__Permission *permission = message_create(&authpb__permission__descriptor, arena);
    permission->permtype = stored->rights == RIGHT_READ    ? PERMISSION_TYPE(READ)
                           : stored->rights == RIGHT_WRITE ? PERMISSION_TYPE(WRITE)
                                                           : PERMISSION_TYPE(READWRITE);
    permission->key = stored->key;
    permission->range_end = stored->range_end;
    return permission;
}

static void answer_role_get(struct etcd_call *call, const struct etcd_answer *answer)
{
    const Etcdserverpb__AuthRoleGetRequest *request = etcd_get_request(call);
    const EtcdUser *asker = get_asker(call);
    if (!admit(call, asker != NULL && etcd_user_has_role(asker, request->role))) {
        return;
    }
    const EtcdRole *role = realm_find_role(get_realm(call), request->role);
    if (role == NULL) {
        etcd_refuse(call, ETCD_ROLE_NOT_FOUND);
        return;
    }
    const EtcdPermission everything = {.rights = RIGHT_READ | RIGHT_WRITE,
                                       .range_end = slice_to_field(slice_make("", 1))};
    bool is_root = strcmp(role->name, ETCD_ROOT) == 0;
    struct arena *arena = call->routed.arena;
    Etcdserverpb__AuthRoleGetResponse response = ETCDSERVERPB__AUTH_ROLE_GET_RESPONSE__INIT;
    response.n_perm = is_root ? 1 : role->n_permissions;
    response.perm = ARENA_ARRAY(arena, Authpb__Permission *, response.n_perm);
    for (size_t i = 0; i < response.n_perm; i++) {
        response.perm[i] = view_permission(is_root ? &everything : role->permissions[i], arena);
    }
    etcd_succeed(call, &response.base, answer->header);
}

static void answer_user_list(struct etcd_call *call, const struct etcd_answer *answer)
{
    if (admit(call, false)) {
        const EtcdAccounts *all = realm_list_accounts(get_realm(call), call->routed.arena);
        Etcdserverpb__AuthUserListResponse response = ETCDSERVERPB__AUTH_USER_LIST_RESPONSE__INIT;
        response.users = ARENA_ARRAY(call->routed.arena, char *, all->n_users);
        for (; response.n_users < all->n_users; response.n_users++) {
            response.users[response.n_users] = all->users[response.n_users]->name;
        }
        etcd_succeed(call, &response.base, answer->header);
    }
}

static void answer_role_list(struct etcd_call *call, const struct etcd_answer *answer)
{
    if (admit(call, false)) {
        const EtcdAccounts *all = realm_list_accounts(get_realm(call), call->routed.arena);
        Etcdserverpb__AuthRoleListResponse response = ETCDSERVERPB__AUTH_ROLE_LIST_RESPONSE__INIT;
        response.roles = ARENA_ARRAY(call->routed.arena, char *, all->n_roles);
        for (; response.n_roles < all->n_roles; response.n_roles++) {
            response.roles[response.n_roles] = all->roles[response.n_roles]->name;
        }
        etcd_succeed(call, &response.base, answer->header);
    }
}

static void ask(struct etcd_call *call, etcd_receiver *answer)
{
    if (route_require_current_catalog(&call->routed)) {
        etcd_ask(call, &(struct etcd_question){.receive = answer});
    }
}

static void handle_status(struct etcd_call *call)
{
    ask(call, answer_status);
}

static void handle_user_get(struct etcd_call *call)
{
    ask(call, answer_user_get);
}

static void handle_user_list(struct etcd_call *call)
{
    ask(call, answer_user_list);
}

static void handle_role_get(struct etcd_call *call)
{
    ask(call, answer_role_get);
}

static void handle_role_list(struct etcd_call *call)
{
    ask(call, answer_role_list);
}

#define METHOD(name, json, stem, effect)                                                   \
    {                                                                                      \
        ETCD_METHOD("Auth/" name, "auth/" json, auth_##stem), ETCD_##effect, handle_##stem \
    }

static const struct etcd_method methods[] = {
    {ETCD_METHOD("Auth/Authenticate", "auth/authenticate", authenticate), ETCD_READS,
     etcd_auth_log_in, .needs_no_proof = true},
    METHOD("AuthEnable", "enable", enable, WRITES),
    METHOD("AuthDisable", "disable", disable, WRITES),
    METHOD("AuthStatus", "status", status, READS),
    METHOD("UserAdd", "user/add", user_add, WRITES),
    METHOD("UserGet", "user/get", user_get, READS),
    METHOD("UserList", "user/list", user_list, READS),
    METHOD("UserDelete", "user/delete", user_delete, WRITES),
    METHOD("UserChangePassword", "user/changepw", user_change_password, WRITES),
    METHOD("UserGrantRole", "user/grant", user_grant_role, WRITES),
    METHOD("UserRevokeRole", "user/revoke", user_revoke_role, WRITES),
    METHOD("RoleAdd", "role/add", role_add, WRITES),
    METHOD("RoleGet", "role/get", role_get, READS),
    METHOD("RoleList", "role/list", role_list, READS),
    METHOD("RoleDelete", "role/delete", role_delete, WRITES),
    METHOD("RoleGrantPermission", "role/grant", role_grant_permission, WRITES),
    METHOD("RoleRevokePermission", "role/revoke", role_revoke_permission, WRITES),
};

const struct etcd_service etcd_auth_service = {methods, COUNT_OF(methods)};

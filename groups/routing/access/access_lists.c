/* GetCaller, ListUsers and ListRoles, from this node's copy of the catalog. */
#include "groups/routing/access/access_routes.h"

#include "groups/routing/access/access.h"
#include "groups/routing/admin_pages.h"
#include "groups/routing/admin_survey.h"
#include "groups/routing/router_parts.h"

/* The views borrow from the records. */

static Flotilla__V1__User *view_user(const StoredUser *user, bool with_hashes, struct arena *arena)
{
    Flotilla__V1__User *view = message_create(&flotilla__v1__user__descriptor, arena);
    view->name = user->name;
    view->roles = user->roles;
    view->n_roles = user->n_roles;
    view->credentials = ARENA_ARRAY(arena, Flotilla__V1__Credential *, user->n_credentials);
    for (size_t i = 0; i < user->n_credentials; i++) {
        const StoredCredential *stored = user->credentials[i];
        Flotilla__V1__Credential *credential =
            message_create(&flotilla__v1__credential__descriptor, arena);
        credential->kind = (Flotilla__V1__CredentialKind)stored->kind;
        credential->name = stored->name;
        if (with_hashes) {
            credential->hash = stored->hash;
            credential->salt = stored->salt;
            credential->cost = stored->cost;
        }
        view->credentials[view->n_credentials++] = credential;
    }
    return view;
}

static Flotilla__V1__Grant *view_grant(const StoredGrant *grant, struct arena *arena)
{
    Flotilla__V1__Grant *view = message_create(&flotilla__v1__grant__descriptor, arena);
    view->rights = ARENA_ARRAY(arena, Flotilla__V1__Right, FLOTILLA__V1__RIGHT__RIGHT_ADMIN);
    for (Flotilla__V1__Right right = FLOTILLA__V1__RIGHT__RIGHT_MONITOR;
         right <= FLOTILLA__V1__RIGHT__RIGHT_ADMIN; right++) {
        if ((grant->rights & 1U << right) != 0) {
            view->rights[view->n_rights++] = right;
        }
    }
    if (grant->scope == ACCESS_SCOPE(CLUSTER)) {
        view->scope_case = FLOTILLA__V1__GRANT__SCOPE_CLUSTER;
        view->cluster = true;
    } else if (grant->scope == ACCESS_SCOPE(KEYSPACE)) {
        view->scope_case = FLOTILLA__V1__GRANT__SCOPE_KEYSPACE;
        view->keyspace = grant->name;
        view->key_prefix = grant->key_prefix;
    } else {
        view->scope_case = FLOTILLA__V1__GRANT__SCOPE_GROUP_PREFIX;
        /* protobuf-c leaves its own empty string out, even from a oneof. */
        view->group_prefix = arena_string(arena, grant->name);
    }
    return view;
}

static Flotilla__V1__AccessRole *view_role(const StoredRole *role, struct arena *arena)
{
    Flotilla__V1__AccessRole *view = message_create(&flotilla__v1__access_role__descriptor, arena);
    view->name = role->name;
    view->grants = ARENA_ARRAY(arena, Flotilla__V1__Grant *, role->n_grants);
    for (size_t i = 0; i < role->n_grants; i++) {
        view->grants[view->n_grants++] = view_grant(role->grants[i], arena);
    }
    return view;
}

static Flotilla__V1__AccessRole *view_admin_role(struct arena *arena)
{
    StoredGrant grant = {.rights = RIGHT_ADMIN, .scope = ACCESS_SCOPE(CLUSTER)};
    return view_role(&(StoredRole){.name = CATALOG_ADMIN_NAME,
                                   .grants = (StoredGrant *[]){&grant},
                                   .n_grants = 1},
                     arena);
}

void route_access_get_caller(struct route_call *call)
{
    Flotilla__V1__GetCallerResponse response = FLOTILLA__V1__GET_CALLER_RESPONSE__INIT;
    response.authentication_enabled = access_is_enforced(call->router);
    response.cluster_id = route_get_cluster_id(call);
    const StoredUser *user = access_get_user(call->router, call->caller);
    if (user != NULL) {
        response.user = view_user(user, false, call->arena);
        response.roles = ARENA_ARRAY(call->arena, Flotilla__V1__AccessRole *, user->n_roles);
    }
    size_t used_bytes = 0;
    for (size_t i = 0; user != NULL && i < user->n_roles; i++) {
        const StoredRole *role = accounts_find_role(&call->router->accounts, user->roles[i]);
        Flotilla__V1__AccessRole *view =
            role != NULL ? view_role(role, call->arena) : view_admin_role(call->arena);
        if (page_has_room(&view->base, &used_bytes)) {
            response.roles[response.n_roles++] = view;
        }
    }
    route_succeed(call, &response.base);
}

void route_access_list_users(struct route_call *call)
{
    const Flotilla__V1__ListUsersRequest *request = (const void *)call->request;
    const char *last_name = NULL;
    if (!page_read_name_token(call, request->page_token, &last_name) ||
        !survey_prefer_current_catalog(call)) {
        return;
    }
    const struct accounts *accounts = &call->router->accounts;
    size_t limit = page_limit_items(request->page_size);
    size_t used_bytes = 0;
    Flotilla__V1__ListUsersResponse response = FLOTILLA__V1__LIST_USERS_RESPONSE__INIT;
    response.users = ARENA_ARRAY(call->arena, Flotilla__V1__User *, limit);
    for (const StoredUser *user = accounts_next_user(accounts, last_name); user != NULL;
         user = accounts_next_user(accounts, user->name)) {
        Flotilla__V1__User *view = view_user(user, request->with_hashes, call->arena);
        if (response.n_users == limit || !page_has_room(&view->base, &used_bytes)) {
            response.next_page_token =
                page_make_token(call, response.users[response.n_users - 1]->name);
            break;
        }
        response.users[response.n_users++] = view;
    }
    response.stale = call->catalog_stale;
    route_succeed(call, &response.base);
}

void route_access_list_roles(struct route_call *call)
{
    const Flotilla__V1__ListRolesRequest *request = (const void *)call->request;
    const char *last_name = NULL;
    if (!page_read_name_token(call, request->page_token, &last_name) ||
        !survey_prefer_current_catalog(call)) {
        return;
    }
    const struct accounts *accounts = &call->router->accounts;
    size_t limit = page_limit_items(request->page_size);
    size_t used_bytes = 0;
    Flotilla__V1__ListRolesResponse response = FLOTILLA__V1__LIST_ROLES_RESPONSE__INIT;
    response.roles = ARENA_ARRAY(call->arena, Flotilla__V1__AccessRole *, limit);
    for (const StoredRole *role = accounts_next_role(accounts, last_name); role != NULL;
         role = accounts_next_role(accounts, role->name)) {
        Flotilla__V1__AccessRole *view = view_role(role, call->arena);
        if (response.n_roles == limit || !page_has_room(&view->base, &used_bytes)) {
            response.next_page_token =
                page_make_token(call, response.roles[response.n_roles - 1]->name);
            break;
        }
        response.roles[response.n_roles++] = view;
    }
    response.stale = call->catalog_stale;
    route_succeed(call, &response.base);
}

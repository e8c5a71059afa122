/* The methods that change roles. */
#include "groups/machines/catalog/catalog_access.h"
#include "groups/routing/access/access_change.h"
#include "groups/routing/access/access_routes.h"
#include "groups/routing/route_call.h"

/* What is unknown becomes something that the check refuses. */
static StoredGrant *read_grant(const Flotilla__V1__Grant *asked, struct arena *arena)
{
    StoredGrant *grant = message_create(&flotilla__disk__v1__grant__descriptor, arena);
    for (size_t i = 0; i < asked->n_rights; i++) {
        uint32_t number = (uint32_t)asked->rights[i];
        grant->rights |= 1U << (number <= FLOTILLA__V1__RIGHT__RIGHT_ADMIN ? number : 0);
    }
    grant->key_prefix = asked->key_prefix;
    if (asked->scope_case == FLOTILLA__V1__GRANT__SCOPE_CLUSTER && asked->cluster) {
        grant->scope = ACCESS_SCOPE(CLUSTER);
    } else if (asked->scope_case == FLOTILLA__V1__GRANT__SCOPE_KEYSPACE) {
        grant->scope = ACCESS_SCOPE(KEYSPACE);
        grant->name = asked->keyspace;
    } else if (asked->scope_case == FLOTILLA__V1__GRANT__SCOPE_GROUP_PREFIX) {
        grant->scope = ACCESS_SCOPE(GROUPS);
        grant->name = asked->group_prefix;
    }
    return grant;
}

static StoredGrant **read_grants(Flotilla__V1__Grant *const *asked, size_t count,
                                 struct arena *arena)
{
    StoredGrant **grants = ARENA_ARRAY(arena, StoredGrant *, count);
    for (size_t i = 0; i < count; i++) {
        grants[i] = read_grant(asked[i], arena);
    }
    return grants;
}

static void submit(struct route_call *call, Flotilla__Disk__V1__Edit kind,
                   const Flotilla__V1__UpdateRoleRequest *asked, void *response)
{
    RoleEdit edit = FLOTILLA__DISK__V1__ROLE_EDIT__INIT;
    edit.name = asked->name;
    edit.edit = kind;
    edit.added_grants = read_grants(asked->grant, asked->n_grant, call->arena);
    edit.n_added_grants = asked->n_grant;
    edit.removed_grants = read_grants(asked->revoke, asked->n_revoke, call->arena);
    edit.n_removed_grants = asked->n_revoke;
    struct status status;
    if (!catalog_check_role_edit(&edit, &status)) {
        route_fail(call, &status);
        return;
    }
    Flotilla__Disk__V1__AccessCommand command = FLOTILLA__DISK__V1__ACCESS_COMMAND__INIT;
    command.action_case = FLOTILLA__DISK__V1__ACCESS_COMMAND__ACTION_ROLE;
    command.role = &edit;
    access_change_submit(call, &command, response);
}

static void submit_whole(struct route_call *call, Flotilla__Disk__V1__Edit kind,
                         const Flotilla__V1__AccessRole *role, void *response)
{
    if (role == NULL) {
        route_refuse(call, REASON_INVALID_ARGUMENT, "the role is missing");
        return;
    }
    submit(call, kind,
           &(Flotilla__V1__UpdateRoleRequest){
               .name = role->name, .grant = role->grants, .n_grant = role->n_grants},
           response);
}

void route_access_create_role(struct route_call *call)
{
    const Flotilla__V1__CreateRoleRequest *request = (const void *)call->request;
    submit_whole(call, ACCESS_EDIT(CREATE), request->role, ACCESS_RESPONSE(call, create_role));
}

void route_access_put_role(struct route_call *call)
{
    const Flotilla__V1__PutRoleRequest *request = (const void *)call->request;
    submit_whole(call, ACCESS_EDIT(REPLACE), request->role, ACCESS_RESPONSE(call, put_role));
}

void route_access_update_role(struct route_call *call)
{
    submit(call, ACCESS_EDIT(UPDATE), (const void *)call->request,
           ACCESS_RESPONSE(call, update_role));
}

void route_access_delete_role(struct route_call *call)
{
    const Flotilla__V1__DeleteRoleRequest *request = (const void *)call->request;
    submit(call, ACCESS_EDIT(DELETE), &(Flotilla__V1__UpdateRoleRequest){.name = request->name},
           ACCESS_RESPONSE(call, delete_role));
}

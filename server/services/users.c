/* The methods of flotilla.v1.Admin on users and roles. */
#include "groups/routing/access/access_routes.h"
#include "groups/routing/etcd/auth_routes.h"
#include "server/services/gateway.h"

#define ROUTE(method, name, effect)                                                 \
    {                                                                               \
        "/flotilla.v1.Admin/" #method, &flotilla__v1__##name##_request__descriptor, \
            route_access_##name, ROUTE_##effect                                     \
    }

static const struct route routes[] = {
    ROUTE(GetCaller, get_caller, READS),
    ROUTE(EnableAuthentication, enable_authentication, WRITES),
    ROUTE(CreateUser, create_user, WRITES),
    ROUTE(UpdateUser, update_user, WRITES),
    ROUTE(PutUser, put_user, WRITES),
    ROUTE(DeleteUser, delete_user, WRITES),
    ROUTE(ListUsers, list_users, READS),
    ROUTE(ChangePassword, change_password, WRITES),
    ROUTE(CreateToken, create_token, WRITES),
    ROUTE(RevokeToken, revoke_token, WRITES),
    ROUTE(CreateRole, create_role, WRITES),
    ROUTE(UpdateRole, update_role, WRITES),
    ROUTE(PutRole, put_role, WRITES),
    ROUTE(DeleteRole, delete_role, WRITES),
    ROUTE(ListRoles, list_roles, READS),
    {"/flotilla.v1.Admin/DisableEtcdAuth", &flotilla__v1__disable_etcd_auth_request__descriptor,
     route_etcd_disable_auth, ROUTE_WRITES},
};

void users_service_add(struct gateway *gateway)
{
    gateway_add_routes(gateway, routes, COUNT_OF(routes));
}

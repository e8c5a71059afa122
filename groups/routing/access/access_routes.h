/* The Admin methods on users and roles. */
#pragma once

#include "flotilla/v1/access.pb-c.h"
#include "groups/routing/router.h"

route_handler route_access_get_caller, route_access_list_users, route_access_list_roles;

route_handler route_access_enable_authentication;

route_handler route_access_create_user, route_access_update_user, route_access_put_user,
    route_access_delete_user, route_access_change_password, route_access_create_token,
    route_access_revoke_token;

route_handler route_access_create_role, route_access_update_role, route_access_put_role,
    route_access_delete_role;

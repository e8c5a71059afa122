/* The commands on users, tokens and roles, and what they share. */
#pragma once

#include "flotilla/v1/access.pb-c.h"
#include "server/cli/admin.h"

extern const struct command auth_enable_command, auth_disable_etcd_command, whoami_command;
extern const struct command user_create_command, user_list_command, user_update_command,
    user_password_command, user_delete_command, token_create_command, token_revoke_command;
extern const struct command role_create_command, role_list_command, role_grant_command,
    role_revoke_command, role_delete_command;

/* None is repeated after an attempt that may have taken effect. */
#define ACCESS_METHOD(name, type)                                         \
    (&(const struct method){"/flotilla.v1.Admin/" #name,                  \
                            &flotilla__v1__##type##_response__descriptor, \
                            .effect = CALL_WRITES_ONCE})

/* Calls a method whose reply has `unconfirmed_nodes`, and warns of those. Returns the reply, or
 * NULL. */
const void *access_call(struct cli *cli, const struct method *method,
                        const ProtobufCMessage *request);

/* The same, and prints `done` and the first argument. */
bool access_change(struct cli *cli, const struct method *method, const ProtobufCMessage *request,
                   const char *done);

/* One row for each grant, under ROLE_TITLES. */
#define ROLE_TITLES "ROLE RIGHTS ON NAME KEY-PREFIX"
void access_add_role_rows(struct table *table, const void *role);

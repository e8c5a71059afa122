/* DisableEtcdAuth, and the parts of ReadBackup and UpdateMirror that concern a tenant's users. */
#include "groups/routing/etcd/auth_routes.h"

#include "groups/backup/etcd_accounts.h"
#include "groups/routing/access/access_change.h"
#include "groups/routing/etcd/identity.h"
#include "groups/routing/router_parts.h"

static Flotilla__Disk__V1__CatalogCommand wrap(EtcdAuthCommand *command)
{
    Flotilla__Disk__V1__CatalogCommand whole = FLOTILLA__DISK__V1__CATALOG_COMMAND__INIT;
    whole.action_case = FLOTILLA__DISK__V1__CATALOG_COMMAND__ACTION_ETCD_AUTH;
    whole.etcd_auth = command;
    return whole;
}

void etcd_auth_submit(struct route_call *call, EtcdAuthCommand *command,
                      catalog_call_handler *handler, void *context)
{
    Flotilla__Disk__V1__CatalogCommand whole = wrap(command);
    catalog_call_submit(call, &whole, handler, context);
}

void route_etcd_disable_auth(struct route_call *call)
{
    const Flotilla__V1__DisableEtcdAuthRequest *request = (const void *)call->request;
    const struct directory_keyspace *keyspace = route_find_keyspace(call, request->keyspace);
    if (keyspace == NULL) {
        return;
    }
    EtcdAuthCommand command = FLOTILLA__DISK__V1__ETCD_AUTH_COMMAND__INIT;
    command.keyspace_id = keyspace->id;
    command.edit = ETCD_EDIT(OPEN);
    Flotilla__Disk__V1__CatalogCommand whole = wrap(&command);
    access_change_spread(call, &whole, ACCESS_RESPONSE(call, disable_etcd_auth));
}

Flotilla__V1__EtcdAuth *etcd_auth_view(struct route_call *call, uint64_t keyspace_id)
{
    const struct realm *realm = realms_get(&call->router->realms, keyspace_id);
    return etcd_accounts_view(realm_list_accounts(realm, call->arena), call->arena);
}

void etcd_auth_copy(struct route_call *call, uint64_t keyspace_id,
                    const Flotilla__V1__EtcdAuth *given, catalog_call_handler *handler,
                    void *context)
{
    EtcdAuthCommand command = FLOTILLA__DISK__V1__ETCD_AUTH_COMMAND__INIT;
    command.keyspace_id = keyspace_id;
    command.edit = ETCD_EDIT(COPY);
    command.accounts = etcd_accounts_translate(given, call->arena);
    command.accounts->token_key = etcd_token_draw_key(call->router, call->arena);
    struct status status;
    if (etcd_check_accounts(command.accounts, &status)) {
        etcd_auth_submit(call, &command, handler, context);
    } else {
        route_fail(call, &status);
    }
}

/* The catalog takes an issuer's hash on trust, so it is worked out here, from the certificate. */
#include "groups/routing/tenants/selector_routes.h"

#include "base/authority.h"
#include "groups/routing/admin_lookups.h"
#include "groups/routing/admin_pages.h"
#include "groups/routing/admin_survey.h"
#include "groups/routing/admin_views.h"
#include "groups/routing/catalog_call.h"
#include "groups/routing/router_parts.h"

static bool translate_issuer(struct route_call *call, const Flotilla__V1__EtcdCertificate *asked,
                             StoredCertificate *stored, struct status *status)
{
    struct slice hash = SLICE_EMPTY;
    if (asked->issuer_hash[0] != '\0' &&
        (!page_decode_hex(asked->issuer_hash, call->arena, &hash) || hash.size != SHA256_BYTES)) {
        return status_fail(status, REASON_INVALID_ARGUMENT,
                           "an issuer's hash is %d hex digits in lower case", 2 * SHA256_BYTES);
    }
    stored->issuer_hash = slice_to_field(hash);
    struct slice text = slice_from_text(asked->issuer);
    if (text.size == 0) {
        return true;
    }
    struct authority *authority = ARENA_NEW(call->arena, struct authority);
    const char *problem = text.size > SELECTOR_MAX_ISSUER_BYTES
                              ? "is over 8 KiB"
                              : authority_read(text, call->arena, authority);
    struct slice found = slice_make(authority->key_hash, SHA256_BYTES);
    if (problem == NULL && hash.size > 0 && !slice_equal(hash, found)) {
        problem = "does not have the hash that is given with it";
    }
    stored->issuer = authority->pem;
    stored->issuer_hash = slice_to_field(found);
    return problem == NULL || status_fail(status, REASON_INVALID_ARGUMENT, "an issuer %s", problem);
}

static bool translate(struct route_call *call, const Flotilla__V1__EtcdSelectors *asked,
                      bool needs_issuers, StoredSelectors **result)
{
    *result = NULL;
    if (asked == NULL) {
        return true;
    }
    StoredSelectors *stored =
        message_create(&flotilla__disk__v1__etcd_selectors__descriptor, call->arena);
    stored->server_names = asked->server_names;
    stored->n_server_names = asked->n_server_names;
    stored->users = asked->users;
    stored->n_users = asked->n_users;
    stored->port = asked->port;
    /* One too many is enough for the refusal. */
    stored->n_certificates = MIN(asked->n_certificates, SELECTORS_PER_KIND + 1);
    stored->certificates = ARENA_ARRAY(call->arena, StoredCertificate *, stored->n_certificates);
    struct status status;
    bool sound = true;
    for (size_t i = 0; sound && i < stored->n_certificates; i++) {
        stored->certificates[i] =
            message_create(&flotilla__disk__v1__etcd_certificate__descriptor, call->arena);
        stored->certificates[i]->name = asked->certificates[i]->name;
        sound = translate_issuer(call, asked->certificates[i], stored->certificates[i], &status);
    }
    if (!sound || !catalog_check_selectors(stored, needs_issuers, &status)) {
        route_fail(call, &status);
        return false;
    }
    *result = stored;
    return true;
}

bool selectors_translate(struct route_call *call, const Flotilla__V1__EtcdSelectors *asked,
                         StoredSelectors **stored)
{
    return translate(call, asked, true, stored);
}

bool selectors_check_users(struct route_call *call, const StoredSelectors *stored)
{
    for (size_t i = 0; stored != NULL && i < stored->n_users; i++) {
        if (accounts_find_user(&call->router->accounts, stored->users[i]) == NULL) {
            route_refuse(call, REASON_NOT_FOUND, "there is no user '%s'; create it first",
                         stored->users[i]);
            return false;
        }
    }
    return true;
}

Flotilla__V1__EtcdSelectors *selectors_view(struct route_call *call, const StoredSelectors *stored,
                                            bool with_issuers)
{
    if (stored == NULL) {
        return NULL;
    }
    Flotilla__V1__EtcdSelectors *view =
        message_create(&flotilla__v1__etcd_selectors__descriptor, call->arena);
    view->server_names = stored->server_names;
    view->n_server_names = stored->n_server_names;
    view->users = stored->users;
    view->n_users = stored->n_users;
    view->port = stored->port;
    view->certificates =
        ARENA_ARRAY(call->arena, Flotilla__V1__EtcdCertificate *, stored->n_certificates);
    for (size_t i = 0; i < stored->n_certificates; i++) {
        Flotilla__V1__EtcdCertificate *certificate =
            message_create(&flotilla__v1__etcd_certificate__descriptor, call->arena);
        certificate->name = stored->certificates[i]->name;
        certificate->issuer_hash = admin_view_hex(call, stored->certificates[i]->issuer_hash);
        if (with_issuers) {
            certificate->issuer = stored->certificates[i]->issuer;
        }
        view->certificates[view->n_certificates++] = certificate;
    }
    return view;
}

static void answer_change(const struct survey *applied)
{
    struct route_call *call = applied->call;
    const Flotilla__Disk__V1__CatalogResult *result = applied->context;
    const struct directory_keyspace *keyspace =
        directory_get_keyspace(route_get_directory(call), result->id);
    if (keyspace == NULL) {
        route_refuse(call, REASON_NOT_FOUND, "the keyspace has just been deleted");
        return;
    }
    Flotilla__V1__ChangeSelectorsResponse response = FLOTILLA__V1__CHANGE_SELECTORS_RESPONSE__INIT;
    response.selectors = selectors_view(call, keyspace->selectors, true);
    route_succeed(call, &response.base);
}

static void await_change(void *context, const Flotilla__Disk__V1__CatalogResult *result,
                         struct position position)
{
    survey_await_catalog(context, position, answer_change, (void *)result);
}

void route_admin_change_selectors(struct route_call *call)
{
    const Flotilla__V1__ChangeSelectorsRequest *request = (const void *)call->request;
    Flotilla__Disk__V1__CatalogCommand__ChangeSelectors change =
        FLOTILLA__DISK__V1__CATALOG_COMMAND__CHANGE_SELECTORS__INIT;
    if (!translate(call, request->remove, false, &change.removed) ||
        !translate(call, request->add, true, &change.added) ||
        !admin_check_cluster(call, request->expected_cluster_id)) {
        return;
    }
    const struct directory_keyspace *keyspace =
        admin_find_keyspace(call, request->keyspace, request->expected_keyspace_id);
    if (keyspace == NULL || !selectors_check_users(call, change.added)) {
        return;
    }
    change.keyspace_id = keyspace->id;
    change.clears = request->clear;
    Flotilla__Disk__V1__CatalogCommand command = FLOTILLA__DISK__V1__CATALOG_COMMAND__INIT;
    command.action_case = FLOTILLA__DISK__V1__CATALOG_COMMAND__ACTION_CHANGE_SELECTORS;
    command.change_selectors = &change;
    catalog_call_submit(call, &command, await_change, call);
}

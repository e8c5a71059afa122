/* Through the calls by which an administrator would. */
#include "server/cli/backup/safeguards.h"

#include <string.h>

#include "server/cli/output.h"
#include "server/text/text.h"

/* The two kinds of name share their place. */
static bool has_tenant(const Flotilla__V1__ListTenantsResponse *present,
                       const Flotilla__V1__Tenant *tenant)
{
    for (size_t i = 0; i < present->n_tenants; i++) {
        if (present->tenants[i]->tenant_case == tenant->tenant_case &&
            strcmp(present->tenants[i]->keyspace, tenant->keyspace) == 0) {
            return true;
        }
    }
    return false;
}

static bool add_tenant(struct client *client, const Flotilla__V1__Tenant *tenant, size_t *count,
                       struct arena *arena, struct failure *failure)
{
    static const struct method method = {"/flotilla.v1.Admin/SetTenantQuota",
                                         &flotilla__v1__set_tenant_quota_response__descriptor,
                                         .effect = CALL_WRITES_REPEATABLY};
    Flotilla__V1__SetTenantQuotaRequest request = FLOTILLA__V1__SET_TENANT_QUOTA_REQUEST__INIT;
    if (tenant->tenant_case == FLOTILLA__V1__TENANT__TENANT_KEYSPACE) {
        request.tenant_case = FLOTILLA__V1__SET_TENANT_QUOTA_REQUEST__TENANT_KEYSPACE;
        request.keyspace = tenant->keyspace;
    } else if (tenant->tenant_case == FLOTILLA__V1__TENANT__TENANT_GROUP_PREFIX) {
        request.tenant_case = FLOTILLA__V1__SET_TENANT_QUOTA_REQUEST__TENANT_GROUP_PREFIX;
        request.group_prefix = tenant->group_prefix;
    }
    request.max_bytes = tenant->max_bytes;
    request.max_request_rate = tenant->max_request_rate;
    struct failure refusal = {0};
    if (client_call(client, &method, &request.base, arena, &refusal) != NULL) {
        ++*count;
    } else if (!failure_has_reason(&refusal, "NOT_FOUND")) {
        *failure = refusal;
        return false;
    }
    return true;
}

bool safeguards_restore_tenants(struct client *client, const Flotilla__V1__BackupHeader *header,
                                size_t *count, struct failure *failure)
{
    static const struct method method = {"/flotilla.v1.Admin/ListTenants",
                                         &flotilla__v1__list_tenants_response__descriptor,
                                         .effect = CALL_READS};
    if (header->n_tenants == 0) {
        return true;
    }
    struct arena arena = {0};
    Flotilla__V1__ListTenantsRequest request = FLOTILLA__V1__LIST_TENANTS_REQUEST__INIT;
    const Flotilla__V1__ListTenantsResponse *present =
        client_call(client, &method, &request.base, &arena, failure);
    bool ok = present != NULL &&
              (!present->stale || failure_set(failure, "NO_QUORUM", "the catalog has no quorum"));
    for (size_t i = 0; ok && i < header->n_tenants; i++) {
        ok = has_tenant(present, header->tenants[i]) ||
             add_tenant(client, header->tenants[i], count, &arena, failure);
    }
    arena_free(&arena);
    return ok;
}

bool safeguards_restore_witnesses(struct client *client, const Flotilla__V1__BackupHeader *header,
                                  size_t *count, struct failure *failure)
{
    static const struct method method = {"/flotilla.v1.Witnesses/AddWitness",
                                         &flotilla__v1__add_witness_response__descriptor,
                                         .effect = CALL_WRITES_REPEATABLY};
    struct arena arena = {0};
    bool ok = true;
    for (size_t i = 0; ok && i < header->n_witnesses; i++) {
        Flotilla__V1__AddWitnessRequest request = FLOTILLA__V1__ADD_WITNESS_REQUEST__INIT;
        request.witness = header->witnesses[i];
        struct failure refusal = {0};
        const Flotilla__V1__AddWitnessResponse *reply =
            client_call(client, &method, &request.base, &arena, &refusal);
        *count += reply != NULL && !reply->already_existed;
        ok = reply != NULL || failure_has_reason(&refusal, "ALREADY_EXISTS");
        if (!ok) {
            *failure = refusal;
        }
    }
    arena_free(&arena);
    return ok;
}

size_t safeguards_count_selectors(const Flotilla__V1__EtcdSelectors *selectors)
{
    return selectors != NULL ? selectors->n_server_names + selectors->n_certificates +
                                   selectors->n_users + (selectors->port != 0)
                             : 0;
}

static Flotilla__V1__EtcdSelectors pick_selector(const Flotilla__V1__EtcdSelectors *all,
                                                 size_t position)
{
    Flotilla__V1__EtcdSelectors one = FLOTILLA__V1__ETCD_SELECTORS__INIT;
    size_t first_user = all->n_server_names + all->n_certificates;
    if (position < all->n_server_names) {
        one.server_names = all->server_names + position;
        one.n_server_names = 1;
    } else if (position < first_user) {
        one.certificates = all->certificates + (position - all->n_server_names);
        one.n_certificates = 1;
    } else if (position < first_user + all->n_users) {
        one.users = all->users + (position - first_user);
        one.n_users = 1;
    } else {
        one.port = all->port;
    }
    return one;
}

bool safeguards_restore_selectors(struct client *client, const char *keyspace,
                                  const Flotilla__V1__EtcdSelectors *selectors, size_t *count,
                                  struct failure *failure)
{
    static const struct method method = {"/flotilla.v1.Admin/ChangeSelectors",
                                         &flotilla__v1__change_selectors_response__descriptor,
                                         .effect = CALL_WRITES_REPEATABLY};
    struct arena arena = {0};
    bool ok = true;
    for (size_t i = 0; ok && i < safeguards_count_selectors(selectors); i++) {
        Flotilla__V1__EtcdSelectors one = pick_selector(selectors, i);
        Flotilla__V1__ChangeSelectorsRequest request = FLOTILLA__V1__CHANGE_SELECTORS_REQUEST__INIT;
        request.keyspace = (char *)keyspace;
        request.add = &one;
        struct failure refusal = {0};
        if (client_call(client, &method, &request.base, &arena, &refusal) != NULL) {
            ++*count;
        } else if (failure_has_reason(&refusal, "ALREADY_EXISTS") ||
                   failure_has_reason(&refusal, "NOT_FOUND")) {
            output_note("left out a selector of '%s': %s", keyspace,
                        text_escape(slice_from_text(refusal.message), &arena));
        } else {
            *failure = refusal;
            ok = false;
        }
    }
    arena_free(&arena);
    return ok;
}

/* `tenant quota` and `tenant list`. */
#include <inttypes.h>

#include "base/quantity.h"
#include "server/cli/admin.h"
#include "server/cli/commands.h"
#include "server/cli/output.h"

struct quota_options {
    const char *keyspace;
    const char *group_prefix;
    uint64_t max_bytes;
    uint64_t max_rate;
    struct preconditions expected;
};

static bool run_quota(struct cli *cli, const void *untyped)
{
    static const struct method method = {"/flotilla.v1.Admin/SetTenantQuota",
                                         &flotilla__v1__set_tenant_quota_response__descriptor,
                                         .effect = CALL_WRITES_REPEATABLY};
    const struct quota_options *options = untyped;
    if ((options->keyspace == NULL) == (options->group_prefix == NULL)) {
        return CLI_FAIL_USAGE(cli, "name the tenant with either --keyspace or --group-prefix");
    }
    Flotilla__V1__SetTenantQuotaRequest request = FLOTILLA__V1__SET_TENANT_QUOTA_REQUEST__INIT;
    if (options->keyspace != NULL) {
        request.tenant_case = FLOTILLA__V1__SET_TENANT_QUOTA_REQUEST__TENANT_KEYSPACE;
        request.keyspace = (char *)options->keyspace;
    } else {
        request.tenant_case = FLOTILLA__V1__SET_TENANT_QUOTA_REQUEST__TENANT_GROUP_PREFIX;
        request.group_prefix = (char *)options->group_prefix;
    }
    request.max_bytes = options->max_bytes;
    request.max_request_rate = options->max_rate;
    if (!preconditions_parse_cluster(cli, &options->expected, &request.expected_cluster_id)) {
        return false;
    }
    const ProtobufCMessage *reply = cli_call(cli, &method, &request.base);
    if (reply != NULL && !output_as_json(cli, reply)) {
        printf("size: %s\n",
               options->max_bytes != 0 ? quantity_format_size(options->max_bytes).text : "any");
        if (options->max_rate != 0) {
            printf("rate: %" PRIu64 " requests a second at each node\n", options->max_rate);
        } else {
            puts("rate: any");
        }
    }
    return reply != NULL;
}

static const struct flag quota_flags[] = {
    {"keyspace", FLAG_TEXT, offsetof(struct quota_options, keyspace), "NAME",
     "The tenant is this keyspace", .letter = 'k'},
    {"group-prefix", FLAG_TEXT, offsetof(struct quota_options, group_prefix), "TEXT",
     .help = "The tenant is the log groups whose names start with this"},
    {"size", FLAG_SIZE, offsetof(struct quota_options, max_bytes), "SIZE",
     .help = "Refuse writes that add data beyond this size"},
    {"rate", FLAG_NUMBER, offsetof(struct quota_options, max_rate), "N",
     .help = "Refuse requests beyond this many a second, at each node"},
    EXPECT_CLUSTER_FLAG(struct quota_options),
    {0},
};

const struct command tenant_quota_command = {
    .name = "tenant quota",
    .arguments = "",
    .summary = "Bound the size and the request rate of a keyspace or of some groups",
    .details = "It replaces both bounds: one that is left out is lifted.",
    .examples = "flotilla tenant quota --keyspace users --size 10GiB --rate 5000\n"
                "flotilla tenant quota --group-prefix shop- --size 1GiB",
    .flags = quota_flags,
    .options_size = sizeof(struct quota_options),
    .run = run_quota,
};

static void add_tenant_row(struct table *table, const void *item)
{
    const Flotilla__V1__Tenant *tenant = item;
    bool is_prefix = tenant->tenant_case == FLOTILLA__V1__TENANT__TENANT_GROUP_PREFIX;
    table_add_text(table, is_prefix ? "group-prefix" : "keyspace");
    table_add_text(table, is_prefix ? tenant->group_prefix : tenant->keyspace);
    table_add_size(table, tenant->used_bytes);
    table_add_text(table,
                   tenant->max_bytes != 0 ? quantity_format_size(tenant->max_bytes).text : "");
    if (tenant->max_request_rate != 0) {
        table_add_number(table, tenant->max_request_rate);
    } else {
        table_add_text(table, "");
    }
    const char *doubt = tenant->partial ? "not all groups answered" : "";
    table_add_text(table, tenant->full ? "full" : doubt);
}

static bool run_list(struct cli *cli, const void *options)
{
    (void)options;
    static const struct listing listing = {
        {"/flotilla.v1.Admin/ListTenants", &flotilla__v1__list_tenants_response__descriptor,
         .effect = CALL_READS},
        "tenants",
        "KIND NAME USED SIZE RATE NOTES",
        add_tenant_row,
    };
    Flotilla__V1__ListTenantsRequest request = FLOTILLA__V1__LIST_TENANTS_REQUEST__INIT;
    return admin_list(cli, &listing, &request.base);
}

const struct command tenant_list_command = {
    .name = "tenant list",
    .arguments = "",
    .summary = "List the tenants that have quotas, and how much each holds",
    .examples = "flotilla tenant list",
    .run = run_list,
};

/* The table of routes. After a change, run tests/e2e/openapi.py. */
#include "server/http/routes.h"

#include "base/macros.h"

#define NAME_SEGMENT "{name}"

static const struct http_route routes[] = {
    {"GET", "/v1/status", "GetStatus", NULL},
    {"GET", "/v1/map", "MapGroups", NULL},
    {"GET", "/v1/alarms", "ListAlarms", NULL},
    {"GET", "/v1/safety", "SafetyReport", NULL},
    {"GET", "/v1/safe-to-stop", "CheckSafeToStop", NULL},
    {"GET", "/v1/tenants", "ListTenants", NULL},
    {"POST", "/v1/tenants", "SetTenantQuota", NULL},
    {"GET", "/v1/balance", "PreviewBalance", NULL},
    {"POST", "/v1/balance", "SetBalancing", NULL},

    {"GET", "/v1/nodes", "ListNodes", NULL},
    {"DELETE", "/v1/nodes/{name}", "RemoveNode", "name"},
    {"POST", "/v1/nodes/{name}/drain", "DrainNode", "name"},
    {"POST", "/v1/nodes/{name}/clear-alarm", "ClearAlarm", "node"},

    {"GET", "/v1/groups", "ListGroups", NULL},
    {"POST", "/v1/groups", "CreateGroup", NULL},
    {"GET", "/v1/groups/{name}", "GetGroup", "name"},
    {"DELETE", "/v1/groups/{name}", "DeleteGroup", "name"},
    {"GET", "/v1/groups/{name}/entries", "ListEntries", "group"},
    {"GET", "/v1/groups/{name}/events", "ListEvents", "group"},
    {"GET", "/v1/groups/{name}/safety", "SafetyReport", "group"},
    {"POST", "/v1/groups/{name}/snapshot", "SnapshotGroup", "group"},
    {"POST", "/v1/groups/{name}/compact", "CompactGroup", "group"},
    {"POST", "/v1/groups/{name}/transfer", "TransferLeadership", "group"},
    {"POST", "/v1/groups/{name}/election", "StartElection", "group"},
    {"POST", "/v1/groups/{name}/split", "SplitShard", "group"},
    {"POST", "/v1/groups/{name}/members", "ChangeMembers", "group"},
    {"POST", "/v1/groups/{name}/placement", "SetPlacement", "group"},
    {"POST", "/v1/groups/{name}/timing", "SetTiming", "group"},
    {"POST", "/v1/groups/{name}/quota", "SetQuota", "group"},
    {"POST", "/v1/groups/{name}/clear-alarm", "ClearAlarm", "group"},

    {"GET", "/v1/keyspaces", "ListKeyspaces", NULL},
    {"POST", "/v1/keyspaces", "CreateKeyspace", NULL},
    {"GET", "/v1/keyspaces/{name}", "GetKeyspace", "name"},
    {"DELETE", "/v1/keyspaces/{name}", "DeleteKeyspace", "name"},
    {"POST", "/v1/keyspaces/{name}/split", "SplitShard", "keyspace"},
    {"POST", "/v1/keyspaces/{name}/placement", "SetPlacement", "keyspace"},
    {"POST", "/v1/keyspaces/{name}/timing", "SetTiming", "keyspace"},
    {"POST", "/v1/keyspaces/{name}/quota", "SetQuota", "keyspace"},
    {"POST", "/v1/keyspaces/{name}/selectors", "ChangeSelectors", "keyspace"},
};

static bool has_path(const struct http_route *route, const char *path, struct slice *name)
{
    const char *segment = strstr(route->path, NAME_SEGMENT);
    if (segment == NULL) {
        return strcmp(route->path, path) == 0;
    }
    size_t start = (size_t)(segment - route->path);
    if (strncmp(route->path, path, start) != 0) {
        return false;
    }
    *name = slice_make(path + start, strcspn(path + start, "/"));
    return name->size > 0 && strcmp(segment + strlen(NAME_SEGMENT), path + start + name->size) == 0;
}

const struct http_route *http_routes_find(const char *method, const char *path, struct slice *name)
{
    for (size_t i = 0; i < COUNT_OF(routes); i++) {
        if (strcmp(routes[i].method, method) == 0 && has_path(&routes[i], path, name)) {
            return &routes[i];
        }
    }
    return NULL;
}

void http_routes_list_methods(const char *path, struct buffer *methods)
{
    for (size_t i = 0; i < COUNT_OF(routes); i++) {
        struct slice name;
        if (has_path(&routes[i], path, &name)) {
            buffer_append_format(methods, "%s%s", methods->size > 0 ? ", " : "", routes[i].method);
        }
    }
}

json_t *http_routes_describe(void)
{
    json_t *list = json_array();
    for (size_t i = 0; i < COUNT_OF(routes); i++) {
        json_array_append_new(list, json_pack("{ss ss ss ss?}", "method", routes[i].method, "path",
                                              routes[i].path, "call", routes[i].call, "field",
                                              routes[i].field));
    }
    return json_pack("{so}", "routes", list);
}

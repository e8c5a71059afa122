/* A call in JSON differs from one in gRPC only by its path and its codec. */
#include "server/etcd/json.h"

#include "server/etcd/json_codec.h"

/* Each start of a path that etcd also answers under another. */
static const struct {
    const char *start;
    const char *alias;
} spellings[] = {
    {"/v3/", "/v3/"},
    {"/v3/", "/v3beta/"},
    {"/v3/lease/", "/v3/kv/lease/"},
    {"/v3/lease/", "/v3beta/kv/lease/"},
};

/* A page of any site can make a browser post to this port, from inside its network and with its
 * certificate. Browsers then always send this header, and other programs do not. */
static void handle_call(struct rpc_call *call, void *context)
{
    static const struct rpc_status from_page = {RPC_PERMISSION_DENIED, NULL,
                                                "a web page cannot call this port"};
    const struct rpc_method *served = context;
    struct slice origin;
    if (rpc_call_find_metadata(call, "origin", 0, &origin)) {
        rpc_call_fail(call, &from_page);
    } else {
        served->handler(call, served->context);
    }
}

void etcd_json_add(struct gateway *gateway, const struct etcd_method *method,
                   const struct rpc_method *served)
{
    struct rpc_method *kept = ARENA_NEW(&gateway->arena, struct rpc_method);
    *kept = *served;
    struct rpc_method json = *served;
    json.handler = handle_call;
    json.context = kept;
    json.codec = &etcd_json_codec;
    json.reply_type = method->response_type;
    for (size_t i = 0; i < COUNT_OF(spellings); i++) {
        size_t size = strlen(spellings[i].start);
        if (method->json_path != NULL &&
            strncmp(method->json_path, spellings[i].start, size) == 0) {
            char *path = alloc_format("%s%s", spellings[i].alias, method->json_path + size);
            json.path = arena_string(&gateway->arena, path);
            free(path);
            rpc_server_add_methods(gateway->server, &json, 1);
        }
    }
}

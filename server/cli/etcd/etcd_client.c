/* Moves on to the next member after any passing failure, and logs in again when a token ends. */
#include "server/cli/etcd/etcd_client.h"

#include <inttypes.h>

#include "base/macros.h"
#include "server/runtime/system.h"

enum { PAUSE_MS = 100 };

const char *const etcd_credential_flags[] = {
    "etcd-user",    "etcd-password-file",   "etcd-tls-ca", "etcd-tls-cert",
    "etcd-tls-key", "etcd-tls-server-name", NULL};

/* ---- Errors ---- */

/* The first that matches counts. Anything else may pass. */
static const struct {
    enum rpc_code code;
    const char *text;
    const char *reason;
} verdicts[] = {
    {RPC_OUT_OF_RANGE, "compacted", "COMPACTED"},
    {RPC_OUT_OF_RANGE, "future revision", "LINEAGE_MISMATCH"},
    {RPC_OUT_OF_RANGE, "", "INVALID_ARGUMENT"},
    {RPC_RESOURCE_EXHAUSTED, "too many requests", "OVERLOADED"},
    {RPC_RESOURCE_EXHAUSTED, "space exceeded", "NO_SPACE"},
    {RPC_RESOURCE_EXHAUSTED, "", "TOO_LARGE"},
    {RPC_INVALID_ARGUMENT, "too large", "TOO_LARGE"},
    {RPC_INVALID_ARGUMENT, "too many operations", "TOO_LARGE"},
    {RPC_INVALID_ARGUMENT, "user name is empty", "UNAUTHENTICATED"},
    {RPC_INVALID_ARGUMENT, "authentication failed", "UNAUTHENTICATED"},
    {RPC_INVALID_ARGUMENT, "auth store is old", "UNAUTHENTICATED"},
    {RPC_INVALID_ARGUMENT, "", "INVALID_ARGUMENT"},
    {RPC_UNKNOWN, "store is old", "UNAUTHENTICATED"},
    {RPC_UNAUTHENTICATED, "", "UNAUTHENTICATED"},
    {RPC_PERMISSION_DENIED, "", "PERMISSION_DENIED"},
    {RPC_FAILED_PRECONDITION, "authentication is not enabled", "AUTH_DISABLED"},
    {RPC_FAILED_PRECONDITION, "lease already exists", "ALREADY_EXISTS"},
    {RPC_FAILED_PRECONDITION, "", "INVALID_ARGUMENT"},
    {RPC_NOT_FOUND, "", "NOT_FOUND"},
    {RPC_UNIMPLEMENTED, "", "UNIMPLEMENTED"},
    {RPC_DATA_LOSS, "", "DAMAGED"},
};

bool etcd_client_explain(struct failure *failure, const char *address,
                         const struct rpc_status *status)
{
    const char *reason = "UNREACHABLE";
    for (size_t i = COUNT_OF(verdicts); i-- > 0;) {
        if (verdicts[i].code == status->code && strstr(status->message, verdicts[i].text) != NULL) {
            reason = verdicts[i].reason;
        }
    }
    return failure_set(failure, reason, "etcd at %s: %s", address, status->message);
}

bool failure_forgive(struct failure *failure, const char *reason)
{
    bool matches = failure_has_reason(failure, reason);
    if (matches) {
        *failure = (struct failure){0};
    }
    return matches;
}

bool etcd_refuse_flags(struct cli *cli, const char *const *names, const char *why)
{
    for (; *names != NULL; names++) {
        if (cli_was_given(cli, *names)) {
            return CLI_FAIL_USAGE(cli, "--%s %s", *names, why);
        }
    }
    return true;
}

/* ---- Calls ---- */

struct etcd_attempt {
    const char *path;
    const ProtobufCMessage *request;
    const ProtobufCMessageDescriptor *reply_type;
    struct arena *arena;

    uv_loop_t *loop;
    const char *address;
    bool is_done;
    void *reply;
    struct failure failure;
};

size_t etcd_client_get_metadata(const struct etcd_client *etcd,
                                struct rpc_metadata metadata[ETCD_MAX_METADATA])
{
    /* A member that is cut off then refuses at once, and ends its watches. */
    metadata[0] = (struct rpc_metadata){"hasleader", slice_from_text("true")};
    metadata[1] = (struct rpc_metadata){"token", buffer_slice(&etcd->token)};
    return etcd->token.size > 0 ? 2 : 1;
}

bool etcd_client_check_header(struct etcd_client *etcd, const Etcdserverpb__ResponseHeader *header)
{
    if (!cli_require(etcd->cli, header)) {
        return false;
    }
    etcd->cluster_id = etcd->cluster_id != 0 ? etcd->cluster_id : header->cluster_id;
    return header->cluster_id == etcd->cluster_id ||
           failure_set(&etcd->cli->failure, "LINEAGE_MISMATCH",
                       "%s leads to the etcd cluster %" PRIx64 ", and led to %" PRIx64 " before",
                       etcd->target.flag, header->cluster_id, etcd->cluster_id);
}

static void take_result(void *context, const struct rpc_result *result)
{
    static const struct rpc_status malformed = {RPC_INTERNAL, "", "the reply is malformed"};
    struct etcd_attempt *attempt = context;
    bool is_ok = result->status.code == RPC_OK;
    attempt->is_done = true;
    uv_stop(attempt->loop);
    if (is_ok) {
        attempt->reply = message_unpack(attempt->reply_type, result->bytes, attempt->arena);
    }
    if (attempt->reply == NULL) {
        etcd_client_explain(&attempt->failure, attempt->address,
                            is_ok ? &malformed : &result->status);
    }
}

static void run_attempt(struct etcd_client *etcd, struct etcd_attempt *attempt)
{
    struct client *client = &etcd->client;
    const struct endpoint *endpoint = &client->endpoints.items[client->current];
    struct rpc_metadata metadata[ETCD_MAX_METADATA];
    struct rpc_call_options options = {.path = attempt->path,
                                       .timeout_ms = client->timeout_ms,
                                       .metadata = metadata,
                                       .metadata_count = etcd_client_get_metadata(etcd, metadata)};
    attempt->loop = &client->loop;
    attempt->address = endpoint->address;
    attempt->is_done = false;
    uv_update_time(&client->loop);
    rpc_channel_call(endpoint->channel, &options, attempt->request, take_result, attempt);
    while (!attempt->is_done) {
        uv_run(&client->loop, UV_RUN_ONCE);
    }
}

/* Each of etcd's replies has its header in field 1. */
static const Etcdserverpb__ResponseHeader *get_header(const ProtobufCMessage *reply)
{
    const ProtobufCFieldDescriptor *field =
        protobuf_c_message_descriptor_get_field(reply->descriptor, 1);
    return *(void *const *)(const void *)((const char *)reply + field->offset);
}

static void *insist(struct etcd_client *etcd, struct etcd_attempt attempt)
{
    struct client *client = &etcd->client;
    uint64_t deadline_ms = system_now_ms() + client->timeout_ms;
    for (size_t count = 1;; count++) {
        run_attempt(etcd, &attempt);
        if (attempt.reply != NULL) {
            return etcd_client_check_header(etcd, get_header(attempt.reply)) ? attempt.reply : NULL;
        }
        bool may_pass = failure_may_pass(&attempt.failure);
        if (may_pass) {
            client_move_on(client);
        }
        if (!may_pass || (count >= client->endpoints.count && system_now_ms() >= deadline_ms)) {
            etcd->cli->failure = attempt.failure;
            return NULL;
        }
        endpoints_wait(&client->endpoints, PAUSE_MS, NULL);
    }
}

static bool log_in(struct etcd_client *etcd)
{
    Etcdserverpb__AuthenticateRequest request = ETCDSERVERPB__AUTHENTICATE_REQUEST__INIT;
    request.name = (char *)etcd->user;
    request.password = (char *)etcd->password;
    struct arena arena = {0};
    buffer_clear(&etcd->token);
    const Etcdserverpb__AuthenticateResponse *reply = insist(
        etcd, (struct etcd_attempt){.path = "/etcdserverpb.Auth/Authenticate",
                                    .request = &request.base,
                                    .reply_type = &etcdserverpb__authenticate_response__descriptor,
                                    .arena = &arena});
    if (reply != NULL) {
        buffer_assign(&etcd->token, slice_from_text(reply->token));
    }
    arena_free(&arena);
    return reply != NULL || failure_forgive(&etcd->cli->failure, "AUTH_DISABLED");
}

void *etcd_client_call(struct etcd_client *etcd, const char *name, const ProtobufCMessage *request,
                       const ProtobufCMessageDescriptor *reply_type, struct arena *arena)
{
    struct failure *failure = &etcd->cli->failure;
    char *path = alloc_format("/etcdserverpb.%s", name);
    struct etcd_attempt attempt = {
        .path = path, .request = request, .reply_type = reply_type, .arena = arena};
    void *reply = insist(etcd, attempt);
    if (reply == NULL && etcd->user != NULL && failure_forgive(failure, "UNAUTHENTICATED") &&
        log_in(etcd)) {
        reply = insist(etcd, attempt);
    }
    free(path);
    if (reply == NULL && etcd->user == NULL && failure_has_reason(failure, "UNAUTHENTICATED")) {
        failure_append(failure, "; log in with --etcd-user or --etcd-tls-cert");
    } else if (reply == NULL && etcd->cluster_id == 0 && failure_may_pass(failure)) {
        failure_append(failure,
                       etcd->target.tls != NULL
                           ? "; check the address, and both sides' certificates"
                           : "; check the address, and give --etcd-tls-ca if it needs TLS");
    }
    return reply;
}

/* ---- Opening ---- */

/* etcd's own tools take URLs. */
static bool drop_schemes(struct etcd_client *etcd, const char *given)
{
    struct cli *cli = etcd->cli;
    char *rest = arena_string(&cli->arena, given);
    char *end = arena_zeroed(&cli->arena, strlen(given) + 2, 1);
    etcd->target.addresses = end;
    for (char *address; (address = strtok_r(rest, ", ", &rest)) != NULL;) {
        bool is_secure = slice_starts_with(slice_from_text(address), slice_from_text("https://"));
        if (is_secure || slice_starts_with(slice_from_text(address), slice_from_text("http://"))) {
            if (is_secure != (etcd->target.tls != NULL)) {
                return CLI_FAIL_USAGE(cli, "%s %s --etcd-tls-ca", address,
                                      is_secure ? "needs" : "does not go with");
            }
            address = strstr(address, "//") + 2;
            char *slash = strchr(address, '/');
            if (slash != NULL && slash[1] == '\0') {
                *slash = '\0';
            }
        }
        end = stpcpy(stpcpy(end, address), ",");
    }
    return true;
}

bool etcd_client_open(struct etcd_client *etcd, struct cli *cli, const char *flag,
                      const struct etcd_options *options)
{
    etcd->cli = cli;
    etcd->target.flag = flag;
    etcd->user = options->credentials.user;
    return credentials_load_for_login(cli, &options->credentials, "etcd-", "ETCD_", &etcd->target,
                                      &etcd->password) &&
           drop_schemes(etcd, options->endpoints) &&
           client_open(&etcd->client, &etcd->target, cli->common.timeout_ms, true, &cli->failure) &&
           (etcd->user == NULL || log_in(etcd));
}

void etcd_client_close(struct etcd_client *etcd)
{
    client_close(&etcd->client);
    credentials_free(&etcd->target);
    buffer_free(&etcd->token);
}

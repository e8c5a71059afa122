/* The `lease` commands. */
#include <inttypes.h>

#include "base/macros.h"
#include "base/quantity.h"
#include "flotilla/v1/kv.pb-c.h"
#include "server/cli/commands.h"
#include "server/cli/output.h"
#include "server/cli/table.h"
#include "server/json/message_json.h"
#include "server/runtime/system.h"

enum { RENEWALS_PER_TTL = 3, MIN_RENEWAL_TIMEOUT_MS = 250 };

struct lease_options {
    const char *keyspace;
    const char *key;
    bool once;
    bool list_keys;
};

/* clang-format off */
#define LEASE_FLAGS                                                                        \
    KEYSPACE_FLAG(struct lease_options),                                                   \
    {"key", FLAG_TEXT, offsetof(struct lease_options, key), "KEY",                         \
     .help = "A key that the lease is for; needed unless the keyspace is no-split"}
/* clang-format on */

static const struct flag lease_flags[] = {LEASE_FLAGS, {0}};

static bool run_grant(struct cli *cli, const void *untyped)
{
    static const struct method method = {"/flotilla.v1.KV/GrantLease",
                                         &flotilla__v1__grant_lease_response__descriptor,
                                         .effect = CALL_WRITES_REPEATABLY};
    const struct lease_options *options = untyped;
    Flotilla__V1__GrantLeaseRequest request = FLOTILLA__V1__GRANT_LEASE_REQUEST__INIT;
    request.keyspace = (char *)options->keyspace;
    request.key = field_from_text(options->key);
    request.request_id = client_draw_request_id(&cli->arena);
    if (!quantity_parse_duration(cli->words[0], &request.ttl_ms)) {
        return CLI_FAIL_USAGE(cli, "TTL must be a duration such as 500ms, 30s or 2h, not '%s'",
                              cli->words[0]);
    }
    const Flotilla__V1__GrantLeaseResponse *reply = cli_call(cli, &method, &request.base);
    if (reply == NULL || !cli_require(cli, reply->lease)) {
        return false;
    }
    if (!output_as_json(cli, &reply->base)) {
        printf("%" PRIu64 "\n", reply->lease->id);
    }
    return true;
}

const struct command lease_grant_command = {
    .name = "lease grant",
    .arguments = "TTL",
    .summary = "Start a lease and print its id",
    .details = "When a lease ends, the keys that were put with it are deleted.",
    .examples = "id=$(flotilla lease grant 30s)\n"
                "flotilla put workers/7 ready --lease \"$id\"",
    .flags = lease_flags,
    .options_size = sizeof(struct lease_options),
    .run = run_grant,
};

/* Sets `*ttl_ms` on success. */
static bool renew(struct cli *cli, const Flotilla__V1__KeepLeaseAliveRequest *request,
                  uint64_t *ttl_ms)
{
    static const struct method method = {"/flotilla.v1.KV/KeepLeaseAlive",
                                         &flotilla__v1__keep_lease_alive_response__descriptor,
                                         .effect = CALL_WRITES_REPEATABLY};
    struct arena arena = {0};
    const Flotilla__V1__KeepLeaseAliveResponse *reply =
        client_call(&cli->client, &method, &request->base, &arena, &cli->failure);
    bool ok = reply != NULL && cli_require(cli, reply->lease);
    if (ok) {
        *ttl_ms = reply->lease->ttl_ms;
        if (!output_as_json(cli, &reply->base)) {
            printf("renewed lease %" PRIu64 " for %s\n", request->id,
                   quantity_format_duration(*ttl_ms).text);
        }
    }
    arena_free(&arena);
    return ok && output_flush(cli);
}

static bool run_keep_alive(struct cli *cli, const void *untyped)
{
    const struct lease_options *options = untyped;
    Flotilla__V1__KeepLeaseAliveRequest request = FLOTILLA__V1__KEEP_LEASE_ALIVE_REQUEST__INIT;
    request.keyspace = (char *)options->keyspace;
    request.key = field_from_text(options->key);
    if (!cli_parse_number(cli, "ID", cli->words[0], &request.id)) {
        return false;
    }
    for (uint64_t safe_until_ms = 0;;) {
        uint64_t sent_ms = system_now_ms();
        uint64_t ttl_ms = 0;
        if (!renew(cli, &request, &ttl_ms)) {
            bool may_pass = cli->failure.exit_code == CLI_UNAVAILABLE ||
                            cli->failure.exit_code == CLI_OUTCOME_UNKNOWN;
            if (!may_pass || system_now_ms() >= safe_until_ms) {
                return may_pass && failure_append(&cli->failure, "; the lease may have ended");
            }
            cli->failure = (struct failure){0};
            continue;
        }
        if (options->once) {
            return true;
        }
        safe_until_ms = sent_ms + ttl_ms;
        /* A frozen node must not hold a renewal up until the lease has run out. */
        uint64_t interval_ms = ttl_ms / RENEWALS_PER_TTL;
        cli->client.timeout_ms =
            MIN(cli->common.timeout_ms, MAX(interval_ms, (uint64_t)MIN_RENEWAL_TIMEOUT_MS));
        uint64_t spent_ms = system_now_ms() - sent_ms;
        endpoints_wait(&cli->client.endpoints, interval_ms - MIN(spent_ms, interval_ms), NULL);
    }
}

static const struct flag keep_alive_flags[] = {
    LEASE_FLAGS,
    {"once", FLAG_SWITCH, offsetof(struct lease_options, once), .help = "Renew once and exit"},
    {0},
};

const struct command lease_keep_alive_command = {
    .name = "lease keep-alive",
    .arguments = "ID",
    .summary = "Renew a lease until interrupted",
    .details = "Prints a line for each renewal, and fails once the lease has or may have ended.",
    .examples = "flotilla lease keep-alive \"$id\"",
    .flags = keep_alive_flags,
    .options_size = sizeof(struct lease_options),
    .run = run_keep_alive,
};

static void print_lease(struct cli *cli, const Flotilla__V1__GetLeaseResponse *whole, bool has_keys)
{
    if (output_is_json(cli)) {
        json_t *json = message_json_build(&whole->base);
        json_object_del(json, "more");
        if (!has_keys) {
            json_object_del(json, "keys");
        }
        output_json(json);
        return;
    }
    const Flotilla__V1__Lease *lease = whole->lease;
    struct table table = {0};
    table_add_number(table_start_field(&table, "lease"), lease->id);
    table_add_text(table_start_field(&table, "ttl"), quantity_format_duration(lease->ttl_ms).text);
    table_add_text(table_start_field(&table, "remaining"),
                   quantity_format_duration(lease->remaining_ms).text);
    table_add_number(table_start_field(&table, "keys"), lease->key_count);
    for (size_t i = 0; i < whole->n_keys; i++) {
        table_add_bytes(table_start_field(&table, "key"), slice_from_field(whole->keys[i]));
    }
    table_finish(&table, stdout);
}

static bool run_show(struct cli *cli, const void *untyped)
{
    static const struct method method = {"/flotilla.v1.KV/GetLease",
                                         &flotilla__v1__get_lease_response__descriptor,
                                         .effect = CALL_READS};
    const struct lease_options *options = untyped;
    Flotilla__V1__GetLeaseRequest request = FLOTILLA__V1__GET_LEASE_REQUEST__INIT;
    request.keyspace = (char *)options->keyspace;
    request.key = field_from_text(options->key);
    request.list_keys = options->list_keys;
    if (!cli_parse_number(cli, "ID", cli->words[0], &request.id)) {
        return false;
    }
    VECTOR(ProtobufCBinaryData) keys = {0};
    Flotilla__V1__GetLeaseResponse *page = NULL;
    do {
        page = cli_call(cli, &method, &request.base);
        if (page == NULL || !cli_require(cli, page->lease)) {
            VECTOR_FREE(&keys);
            return false;
        }
        for (size_t i = 0; i < page->n_keys; i++) {
            VECTOR_PUSH(&keys, page->keys[i]);
            request.start_after = page->keys[i];
        }
    } while (page->more && page->n_keys > 0);
    page->keys = keys.items;
    page->n_keys = keys.count;
    print_lease(cli, page, options->list_keys);
    VECTOR_FREE(&keys);
    return true;
}

static const struct flag show_flags[] = {
    LEASE_FLAGS,
    {"list-keys", FLAG_SWITCH, offsetof(struct lease_options, list_keys),
     .help = "Also list its keys"},
    {0},
};

const struct command lease_show_command = {
    .name = "lease show",
    .arguments = "ID",
    .summary = "Show a lease's time left and its keys",
    .examples = "flotilla lease show \"$id\" --list-keys",
    .flags = show_flags,
    .options_size = sizeof(struct lease_options),
    .run = run_show,
};

static bool run_revoke(struct cli *cli, const void *untyped)
{
    static const struct method method = {"/flotilla.v1.KV/RevokeLease",
                                         &flotilla__v1__revoke_lease_response__descriptor,
                                         .effect = CALL_WRITES_REPEATABLY};
    const struct lease_options *options = untyped;
    Flotilla__V1__RevokeLeaseRequest request = FLOTILLA__V1__REVOKE_LEASE_REQUEST__INIT;
    request.keyspace = (char *)options->keyspace;
    request.key = field_from_text(options->key);
    request.request_id = client_draw_request_id(&cli->arena);
    if (!cli_parse_number(cli, "ID", cli->words[0], &request.id)) {
        return false;
    }
    const Flotilla__V1__RevokeLeaseResponse *reply = cli_call(cli, &method, &request.base);
    if (reply != NULL && !output_as_json(cli, &reply->base)) {
        output_line(cli, reply->token, "revoked lease %" PRIu64 " and deleted %" PRIu64 " key%s",
                    request.id, reply->deleted, output_plural(reply->deleted));
    }
    return reply != NULL;
}

const struct command lease_revoke_command = {
    .name = "lease revoke",
    .arguments = "ID",
    .summary = "End a lease now, and delete its keys",
    .examples = "flotilla lease revoke \"$id\"",
    .flags = lease_flags,
    .options_size = sizeof(struct lease_options),
    .run = run_revoke,
};

/* `keyspace create`, `list`, `show` and `delete`. */
#include <inttypes.h>

#include "server/cli/admin.h"
#include "server/cli/commands.h"
#include "server/cli/output.h"
#include "server/cli/selector_commands.h"
#include "server/cli/source_view.h"
#include "server/json/message_json.h"
#include "server/text/text.h"

struct create_options {
    bool hashed;
    uint64_t shards;
    const char *split_at;
    uint64_t unit_depth;
    bool no_split;
    bool etcd;
    uint64_t replicas;
    uint64_t policy;
    uint64_t history_ms;
    uint64_t history_bytes;
    uint64_t quota_bytes;
    struct selector_options selectors;
    struct preconditions expected;
};

static void set_split_keys(struct cli *cli, const char *list,
                           Flotilla__V1__CreateKeyspaceRequest *request)
{
    char **keys = NULL;
    request->n_split_at = cli_split_list(cli, list, &keys);
    request->split_at = ARENA_ARRAY(&cli->arena, ProtobufCBinaryData, request->n_split_at);
    for (size_t i = 0; i < request->n_split_at; i++) {
        request->split_at[i] = field_from_text(keys[i]);
    }
}

static bool run_create(struct cli *cli, const void *untyped)
{
    static const struct method method = {
        "/flotilla.v1.Admin/CreateKeyspace", &flotilla__v1__create_keyspace_response__descriptor,
        .effect = CALL_WRITES_REPEATABLY, .needs_whole_timeout = true};
    const struct create_options *options = untyped;
    if (options->shards != 0 && !options->hashed) {
        return CLI_FAIL_USAGE(cli, "--shards needs --hashed; cut an ordered keyspace with "
                                   "--split-at KEY,...");
    }
    Flotilla__V1__Retention history = FLOTILLA__V1__RETENTION__INIT;
    bool has_age = cli_was_given(cli, "history-for");
    bool has_size = cli_was_given(cli, "history-size");
    history.max_age_ms = has_age || !options->etcd ? options->history_ms : 0;
    history.max_bytes = has_size || !options->etcd ? options->history_bytes : 0;
    Flotilla__V1__CreateKeyspaceRequest request = FLOTILLA__V1__CREATE_KEYSPACE_REQUEST__INIT;
    request.name = (char *)cli->words[0];
    request.hashed = options->hashed;
    request.shards = (uint32_t)options->shards;
    set_split_keys(cli, options->split_at, &request);
    request.unit_depth = (uint32_t)options->unit_depth;
    request.no_split = options->no_split;
    request.etcd = options->etcd;
    request.replicas = (uint32_t)options->replicas;
    request.policy = (Flotilla__V1__Policy)(FLOTILLA__V1__POLICY__POLICY_DURABLE + options->policy);
    if (has_age || has_size) {
        request.history = &history;
    }
    request.quota_bytes = options->quota_bytes;
    if (!selector_options_read(cli, &options->selectors, &request.selectors) ||
        !preconditions_parse_cluster(cli, &options->expected, &request.expected_cluster_id)) {
        return false;
    }
    const Flotilla__V1__CreateKeyspaceResponse *reply = cli_call(cli, &method, &request.base);
    if (reply == NULL || !cli_require(cli, reply->keyspace)) {
        return false;
    }
    if (!output_as_json(cli, &reply->base)) {
        uint32_t count = reply->keyspace->shard_count;
        printf(reply->already_existed ? "keyspace %s already exists, with %" PRIu32 " shard%s\n"
                                      : "created keyspace %s with %" PRIu32 " shard%s\n",
               request.name, count, output_plural(count));
    }
    admin_note_ready(reply->ready);
    return true;
}

static const struct flag create_flags[] = {
    {"hashed", FLAG_SWITCH, offsetof(struct create_options, hashed),
     .help = "Spread keys over the shards by hash, not in order"},
    {"shards", FLAG_NUMBER, offsetof(struct create_options, shards), "N",
     "With --hashed, how many shards", .min = 1, .max = UINT32_MAX},
    {"split-at", FLAG_TEXT, offsetof(struct create_options, split_at), "KEY,...",
     .help = "Start a new shard at each of these keys"},
    {"unit-depth", FLAG_NUMBER, offsetof(struct create_options, unit_depth), "N",
     "Keep together the keys that share their first N /-separated segments", .max = UINT32_MAX},
    {"no-split", FLAG_SWITCH, offsetof(struct create_options, no_split),
     .help = "Keep all keys together, in one shard"},
    {"etcd", FLAG_SWITCH, offsetof(struct create_options, etcd),
     .help = "Make a virtual etcd: one shard, whose history has only the bounds that are given"},
    {"replicas", FLAG_NUMBER, offsetof(struct create_options, replicas), "N",
     "Voters of each shard; without it 3, or every node of a smaller cluster", .min = 1,
     .max = UINT32_MAX},
    {"policy", FLAG_CHOICE, offsetof(struct create_options, policy), "durable|replicated",
     "Answer a write once a majority has synced it, or holds it in memory", .fallback = "durable"},
    {"history-for", FLAG_DURATION, offsetof(struct create_options, history_ms), "DURATION",
     "Keep earlier revisions this long; 0 is no bound", .fallback = "1h"},
    {"history-size", FLAG_SIZE, offsetof(struct create_options, history_bytes), "SIZE",
     "Keep this much of them in each shard; 0 is no bound", .fallback = "256MiB"},
    {"quota", FLAG_SIZE, offsetof(struct create_options, quota_bytes), "SIZE",
     .help = "Refuse further data in a shard beyond this size"},
    SELECTOR_FLAGS(struct create_options),
    EXPECT_CLUSTER_FLAG(struct create_options),
    {0},
};

const struct command keyspace_create_command = {
    .name = "keyspace create",
    .arguments = "NAME",
    .summary = "Make a keyspace",
    .details = "Safe to repeat with the same flags. A transaction or a lease covers only keys\n"
               "that are kept together, which is each key alone unless --unit-depth or\n"
               "--no-split says more. With --etcd it also takes the flags of `keyspace select`.",
    .examples = "flotilla keyspace create users --hashed --shards 16\n"
                "flotilla keyspace create tenants --unit-depth 1 --split-at h,p\n"
                "flotilla keyspace create shop --etcd --port 2379 --quota 8GiB",
    .flags = create_flags,
    .options_size = sizeof(struct create_options),
    .run = run_create,
};

static void add_unit(struct table *table, const Flotilla__V1__Keyspace *keyspace)
{
    if (keyspace->unit_depth > 0) {
        table_add_format(table, "depth-%" PRIu32, keyspace->unit_depth);
    } else {
        table_add_text(table, keyspace->no_split ? "all" : "key");
    }
}

static void add_keyspace_row(struct table *table, const void *item)
{
    const Flotilla__V1__Keyspace *keyspace = item;
    table_add_text(table, keyspace->name);
    table_add_text(table, keyspace->etcd ? "etcd" : keyspace->hashed ? "hashed" : "ordered");
    add_unit(table, keyspace);
    table_add_number(table, keyspace->shard_count);
    table_add_number(table, keyspace->replicas);
    admin_add_enum(table, &flotilla__v1__policy__descriptor, (int)keyspace->policy);
    admin_add_retention(table, keyspace->history);
    selectors_add_summary(table, keyspace->selectors);
}

static const struct listing keyspace_listing = {
    {"/flotilla.v1.Admin/ListKeyspaces", &flotilla__v1__list_keyspaces_response__descriptor,
     .effect = CALL_READS},
    "keyspaces",
    "NAME LAYOUT UNIT SHARDS REPLICAS POLICY HISTORY SELECTORS",
    add_keyspace_row,
};

static bool run_list(struct cli *cli, const void *options)
{
    (void)options;
    Flotilla__V1__ListKeyspacesRequest request = FLOTILLA__V1__LIST_KEYSPACES_REQUEST__INIT;
    return admin_list(cli, &keyspace_listing, &request.base);
}

const struct command keyspace_list_command = {
    .name = "keyspace list",
    .arguments = "",
    .summary = "List the keyspaces",
    .examples = "flotilla keyspace list",
    .run = run_list,
};

static void add_bound(struct table *table, ProtobufCBinaryData bound, bool is_hash)
{
    if (is_hash) {
        table_add_text(table, text_encode_hex(slice_from_field(bound), &table->arena));
    } else {
        table_add_bytes(table, slice_from_field(bound));
    }
}

static void print_keyspace(const Flotilla__V1__GetKeyspaceResponse *whole)
{
    struct table table = table_with_titles(keyspace_listing.titles);
    add_keyspace_row(&table, whole->keyspace);
    table_finish(&table, stdout);
    putchar('\n');
    table = (struct table){0};
    source_view_add(&table, whole->source);
    table_finish(&table, stdout);
    putchar('\n');
    if (whole->keyspace->selectors != NULL) {
        selectors_print(whole->keyspace->selectors);
        putchar('\n');
    }
    table = table_with_titles("SHARD FROM UNTIL LEADER VOTERS KEYS SIZE NOTES");
    for (size_t i = 0; i < whole->n_shards; i++) {
        const Flotilla__V1__Shard *shard = whole->shards[i];
        table_add_text(&table, shard->group->name);
        add_bound(&table, shard->range_start, whole->keyspace->hashed);
        add_bound(&table, shard->range_end, whole->keyspace->hashed);
        table_add_text(&table, shard->group->leader);
        table_add_list(&table, shard->group->voters, shard->group->n_voters);
        table_add_number(&table, shard->group->item_count);
        table_add_size(&table, shard->group->item_bytes);
        admin_add_notes(&table, shard->group, shard->start_fixed ? "fixed" : NULL);
    }
    table_finish(&table, stdout);
    admin_note_stale(whole->stale);
}

static bool run_show(struct cli *cli, const void *options)
{
    (void)options;
    Flotilla__V1__GetKeyspaceRequest request = FLOTILLA__V1__GET_KEYSPACE_REQUEST__INIT;
    request.name = cli->word_count > 0 ? (char *)cli->words[0] : "";
    Flotilla__V1__GetKeyspaceResponse whole = FLOTILLA__V1__GET_KEYSPACE_RESPONSE__INIT;
    VECTOR(Flotilla__V1__Shard *) shards = {0};
    bool ok = true;
    do {
        const Flotilla__V1__GetKeyspaceResponse *page =
            cli_call(cli, &admin_get_keyspace_method, &request.base);
        if (page == NULL || !cli_require(cli, page->keyspace)) {
            ok = false;
            break;
        }
        for (size_t i = 0; ok && i < page->n_shards; i++) {
            ok = cli_require(cli, page->shards[i]->group);
            /* A merge between two pages replaces shards of the first. */
            while (shards.count > 0 &&
                   slice_compare(slice_from_field(shards.items[shards.count - 1]->range_start),
                                 slice_from_field(page->shards[i]->range_start)) >= 0) {
                shards.count--;
            }
            VECTOR_PUSH(&shards, page->shards[i]);
        }
        whole.keyspace = page->keyspace;
        whole.source = page->source;
        whole.stale |= page->stale;
        request.page_token = page->next_page_token;
    } while (ok && request.page_token[0] != '\0');
    whole.shards = shards.items;
    whole.n_shards = shards.count;
    if (ok && output_is_json(cli)) {
        json_t *json = message_json_build(&whole.base);
        json_object_del(json, "next_page_token");
        output_json(json);
    } else if (ok) {
        print_keyspace(&whole);
    }
    VECTOR_FREE(&shards);
    return ok;
}

const struct command keyspace_show_command = {
    .name = "keyspace show",
    .arguments = "[NAME]",
    .summary = "Show a keyspace and its shards",
    .details = "A shard is `fixed` if no merge crosses its start: see `keyspace unsplit`.",
    .examples = "flotilla keyspace show users",
    .run = run_show,
};

static bool run_delete(struct cli *cli, const void *untyped)
{
    static const struct method method = {"/flotilla.v1.Admin/DeleteKeyspace",
                                         &flotilla__v1__delete_keyspace_response__descriptor,
                                         .effect = CALL_WRITES_REPEATABLY};
    const struct delete_options *options = untyped;
    const Flotilla__V1__Keyspace *found = admin_get_keyspace(cli);
    if (found == NULL) {
        return false;
    }
    Flotilla__V1__DeleteKeyspaceRequest request = FLOTILLA__V1__DELETE_KEYSPACE_REQUEST__INIT;
    request.name = (char *)cli->words[0];
    request.confirm = options->yes;
    request.expected_id = options->expected.id != 0 ? options->expected.id : found->id;
    return preconditions_parse_cluster(cli, &options->expected, &request.expected_cluster_id) &&
           admin_delete(cli, "keyspace", &method, &request.base);
}

static const struct flag delete_flags[] = {
    YES_FLAG,
    EXPECT_ID_FLAG(struct delete_options, "keyspace"),
    EXPECT_CLUSTER_FLAG(struct delete_options),
    {0},
};

const struct command keyspace_delete_command = {
    .name = "keyspace delete",
    .arguments = "NAME",
    .summary = "Remove a keyspace and its keys for good",
    .details = "If it holds keys, this asks on a terminal, and elsewhere needs --yes.",
    .examples = "flotilla keyspace delete users",
    .flags = delete_flags,
    .options_size = sizeof(struct delete_options),
    .run = run_delete,
};

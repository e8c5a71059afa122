/* The catalog's state machine. Nobody queries it: each loop reads its own copy, which the
 * machine's announcements keep. */
#include "base/alloc.h"
#include "base/assert.h"
#include "base/checksum.h"
#include "base/fatal.h"
#include "base/message.h"
#include "groups/machines/catalog/catalog_actions.h"
#include "groups/machines/catalog/catalog_commands.h"
#include "groups/machines/catalog/catalog_etcd_store.h"
#include "groups/machines/request_ids.h"
#include "groups/raft/ancestry.h"

enum { MAX_REMOVALS_PER_TICK = 64 };

struct catalog_machine {
    struct machine machine;
    struct catalog_store store;
    struct request_ids request_ids;
};

static void add_default_keyspace(struct catalog_store *store)
{
    Flotilla__Disk__V1__KeyLayout layout = FLOTILLA__DISK__V1__KEY_LAYOUT__INIT;
    layout.no_split = true;
    Flotilla__Disk__V1__Retention history = FLOTILLA__DISK__V1__RETENTION__INIT;
    history.max_age_ms = CATALOG_DEFAULT_HISTORY_MS;
    history.max_bytes = CATALOG_DEFAULT_HISTORY_BYTES;
    Flotilla__Disk__V1__KeyspaceSpec spec = FLOTILLA__DISK__V1__KEYSPACE_SPEC__INIT;
    spec.layout = &layout;
    spec.history = &history;
    spec.policy = FLOTILLA__DISK__V1__POLICY__POLICY_DURABLE;

    Flotilla__Disk__V1__CatalogCommand__CreateKeyspace create =
        FLOTILLA__DISK__V1__CATALOG_COMMAND__CREATE_KEYSPACE__INIT;
    create.name = CATALOG_DEFAULT_KEYSPACE_NAME;
    create.spec = &spec;
    Flotilla__Disk__V1__CatalogCommand command = FLOTILLA__DISK__V1__CATALOG_COMMAND__INIT;
    command.action_case = FLOTILLA__DISK__V1__CATALOG_COMMAND__ACTION_CREATE_KEYSPACE;
    command.create_keyspace = &create;
    command.epoch_seed = store->header.cluster_id;

    Flotilla__Disk__V1__CatalogResult result = FLOTILLA__DISK__V1__CATALOG_RESULT__INIT;
    struct status status = {0};
    bool created = catalog_run_command(store, &command, &result, &status);
    ASSERT(created && result.id == CATALOG_DEFAULT_KEYSPACE_ID);
}

static void add_first_admin(struct catalog_store *store,
                            const Flotilla__Disk__V1__CatalogSettings *settings)
{
    UserEdit edit = FLOTILLA__DISK__V1__USER_EDIT__INIT;
    edit.name = CATALOG_ADMIN_NAME;
    edit.edit = ACCESS_EDIT(CREATE);
    edit.added_roles = &edit.name;
    edit.n_added_roles = 1;
    edit.added_credentials = settings->admin_credentials;
    edit.n_added_credentials = settings->n_admin_credentials;
    Flotilla__Disk__V1__AccessCommand access = FLOTILLA__DISK__V1__ACCESS_COMMAND__INIT;
    access.action_case = FLOTILLA__DISK__V1__ACCESS_COMMAND__ACTION_USER;
    access.user = &edit;
    Flotilla__Disk__V1__CatalogCommand command = FLOTILLA__DISK__V1__CATALOG_COMMAND__INIT;
    command.action_case = FLOTILLA__DISK__V1__CATALOG_COMMAND__ACTION_ACCESS;
    command.access = &access;

    Flotilla__Disk__V1__CatalogResult result = FLOTILLA__DISK__V1__CATALOG_RESULT__INIT;
    struct status status = {0};
    if (!catalog_run_command(store, &command, &result, &status)) {
        fatal_stop(FATAL_STATE_MACHINE, "the catalog's first administrator is damaged");
    }
    store->header.authenticates = true;
}

/* Every node does this by itself, before any entry, so the outcome is part of the stored format. */
static void found_cluster(struct catalog_store *store)
{
    const struct machine_context *context = store->context;
    const Flotilla__Disk__V1__CatalogSettings *settings = message_unpack(
        &flotilla__disk__v1__catalog_settings__descriptor, context->settings, context->scratch);
    if (settings == NULL || settings->n_founders == 0 || settings->n_founders > LIMIT_NODES) {
        fatal_stop(FATAL_STATE_MACHINE, "the catalog's settings are damaged");
    }
    const Flotilla__Disk__V1__Admission *first = catalog_make_admission(settings, 1, store->arena);
    store->header.cluster_id = settings->cluster_id;
    store->header.cluster_version = first->cluster_version;
    catalog_store_set_timing(store, first->catalog->origin->timing);
    for (size_t i = 0; i < first->n_nodes; i++) {
        catalog_store_add_node(store, first->nodes[i]);
    }
    catalog_store_add_group(store, first->catalog);
    add_default_keyspace(store);
    if (settings->n_admin_credentials > 0) {
        add_first_admin(store, settings);
    }
    catalog_store_finish_changes(store);
}

static struct machine *open_catalog(const struct machine_context *context)
{
    struct catalog_machine *catalog = ALLOC(struct catalog_machine);
    catalog->machine.type = &catalog_machine_type;
    if (!catalog_store_open(&catalog->store, context)) {
        found_cluster(&catalog->store);
    }
    request_ids_open(&catalog->request_ids, context);
    realm_store_announce_all(&catalog->store);
    catalog_store_announce_loaded(&catalog->store);
    return &catalog->machine;
}

static void close_catalog(struct machine *machine)
{
    free(CONTAINER_OF(machine, struct catalog_machine, machine));
}

static void carry_out(struct catalog_store *store, Flotilla__Disk__V1__CatalogCommand *command,
                      struct machine_result *result)
{
    Flotilla__Disk__V1__CatalogResult outcome = FLOTILLA__DISK__V1__CATALOG_RESULT__INIT;
    if (catalog_run_command(store, command, &outcome, &result->status)) {
        catalog_store_finish_changes(store);
        message_append(&outcome.base, &result->body);
    }
}

static void apply_command(struct machine *machine, const struct raft_entry *entry,
                          struct machine_result *result)
{
    struct catalog_machine *catalog = CONTAINER_OF(machine, struct catalog_machine, machine);
    struct slice body = raft_entry_get_body(entry);
    Flotilla__Disk__V1__CatalogCommand *command = message_unpack(
        &flotilla__disk__v1__catalog_command__descriptor, body, catalog->store.arena);
    if (command == NULL || command->request_id.len > LIMIT_REQUEST_ID_BYTES) {
        status_fail(&result->status, REASON_INVALID_ARGUMENT, "the catalog's command is malformed");
        return;
    }
    catalog->store.clock_ms = entry->clock_ms;
    catalog->store.wall_ms = entry->wall_ms;
    struct request_id request = {.id = slice_from_field(command->request_id),
                                 .fingerprint = checksum_hash64(body, 0)};
    if (request.id.size == 0) {
        carry_out(&catalog->store, command, result);
    } else if (request_ids_admit(&catalog->request_ids, &request, result)) {
        carry_out(&catalog->store, command, result);
        request_ids_record(&catalog->request_ids, &request, entry->clock_ms, result);
    }
}

static uint64_t get_removal_deadline(const struct catalog_store *store)
{
    return store->header.first_removal_ms != 0 ? store->header.first_removal_ms
                                               : MACHINE_NO_DEADLINE;
}

static void remove_first_merged_shard(struct catalog_store *store)
{
    Flotilla__Disk__V1__CatalogCommand command = FLOTILLA__DISK__V1__CATALOG_COMMAND__INIT;
    command.action_case = FLOTILLA__DISK__V1__CATALOG_COMMAND__ACTION_REMOVE_GROUP_ID;
    command.remove_group_id = catalog_store_find_first_merged(store);
    Flotilla__Disk__V1__CatalogResult result = FLOTILLA__DISK__V1__CATALOG_RESULT__INIT;
    struct status status = {0};
    bool removed = catalog_run_command(store, &command, &result, &status);
    ASSERT(removed);
    catalog_store_finish_changes(store);
}

static void tick(struct machine *machine, const struct raft_entry *entry)
{
    struct catalog_machine *catalog = CONTAINER_OF(machine, struct catalog_machine, machine);
    request_ids_expire(&catalog->request_ids, entry->clock_ms);
    catalog->store.clock_ms = entry->clock_ms;
    for (size_t i = 0;
         i < MAX_REMOVALS_PER_TICK && get_removal_deadline(&catalog->store) <= entry->clock_ms;
         i++) {
        remove_first_merged_shard(&catalog->store);
    }
}

static void recover(struct machine *machine, const struct raft_entry *entry,
                    const Flotilla__Disk__V1__Configuration *configuration)
{
    struct catalog_store *store = &CONTAINER_OF(machine, struct catalog_machine, machine)->store;
    Flotilla__Disk__V1__GroupOrigin *origin = ancestry_read_entry(configuration, store->arena);
    if (origin != NULL && origin->id == CATALOG_GROUP_ID) {
        store->clock_ms = entry->clock_ms;
        catalog_recover_itself(store, origin);
        catalog_store_finish_changes(store);
    }
}

/* The empty answer still tells the asker that the machine is open and has announced itself. */
static void answer_query(struct machine *machine, struct slice query, uint64_t clock_ms,
                         struct machine_result *result)
{
    (void)machine;
    (void)query;
    (void)clock_ms;
    (void)result;
}

/* Each command has put all its other changes into the view. */
static void save_request_ids(struct machine *machine)
{
    request_ids_save(&CONTAINER_OF(machine, struct catalog_machine, machine)->request_ids);
}

static struct machine_summary summarize(const struct machine *machine)
{
    const struct catalog_machine *catalog = (const struct catalog_machine *)machine;
    uint64_t ids_ms = request_ids_get_deadline(&catalog->request_ids);
    return (struct machine_summary){.deadline_ms =
                                        MIN(ids_ms, get_removal_deadline(&catalog->store)),
                                    .retained_index = UINT64_MAX,
                                    .item_count = catalog->store.header.group_count};
}

const struct machine_type catalog_machine_type = {
    .open = open_catalog,
    .close = close_catalog,
    .apply = apply_command,
    .tick = tick,
    .recover = recover,
    .query = answer_query,
    .save = save_request_ids,
    .summarize = summarize,
};

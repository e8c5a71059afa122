/* Makes a script's calls as the gRPC services do, and checks that each is answered once. */
#include "tests/fuzz/script.h"

#include "groups/common/limits.h"
#include "groups/routing/access/access_routes.h"
#include "groups/routing/admin_routes.h"
#include "groups/routing/admission.h"
#include "groups/routing/kv_routes.h"
#include "groups/routing/log_routes.h"
#include "groups/routing/mirror/mirror_routes.h"
#include "rpc/wire/fields.h"
#include "tests/fuzz/feeds.h"
#include "tests/fuzz/fuzz.h"

extern const uint8_t fuzz_samples[];
extern const size_t fuzz_samples_size;

enum {
    CALL_TIMEOUT_MS = 2000,
    MAX_UPLOAD_MS = 3 * LIMIT_DEFAULT_TIMEOUT_MS, /* Each of its steps has its own deadline. */
    MAX_WAIT_MS = 5000,
    MAX_STEPS = 256,
    FIRST_CALL = FUZZ__STEP__KIND_KV_PUT
};

static route_handler *const handlers[] = {
    route_kv_put,
    route_kv_get,
    route_kv_delete,
    route_kv_scan,
    route_kv_txn,
    route_kv_batch,
    route_kv_compact,
    route_kv_grant_lease,
    route_kv_keep_lease_alive,
    route_kv_revoke_lease,
    route_kv_get_lease,
    route_log_propose,
    route_log_claim,
    route_log_read,
    route_log_barrier,
    route_log_wait_applied,
    route_log_trim,
    route_admin_get_status,
    route_admin_list_nodes,
    route_admin_create_group,
    route_admin_delete_group,
    route_admin_list_groups,
    route_admin_get_group,
    route_admin_transfer_leadership,
    route_admin_start_election,
    route_admin_create_keyspace,
    route_admin_delete_keyspace,
    route_admin_list_keyspaces,
    route_admin_get_keyspace,
    route_admin_safety_report,
    route_admin_raise_version,
    route_admin_check_safe_to_stop,
    route_admin_remove_node,
    route_admin_deny_node,
    route_admin_reopen_node,
    route_admin_list_applicants,
    route_admin_approve_applicant,
    route_admin_reject_applicant,
    route_admin_change_members,
    route_admin_set_timing,
    route_admin_set_quota,
    route_admin_list_alarms,
    route_admin_clear_alarm,
    route_admit_node,
    route_kv_get_shard_map,
    route_admin_split_shard,
    route_admin_unsplit_shard,
    route_admin_set_placement,
    route_admin_drain_node,
    route_admin_set_balancing,
    route_log_set_index,
    route_log_get_index,
    feeds_route_write_checkpoint,
    route_log_read_checkpoint,
    route_admin_label_source,
    route_admin_seal_source,
    route_mirror_list_sources,
    route_mirror_open,
    route_mirror_update,
    route_mirror_copy_records,
    route_mirror_copy_changes,
    route_mirror_promote,
    route_access_get_caller,
    route_access_put_user,
    route_access_delete_user,
    route_access_list_users,
    route_access_create_token,
    route_access_revoke_token,
    route_access_put_role,
    route_access_update_role,
    route_access_delete_role,
    route_access_list_roles,
};

struct call {
    struct route_call route;
    struct player *player;
    struct arena arena;
};

/* The bytes fields of this name, of which there are `*count`. */
static ProtobufCBinaryData *find_bytes(const ProtobufCMessage *message, const char *name,
                                       size_t *count)
{
    const ProtobufCFieldDescriptor *field =
        protobuf_c_message_descriptor_get_field_by_name(message->descriptor, name);
    *count = field != NULL && field->type == PROTOBUF_C_TYPE_BYTES;
    if (*count == 0) {
        return NULL;
    }
    void *member = (char *)message + field->offset;
    if (field->label != PROTOBUF_C_LABEL_REPEATED) {
        return member;
    }
    *count = *(const size_t *)((const char *)message + field->quantifier_offset);
    return *(ProtobufCBinaryData **)member;
}

static void keep_bytes(struct player *player, const ProtobufCMessage *response, const char *name,
                       struct slice *kept)
{
    size_t count = 0;
    const ProtobufCBinaryData *field = find_bytes(response, name, &count);
    if (count > 0) {
        *kept = arena_copy(&player->arena, slice_from_field(*field));
    }
}

static void finish_call(struct route_call *route, const struct status *status,
                        const ProtobufCMessage *response)
{
    struct call *call = CONTAINER_OF(route, struct call, route);
    struct player *player = call->player;
    ASSERT(status->reason < REASON_COUNT && status_is_ok(status) == (response != NULL));
    if (response != NULL) {
        message_pack(response, &call->arena);
        keep_bytes(player, response, "token", &player->token);
        keep_bytes(player, response, "next_page_token", &player->page_token);
        if (response->descriptor == &flotilla__v1__open_mirror_response__descriptor) {
            player->handle = *((const Flotilla__V1__OpenMirrorResponse *)response)->handle;
        }
    } else {
        player->failed_calls++;
    }
    player->open_calls--;
    arena_free(&call->arena);
    free(call);
}

ProtobufCMessage *step_get_request(const Fuzz__Step *step)
{
    return (int)step->kind_case >= FIRST_CALL ? &step->kv_put->base : NULL;
}

static const char *const token_fields[] = {"page_token", "token", "tokens"};

void player_fill_tokens(struct player *player, const Fuzz__Step *step)
{
    const ProtobufCMessage *request = step_get_request(step);
    for (size_t i = 0; request != NULL && i < COUNT_OF(token_fields); i++) {
        size_t count = 0;
        ProtobufCBinaryData *tokens = find_bytes(request, token_fields[i], &count);
        if (count > 0 && tokens->len > 0) {
            *tokens = slice_to_field(i == 0 ? player->page_token : player->token);
            ASSERT(tokens->len > 0);
        }
    }
    if (step->kind_case >= FUZZ__STEP__KIND_MIRROR_UPDATE &&
        step->kind_case <= FUZZ__STEP__KIND_MIRROR_COPY_CHANGES) {
        /* Each of these starts with its handle. */
        *step->mirror_update->handle = player->handle;
    }
    for (size_t i = 0; step->kind_case == FUZZ__STEP__KIND_SUBSCRIBE && i < step->subscribe->n_add;
         i++) {
        if (step->subscribe->add[i]->n_cursor > 0) {
            step->subscribe->add[i]->cursor[0] = slice_to_field(player->position);
        }
    }
}

static void repair_tokens(const ProtobufCMessage *request)
{
    for (size_t i = 0; i < COUNT_OF(token_fields); i++) {
        size_t count = 0;
        ProtobufCBinaryData *tokens = find_bytes(request, token_fields[i], &count);
        for (size_t j = 0; j < count; j++) {
            fuzz_repair_trailing_crc(tokens[j].data, tokens[j].len);
        }
    }
}

static void start_call(struct player *player, struct node *node, const Fuzz__Step *step)
{
    const ProtobufCMessage *request = step_get_request(step);
    repair_tokens(request);
    struct call *call = ALLOC(struct call);
    call->player = player;
    call->route = (struct route_call){
        .router = loop_wake(node->loops),
        .handler = handlers[step->kind_case - FIRST_CALL],
        .request =
            message_unpack(request->descriptor, message_pack(request, &call->arena), &call->arena),
        .arena = &call->arena,
        .deadline_ms = player->cluster->now_ms + CALL_TIMEOUT_MS,
        .finish = finish_call,
    };
    player->open_calls++;
    player->has_uploaded |= step->kind_case == FUZZ__STEP__KIND_LOG_WRITE_CHECKPOINT;
    router_start_call(&call->route);
}

void player_take_step(struct player *player, struct node *node, const Fuzz__Step *step)
{
    if (step->kind_case == FUZZ__STEP__KIND_SUBSCRIBE) {
        feeds_subscribe(player, node, step->subscribe);
    } else if (step_get_request(step) != NULL) {
        start_call(player, node, step);
    } else if (step->kind_case == FUZZ__STEP__KIND_RESTART) {
        node_stop(node);
        node_start(node);
    }
    cluster_run(player->cluster,
                step->kind_case == FUZZ__STEP__KIND_WAIT_MS ? MIN(step->wait_ms, MAX_WAIT_MS) : 0);
}

Fuzz__Script *player_read_script(struct player *player, struct slice input)
{
    struct rpc_status error;
    Fuzz__Script *script =
        rpc_fields_unpack_checked(&fuzz__script__descriptor, input, &player->arena, &error);
    if (script == NULL || script->n_steps > MAX_STEPS) {
        arena_free(&player->arena);
        return NULL;
    }
    return script;
}

Fuzz__Samples *script_get_samples(struct arena *arena)
{
    ASSERT(fuzz__step__descriptor.n_fields == FIRST_CALL + COUNT_OF(handlers));
    return message_unpack(&fuzz__samples__descriptor, slice_make(fuzz_samples, fuzz_samples_size),
                          arena);
}

static void await_calls(struct player *player)
{
    for (uint64_t waited_ms = 0; player->open_calls > 0; waited_ms += 100) {
        ASSERT(waited_ms <= (player->has_uploaded ? MAX_UPLOAD_MS : CALL_TIMEOUT_MS));
        cluster_run(player->cluster, 100);
    }
}

void player_start(struct player *player)
{
    player->cluster = cluster_create();
    for (size_t i = 0; i < NODE_COUNT; i++) {
        node_start(&player->cluster->nodes[i]);
    }
    cluster_run(player->cluster, 100);
    struct slice packed = fields_find(slice_make(fuzz_samples, fuzz_samples_size), 1);
    const Fuzz__Script *setup = message_unpack(&fuzz__script__descriptor, packed, &player->arena);
    for (size_t i = 0; i < setup->n_steps; i++) {
        player_take_step(player, player->cluster->nodes, setup->steps[i]);
        await_calls(player);
        ASSERT(player->failed_calls == 0);
    }
}

void player_play_sample(struct player *player, const Fuzz__Script *sample)
{
    player_start(player);
    for (size_t i = 0; i < sample->n_steps; i++) {
        player_fill_tokens(player, sample->steps[i]);
        player_take_step(player, player->cluster->nodes, sample->steps[i]);
    }
}

void player_finish(struct player *player)
{
    await_calls(player);
    cluster_destroy(player->cluster);
    arena_free(&player->arena);
}

void script_catch_installs(void (*catch_install)(struct node *node, struct spool_id spool))
{
    struct arena arena = {0};
    const Fuzz__Samples *samples = script_get_samples(&arena);
    bool caught_any = false;
    for (size_t i = 0; i < samples->n_scripts; i++) {
        struct player player = {0};
        player_start(&player);
        player.cluster->catch_install = catch_install;
        for (size_t j = 0; j < samples->scripts[i]->n_steps; j++) {
            player_fill_tokens(&player, samples->scripts[i]->steps[j]);
            player_take_step(&player, player.cluster->nodes, samples->scripts[i]->steps[j]);
        }
        caught_any = caught_any || player.cluster->nodes->caught_tag != 0;
        player_finish(&player);
    }
    ASSERT(caught_any);
    arena_free(&arena);
}

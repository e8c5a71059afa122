/* The state machine of a shard: its life, and the pacing of its ticks. */
#include <inttypes.h>

#include "base/alloc.h"
#include "base/fatal.h"
#include "flotilla/disk/v1/settings.pb-c.h"
#include "groups/machines/kv/kv_history.h"
#include "groups/machines/kv/kv_leases.h"
#include "groups/machines/kv/kv_requests.h"

enum {
    FORMAT_VERSION = 1,
    /* What each kind of clean-up may do in a tick. While ticks leave work undone, they also get a
     * multiple of the work of the commands in between, so that no rate of writes outruns them. */
    TICK_WORK = 2 * MIB,
    CATCH_UP_FACTOR = 2,
    MAX_TICK_WORK = 256 * MIB,
};

static const uint8_t header_key[] = {KV_TABLE_HEADER};

static struct kv_shard *get_shard(struct machine *machine)
{
    return CONTAINER_OF(machine, struct kv_shard, machine);
}

static void load_settings(struct kv_shard *shard)
{
    const Flotilla__Disk__V1__KvSettings *settings =
        message_unpack(&flotilla__disk__v1__kv_settings__descriptor, shard->context->settings,
                       shard->context->scratch);
    kv_shard_require_sound(shard, settings != NULL);
    if (settings->layout != NULL) {
        shard->layout = (struct key_layout){.hashed = settings->layout->hashed,
                                            .no_split = settings->layout->no_split,
                                            .unit_depth = settings->layout->unit_depth};
    }
    buffer_assign(&shard->range_start, slice_from_field(settings->range_start));
    buffer_assign(&shard->range_end, slice_from_field(settings->range_end));
    if (settings->history != NULL) {
        shard->history_max_age_ms = settings->history->max_age_ms;
        shard->history_max_bytes = settings->history->max_bytes;
    }
}

static void load_header(struct kv_shard *shard)
{
    const struct machine_context *context = shard->context;
    struct slice row;
    if (!state_get(context->state, slice_make(header_key, sizeof header_key), &row)) {
        flotilla__disk__v1__kv_header__init(&shard->header);
        shard->header.format_version = FORMAT_VERSION;
        shard->header.revision = 1;
        return;
    }
    const KvHeader *header =
        message_unpack(&flotilla__disk__v1__kv_header__descriptor, row, context->scratch);
    kv_shard_require_sound(shard, header != NULL);
    if (header->format_version > FORMAT_VERSION) {
        fatal_stop(FATAL_VERSION, "shard group %" PRIu64 " has the later format version %" PRIu32,
                   context->group_id, header->format_version);
    }
    /* Unknown fields would point into the scratch arena. */
    kv_shard_require_sound(shard, header->format_version == FORMAT_VERSION &&
                                      header->base.n_unknown_fields == 0);
    shard->header = *header;
}

static struct machine *open_shard(const struct machine_context *context)
{
    struct kv_shard *shard = ALLOC(struct kv_shard);
    shard->machine.type = &kv_machine_type;
    shard->context = context;
    load_settings(shard);
    load_header(shard);
    request_ids_open(&shard->request_ids, context);
    return &shard->machine;
}

static void close_shard(struct machine *machine)
{
    struct kv_shard *shard = get_shard(machine);
    buffer_free(&shard->range_start);
    buffer_free(&shard->range_end);
    free(shard);
}

static void save(struct machine *machine)
{
    struct kv_shard *shard = get_shard(machine);
    struct buffer row = {0};
    message_append(&shard->header.base, &row);
    state_put(shard->context->state, slice_make(header_key, sizeof header_key), buffer_slice(&row));
    buffer_free(&row);
    request_ids_save(&shard->request_ids);
}

static void apply(struct machine *machine, const struct raft_entry *entry,
                  struct machine_result *result)
{
    struct kv_run run = kv_run_start(get_shard(machine), entry, entry->clock_ms);
    kv_requests_run(&run, raft_entry_get_body(entry), result);
    if (run.header->behind) {
        run.header->work_since_tick += run.work;
    }
    kv_run_finish(&run);
}

static void query(struct machine *machine, struct slice command, uint64_t clock_ms,
                  struct machine_result *result)
{
    struct kv_run run = kv_run_start(get_shard(machine), NULL, clock_ms);
    kv_requests_run(&run, command, result);
    kv_run_finish(&run);
}

static bool expire_request_ids(struct kv_run *run, uint64_t max_work)
{
    struct request_ids *ids = &run->shard->request_ids;
    for (uint64_t work = 0; work < max_work; work += TICK_WORK) {
        request_ids_expire(ids, run->clock_ms);
    }
    return request_ids_get_deadline(ids) > run->clock_ms;
}

static void tick(struct machine *machine, const struct raft_entry *entry)
{
    struct kv_run run = kv_run_start(get_shard(machine), entry, entry->clock_ms);
    uint64_t max_work =
        MIN(TICK_WORK + CATCH_UP_FACTOR * run.header->work_since_tick, MAX_TICK_WORK);
    bool timers_done = kv_timers_fire(&run, max_work, kv_leases_expire);
    bool history_done = kv_history_sweep(&run, max_work);
    bool ids_done = expire_request_ids(&run, max_work);

    run.header->behind = !(timers_done && history_done && ids_done);
    run.header->last_tick_ms = run.clock_ms;
    run.header->work_since_tick = 0;
    kv_run_finish(&run);
}

static uint64_t get_deadline(const struct kv_shard *shard)
{
    if (shard->header.behind) {
        return shard->header.last_tick_ms;
    }
    uint64_t timers_ms = kv_timers_get_deadline(shard);
    uint64_t history_ms = kv_history_get_deadline(shard);
    uint64_t ids_ms = request_ids_get_deadline(&shard->request_ids);
    return MIN(timers_ms, MIN(history_ms, ids_ms));
}

static struct machine_summary summarize(const struct machine *machine)
{
    const struct kv_shard *shard = (const struct kv_shard *)machine;
    return (struct machine_summary){.deadline_ms = get_deadline(shard),
                                    .retained_index = UINT64_MAX,
                                    .item_count = shard->header.key_count,
                                    .item_bytes = shard->header.key_bytes};
}

const struct machine_type kv_machine_type = {
    .open = open_shard,
    .close = close_shard,
    .apply = apply,
    .tick = tick,
    .query = query,
    .save = save,
    .summarize = summarize,
};

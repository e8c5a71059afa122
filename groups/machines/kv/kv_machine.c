/* The state machine of a shard: its life, and the pacing of its ticks. */
#include <inttypes.h>

#include "base/alloc.h"
#include "base/fatal.h"
#include "groups/machines/kv/kv_fitting.h"
#include "groups/machines/kv/kv_foresight.h"
#include "groups/machines/kv/kv_heir.h"
#include "groups/machines/kv/kv_history.h"
#include "groups/machines/kv/kv_leases.h"
#include "groups/machines/kv/kv_marks.h"
#include "groups/machines/kv/kv_release.h"
#include "groups/machines/kv/kv_requests.h"
#include "groups/machines/kv/kv_samples.h"
#include "groups/raft/ancestry.h"

enum {
    /* What each kind of clean-up may do in a tick. While ticks leave work undone, they also get a
     * multiple of the work of the commands in between, so that no rate of writes outruns them. */
    TICK_WORK = 2 * MIB,
    CATCH_UP_FACTOR = 2,
    MAX_TICK_WORK = 256 * MIB,
};

static const uint8_t header_key[] = {KV_TABLE_HEADER};
static const uint8_t shape_key[] = {KV_TABLE_SHAPE};

static struct kv_shard *get_shard(struct machine *machine)
{
    return CONTAINER_OF(machine, struct kv_shard, machine);
}

static void load_shape(struct kv_shard *shard, const KvSettings *settings)
{
    struct slice row;
    if (!state_get(shard->context->state, slice_make(shape_key, sizeof shape_key), &row)) {
        KvShape first = FLOTILLA__DISK__V1__KV_SHAPE__INIT;
        first.range_start = settings->range_start;
        first.range_end = settings->range_end;
        if (settings->mirror) {
            struct key_span range = {slice_from_field(first.range_start),
                                     slice_from_field(first.range_end)};
            first.mode = kv_mode_create_mirror(range, shard->context->scratch);
        }
        if (settings->sealed) {
            first.mode = first.mode != NULL ? first.mode : KV_NEW(shard->context->scratch, mode);
            first.mode->sealed = true;
        }
        first.hold = settings->gap ? KV_HOLD(GAP) : KV_HOLD(UNSPECIFIED);
        row = message_pack(&first.base, shard->context->scratch);
    }
    kv_shard_load_shape(shard, row);
}

static struct kv_history_bounds read_bounds(const Flotilla__Disk__V1__Retention *retention,
                                            struct kv_history_bounds fallback)
{
    return retention != NULL
               ? (struct kv_history_bounds){retention->max_age_ms, retention->max_bytes}
               : fallback;
}

static void take_settings(struct kv_shard *shard, const KvSettings *settings)
{
    shard->layout = kv_settings_get_layout(settings);
    shard->counts_history = settings->counts_history;
    shard->history = read_bounds(settings->history, (struct kv_history_bounds){0});
    shard->mirror_history = read_bounds(settings->mirror_history, shard->history);
}

static void load_header(struct kv_shard *shard)
{
    const struct machine_context *context = shard->context;
    struct slice row;
    if (!state_get(context->state, slice_make(header_key, sizeof header_key), &row)) {
        flotilla__disk__v1__kv_header__init(&shard->header);
        shard->header.format_version = KV_FORMAT_VERSION;
        shard->header.revision = 1;
        return;
    }
    const KvHeader *header =
        message_unpack(&flotilla__disk__v1__kv_header__descriptor, row, context->scratch);
    kv_shard_require_sound(shard, header != NULL);
    if (header->format_version > KV_FORMAT_VERSION) {
        fatal_stop(FATAL_VERSION, "shard group %" PRIu64 " has the later format version %" PRIu32,
                   context->group_id, header->format_version);
    }
    /* Unknown fields would point into the scratch arena. */
    kv_shard_require_sound(shard, header->format_version == KV_FORMAT_VERSION &&
                                      header->base.n_unknown_fields == 0);
    shard->header = *header;
}

static struct machine *open_shard(const struct machine_context *context)
{
    struct kv_shard *shard = ALLOC(struct kv_shard);
    shard->machine.type = &kv_machine_type;
    shard->context = context;
    const KvSettings *settings = message_unpack(&flotilla__disk__v1__kv_settings__descriptor,
                                                context->settings, context->scratch);
    kv_shard_require_sound(shard, settings != NULL);
    take_settings(shard, settings);
    load_header(shard);
    load_shape(shard, settings);
    request_ids_open(&shard->request_ids, context);
    return &shard->machine;
}

static void close_shard(struct machine *machine)
{
    struct kv_shard *shard = get_shard(machine);
    flotilla__disk__v1__kv_shape__free_unpacked(shard->shape, NULL);
    kv_samples_drop_load(shard);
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

static struct kv_run start_entry(struct machine *machine, const struct raft_entry *entry)
{
    KvHeader *header = &get_shard(machine)->header;
    if (entry->payload_version > MAX(header->payload_version, 1)) {
        header->payload_version = entry->payload_version;
    }
    return kv_run_start(get_shard(machine), entry, entry->clock_ms);
}

static void apply(struct machine *machine, const struct raft_entry *entry,
                  struct machine_result *result)
{
    struct kv_run run = start_entry(machine, entry);
    kv_requests_run(&run, raft_entry_get_body(entry), result);
    if (run.header->behind) {
        run.header->work_since_tick += run.work;
    }
    kv_run_finish(&run);
}

static void recover(struct machine *machine, const struct raft_entry *entry,
                    const Flotilla__Disk__V1__Configuration *configuration)
{
    struct kv_run run = start_entry(machine, entry);
    const Flotilla__Disk__V1__GroupOrigin *origin = ancestry_read_entry(configuration, run.arena);
    if (origin != NULL) {
        kv_fitting_hold(&run, origin->recoveries[0]->hold_id);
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

static void foresee(struct machine *machine, struct slice command)
{
    kv_foresee(get_shard(machine), command);
}

/* None expires during a hand-over: the child's are among them. */
static uint64_t get_request_ids_deadline(const struct kv_shard *shard)
{
    return shard->shape->phase == KV_PHASE(HANDING_OVER)
               ? MACHINE_NO_DEADLINE
               : request_ids_get_deadline(&shard->request_ids);
}

static bool expire_request_ids(struct kv_run *run, uint64_t max_work)
{
    for (uint64_t work = 0; get_request_ids_deadline(run->shard) <= run->clock_ms;
         work += KV_REQUEST_IDS_STEP_WORK) {
        if (work >= max_work) {
            return false;
        }
        request_ids_expire(&run->shard->request_ids, run->clock_ms);
    }
    return true;
}

static void tick(struct machine *machine, const struct raft_entry *entry)
{
    if (get_shard(machine)->shape->phase == KV_PHASE(FROZEN)) {
        return;
    }
    struct kv_run run = start_entry(machine, entry);
    uint64_t max_work =
        MIN(TICK_WORK + CATCH_UP_FACTOR * run.header->work_since_tick, MAX_TICK_WORK);
    bool timers_done = kv_mode_is_read_only(run.shard->shape->mode) ||
                       kv_timers_fire(&run, max_work, kv_leases_expire);
    bool history_done = kv_history_sweep(&run, max_work);
    bool ids_done = expire_request_ids(&run, max_work);
    bool release_done = kv_release_sweep(&run, max_work);

    run.header->behind = !(timers_done && history_done && ids_done && release_done);
    run.header->last_tick_ms = run.clock_ms;
    run.header->work_since_tick = 0;
    kv_run_finish(&run);
}

static uint64_t get_deadline(const struct kv_shard *shard)
{
    if (shard->shape->phase == KV_PHASE(FROZEN)) {
        return MACHINE_NO_DEADLINE;
    }
    if (shard->header.behind) {
        return shard->header.last_tick_ms;
    }
    uint64_t timers_ms = kv_mode_is_read_only(shard->shape->mode) ? MACHINE_NO_DEADLINE
                                                                  : kv_timers_get_deadline(shard);
    uint64_t history_ms = kv_history_get_deadline(shard);
    uint64_t ids_ms = get_request_ids_deadline(shard);
    return MIN(timers_ms, MIN(history_ms, ids_ms));
}

static struct machine_summary summarize(const struct machine *machine)
{
    const struct kv_shard *shard = (const struct kv_shard *)machine;
    const KvHeader *header = &shard->header;
    uint64_t other_bytes = shard->counts_history
                               ? header->history_bytes - header->exempt_bytes + header->lease_bytes
                               : 0;
    return (struct machine_summary){.deadline_ms = get_deadline(shard),
                                    .retained_index = UINT64_MAX,
                                    .item_count = header->key_count,
                                    .item_bytes = header->key_bytes + other_bytes};
}

const struct machine_type kv_machine_type = {
    .open = open_shard,
    .close = close_shard,
    .apply = apply,
    .tick = tick,
    .recover = recover,
    .query = query,
    .foresee = foresee,
    .save = save,
    .summarize = summarize,
    .inherit = kv_heir_inherit,
};

/* Moves a shard from one phase of a reshaping to the next. */
#include "groups/machines/kv/kv_reshape.h"

#include "groups/machines/kv/kv_arrivals.h"
#include "groups/machines/kv/kv_cargo.h"
#include "groups/machines/kv/kv_fitting.h"
#include "groups/machines/kv/kv_marks.h"
#include "groups/machines/kv/kv_release.h"
#include "groups/machines/kv/kv_samples.h"

static KvShape begin_shape(const struct kv_run *run, uint64_t id, Flotilla__Disk__V1__KvPhase phase)
{
    KvShape shape = *run->shard->shape;
    shape.reshaping_id = id;
    shape.phase = phase;
    shape.since_index = run->entry->index;
    shape.since_ms = run->clock_ms;
    shape.since_revision = run->header->revision;
    shape.since_last_change_revision = run->header->last_change_revision;
    shape.since_latest_wall_ms = run->header->latest_wall_ms;
    shape.since_payload_version = run->header->payload_version;
    return shape;
}

static void enter_phase(struct kv_run *run, uint64_t id, Flotilla__Disk__V1__KvPhase phase)
{
    KvShape shape = begin_shape(run, id, phase);
    kv_run_set_shape(run, &shape);
}

static bool can_split_at(const struct kv_shard *shard, struct slice at)
{
    const struct key_layout *layout = &shard->layout;
    struct key_span range = kv_shard_get_range(shard);
    return !layout->no_split && at.size <= KV_MAX_BOUND_BYTES && key_span_contains(range, at) &&
           !slice_equal(at, range.start) &&
           (layout->hashed || key_layout_get_unit(layout, at).size == at.size);
}

static bool split(struct kv_run *run, uint64_t id, const KvSplit *step, struct status *status)
{
    if (!can_split_at(run->shard, slice_from_field(step->at)) ||
        step->child_group_id <= run->shard->shape->child_group_id) {
        return status_fail(status, REASON_INVALID_ARGUMENT,
                           "a split needs a new group, and a key between two of the shard's units");
    }
    KvShape shape = begin_shape(run, id, KV_PHASE(HANDING_OVER));
    shape.child_group_id = step->child_group_id;
    struct key_span upper = {.start = slice_from_field(step->at)};
    shape.child_mode = kv_mode_cut(shape.mode, upper, false, run->arena);
    shape.mode = kv_mode_cut(shape.mode, (struct key_span){.end = upper.start}, true, run->arena);
    shape.child_range_end = shape.range_end;
    shape.range_end = step->at;
    shape.range_generation++;
    kv_run_set_shape(run, &shape);
    return true;
}

static bool ends_at(struct key_span range, struct slice bound)
{
    return range.end.size > 0 && slice_equal(range.end, bound);
}

static void record_arrival(struct kv_run *run, const KvAbsorb *step)
{
    KvArrival arrival = FLOTILLA__DISK__V1__KV_ARRIVAL__INIT;
    arrival.revision = run->header->revision;
    arrival.range_start = step->range_start;
    arrival.range_end = step->range_end;
    arrival.group_id = step->group_id;
    arrival.last_revision = step->revision;
    arrival.last_change_revision = MIN(step->last_change_revision, step->revision);
    arrival.latest_wall_ms = step->latest_wall_ms;
    kv_arrivals_add(run, &arrival);
}

static void absorb(struct kv_run *run, uint64_t id, const KvAbsorb *step)
{
    struct key_span own = kv_shard_get_range(run->shard);
    struct key_span added = {slice_from_field(step->range_start),
                             slice_from_field(step->range_end)};
    bool below = ends_at(added, own.start);
    KvMode *mode = run->shard->shape->mode;
    if (step->range_generation != run->shard->shape->range_generation ||
        !(below || ends_at(own, added.start)) || key_span_is_empty(added) ||
        !kv_mode_absorb(&mode, step->mode, added, below, run->arena) ||
        step->revision > INT64_MAX || !kv_cargo_unload(run, step, added)) {
        enter_phase(run, id, KV_PHASE(ABORTED));
        return;
    }
    /* No earlier revision of this shard shows the new keys as they were then. */
    run->header->revision = MAX(run->header->revision, step->revision) + 1;
    run->header->compacted_revision = run->header->revision;
    record_arrival(run, step);

    KvShape shape = begin_shape(run, id, KV_PHASE(DONE));
    shape.mode = mode;
    if (below) {
        shape.range_start = step->range_start;
    } else {
        shape.range_end = step->range_end;
    }
    shape.range_generation++;
    kv_run_set_shape(run, &shape);
}

static bool take_first_step(struct kv_run *run, const KvReshape *reshape, struct status *status)
{
    if (kv_shard_has_leftovers(run->shard) || run->shard->shape->phase == KV_PHASE(FROZEN)) {
        return status_fail(status, REASON_PRECONDITION_FAILED,
                           "the shard has not finished an earlier split or merge");
    }
    switch (reshape->step_case) {
    case KV_STEP(SPLIT):
        return split(run, reshape->id, reshape->split, status);
    case KV_STEP(FREEZE):
        enter_phase(run, reshape->id,
                    kv_cargo_fits(run->shard) ? KV_PHASE(FROZEN) : KV_PHASE(ABORTED));
        return true;
    case KV_STEP(ABSORB):
        absorb(run, reshape->id, reshape->absorb);
        return true;
    case KV_STEP(ABORT):
    case KV_STEP(THAW):
        enter_phase(run, reshape->id, KV_PHASE(ABORTED));
        return true;
    default:
        return status_fail(status, REASON_INVALID_ARGUMENT,
                           "no split or merge starts with this step");
    }
}

static bool apply(struct kv_run *run, const KvReshape *reshape, struct status *status)
{
    const KvShape *shape = run->shard->shape;
    if (reshape->step_case == KV_STEP(FIT)) {
        return kv_fitting_fit(run, reshape->id, reshape->fit, status);
    }
    if (reshape->step_case == KV_STEP(HOLD)) {
        kv_fitting_hold(run, reshape->id);
        return true;
    }
    if (shape->hold != KV_HOLD(UNSPECIFIED)) {
        return kv_fitting_check_serving(run->shard, status);
    }
    if (reshape->id != shape->reshaping_id) {
        return reshape->id < shape->reshaping_id || take_first_step(run, reshape, status);
    }
    if (reshape->step_case == KV_STEP(RELEASE) && shape->phase == KV_PHASE(HANDING_OVER)) {
        kv_release_begin(run);
    } else if (reshape->step_case == KV_STEP(THAW) && shape->phase == KV_PHASE(FROZEN)) {
        enter_phase(run, reshape->id, KV_PHASE(ABORTED));
    }
    return true;
}

static bool answer(struct kv_run *run, const KvReshape *reshape, KvReshapeReply *reply,
                   struct status *status)
{
    const KvShape *shape = run->shard->shape;
    switch (reshape->step_case) {
    case KV_STEP(DESCRIBE):
        return true;
    case KV_STEP(READ_CARGO):
        if (shape->reshaping_id == reshape->id && shape->phase == KV_PHASE(FROZEN)) {
            kv_cargo_read(run, slice_from_field(reshape->read_cargo), reply);
        }
        return true;
    case KV_STEP(SAMPLE_SIZES):
        kv_samples_take_sizes(run, slice_from_field(reshape->sample_sizes), reply);
        return true;
    case KV_STEP(SAMPLE_LOAD_MS):
        kv_samples_take_load(run, reshape->sample_load_ms, reply);
        return true;
    default:
        return status_fail(status, REASON_INVALID_ARGUMENT, "a query cannot write");
    }
}

void kv_reshape_run(struct kv_run *run, const KvReshape *reshape, struct machine_result *result)
{
    KvReshapeReply reply = FLOTILLA__DISK__V1__KV_RESHAPE_REPLY__INIT;
    if (run->entry != NULL ? apply(run, reshape, &result->status)
                           : answer(run, reshape, &reply, &result->status)) {
        reply.shape = run->shard->shape;
        reply.revision = run->header->revision;
        reply.key_bytes = run->header->key_bytes;
        reply.fits_cargo = kv_cargo_fits(run->shard);
        message_append(&reply.base, &result->body);
    }
}

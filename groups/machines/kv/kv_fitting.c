/* Holds a shard, and gives it its range. */
#include "groups/machines/kv/kv_fitting.h"

#include "groups/machines/kv/kv_history.h"
#include "groups/machines/kv/kv_marks.h"
#include "groups/machines/kv/kv_release.h"

static bool is_news(const KvShape *shape, uint64_t id)
{
    return id > MAX(shape->reshaping_id, shape->hold_id);
}

void kv_fitting_hold(struct kv_run *run, uint64_t id)
{
    KvShape shape = *run->shard->shape;
    if (is_news(&shape, id)) {
        shape.hold_id = id;
        shape.hold = KV_HOLD(UNSETTLED);
        kv_run_set_shape(run, &shape);
    }
}

/* A mirror's marks must cover its range. Those of keys that it takes back start from nothing. */
static KvMode *fit_mode(const KvShape *shape, struct key_span range, struct arena *arena)
{
    KvMode *mode = kv_mode_cut(shape->mode, range, true, arena);
    if (mode != NULL && mode->mirror) {
        struct kv_marks kept = kv_mode_get_marks(mode);
        struct kv_marks marks = kv_mode_get_marks(kv_mode_create_mirror(range, arena));
        kv_mode_set_marks(mode, kept.count > 0 ? kv_marks_replace(marks, kept, arena) : marks);
    }
    return mode;
}

bool kv_fitting_fit(struct kv_run *run, uint64_t id, const Flotilla__Disk__V1__KvReshape__Fit *fit,
                    struct status *status)
{
    KvShape shape = *run->shard->shape;
    struct key_span own = kv_shard_get_range(run->shard);
    struct key_span range = {slice_from_field(fit->range_start), slice_from_field(fit->range_end)};
    if (!is_news(&shape, id)) {
        return true;
    }
    if (key_span_is_empty(range) || !key_span_covers(kv_shape_get_holdings(&shape), range) ||
        fit->floor_revision > INT64_MAX) {
        return status_fail(status, REASON_INVALID_ARGUMENT,
                           "the shard does not hold the range that it is to have");
    }
    bool sweeps = kv_shard_has_leftovers(run->shard) || !key_span_covers(range, own);

    shape.mode = fit_mode(&shape, range, run->arena);
    shape.range_start = fit->range_start;
    shape.range_end = fit->range_end;
    shape.range_generation++;
    shape.reshaping_id = id;
    shape.hold_id = id;
    shape.hold = fit->gap ? KV_HOLD(GAP) : KV_HOLD(UNSPECIFIED);
    shape.phase = KV_PHASE(DONE);
    kv_run_set_shape(run, &shape);
    if (sweeps) {
        kv_release_begin(run);
    }
    if (fit->floor_revision != 0) {
        kv_history_break(run, MAX(run->header->revision + 1, fit->floor_revision));
    }
    return true;
}

bool kv_fitting_check_serving(const struct kv_shard *shard, struct status *status)
{
    if (shard->shape->hold == KV_HOLD(GAP)) {
        return status_fail(status, REASON_PRECONDITION_FAILED,
                           "these keys were lost with their shard; `flotilla recover` shows the "
                           "gap, and can fill it with an empty shard");
    }
    return shard->shape->hold == KV_HOLD(UNSPECIFIED) ||
           status_fail(status, REASON_STALE_ROUTE,
                       "the shard is being recovered; let `flotilla recover` finish");
}

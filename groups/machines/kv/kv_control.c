/* Checks who may change a shard's mode and keys, and changes the mode. */
#include "groups/machines/kv/kv_control.h"

#include "groups/machines/kv/kv_copied_keys.h"
#include "groups/machines/kv/kv_copy.h"
#include "groups/machines/kv/kv_history.h"
#include "groups/machines/kv/kv_staging.h"

static bool refuse(struct status *status, const char *problem)
{
    return status_fail(status, REASON_PRECONDITION_FAILED, "%s", problem);
}

static bool check_not_loading(const KvMode *mode, struct status *status)
{
    return !kv_mode_is_loading(mode) ||
           refuse(status, "the mirror is still loading its original's contents; try again later");
}

bool kv_control_check_request(const struct kv_shard *shard, const KvRequest *request,
                              struct status *status)
{
    const KvMode *mode = shard->shape->mode;
    if (!kv_mode_is_read_only(mode) || request->action_case == KV_ACTION(COMPACT)) {
        return true;
    }
    if (!kv_request_writes(request)) {
        return check_not_loading(mode, status);
    }
    return refuse(status, mode->sealed
                              ? "the keyspace is sealed, and takes no more writes"
                              : "the keyspace is a mirror; write to its original, or promote it");
}

static bool check_copier(const KvMode *mode, const KvControl *control, struct status *status)
{
    if (!mode->mirror) {
        return (control->copier == 0 && control->action_case == KV_CONTROL(SEAL)) ||
               refuse(status,
                      "the keyspace is not a mirror, or has been promoted; stop copying to it");
    }
    if (control->copier == 0) {
        return refuse(status, "the keyspace is a mirror, which only its copier may change");
    }
    return control->copier >= mode->copier ||
           refuse(status, "a later copier has taken over the mirror; stop copying to it");
}

static bool seal(struct kv_run *run, KvMode *mode, struct status *status)
{
    if (!check_not_loading(mode, status)) {
        return false;
    }
    mode->sealed = true;
    kv_staging_discard(run);
    return true;
}

static bool check_whole(const KvMode *mode, struct status *status)
{
    for (size_t i = 0; i < mode->n_marks; i++) {
        if (mode->marks[i]->revision == 0 || mode->marks[i]->loading) {
            return refuse(status, "the mirror does not hold all of its original's contents yet");
        }
    }
    return true;
}

static bool promote(struct kv_run *run, KvMode *mode,
                    const Flotilla__Disk__V1__KvControl__Promote *asked, struct status *status)
{
    if (asked->revision > KV_MAX_COPIED_REVISION) {
        return status_fail(status, REASON_INVALID_ARGUMENT, "the revision is too high");
    }
    if (!asked->forced && !check_whole(mode, status)) {
        return false;
    }
    if (mode->mirror && asked->revision > run->header->revision) {
        kv_history_break(run, asked->revision);
    }
    KvMode promoted = FLOTILLA__DISK__V1__KV_MODE__INIT;
    promoted.sealed = mode->sealed;
    *mode = promoted;
    kv_staging_discard(run);
    return true;
}

static bool change_mode(struct kv_run *run, const KvControl *control, KvMode *mode,
                        KvControlReply *reply, struct status *status)
{
    if (control->action_case == KV_CONTROL(PROMOTE)) {
        return promote(run, mode, control->promote, status);
    }
    if (!check_copier(mode, control, status)) {
        return false;
    }
    mode->copier = control->copier;
    if (control->action_case == KV_CONTROL(SEAL)) {
        return seal(run, mode, status);
    }
    if (control->action_case == KV_CONTROL(ADD_LEASES)) {
        return kv_copied_keys_add_leases(run, control->add_leases, kv_control_get_range(control),
                                         status);
    }
    return control->action_case == KV_CONTROL(CLAIM) ||
           kv_copy_apply(run, control, mode, reply, status);
}

/* A copy, which borrows from the shape. */
static KvMode get_mode(const struct kv_shard *shard)
{
    static const KvMode plain = FLOTILLA__DISK__V1__KV_MODE__INIT;
    return shard->shape->mode != NULL ? *shard->shape->mode : plain;
}

static bool apply(struct kv_run *run, const KvControl *control, KvControlReply *reply,
                  struct status *status)
{
    KvMode mode = get_mode(run->shard);
    if (!change_mode(run, control, &mode, reply, status)) {
        return false;
    }
    KvShape shape = *run->shard->shape;
    shape.mode = &mode;
    kv_run_set_shape(run, &shape);
    return true;
}

static bool check_control(const struct kv_run *run, const KvControl *control, struct status *status)
{
    struct key_span range = kv_control_get_range(control);
    if (control->action_case == KV_CONTROL(_NOT_SET) || key_span_is_empty(range) ||
        MAX(range.start.size, range.end.size) > KV_MAX_BOUND_BYTES ||
        (run->entry == NULL && control->action_case != KV_CONTROL(DESCRIBE))) {
        return status_fail(status, REASON_INVALID_ARGUMENT, "the shard's command is malformed");
    }
    return kv_shard_check_range(run->shard, range, status);
}

void kv_control_run(struct kv_run *run, const KvControl *control, struct machine_result *result)
{
    KvControlReply reply = FLOTILLA__DISK__V1__KV_CONTROL_REPLY__INIT;
    if (!check_control(run, control, &result->status) ||
        (control->action_case != KV_CONTROL(DESCRIBE) &&
         !apply(run, control, &reply, &result->status))) {
        return;
    }
    KvMode mode = get_mode(run->shard);
    if (control->action_case == KV_CONTROL(COPY)) {
        mode.note = NULL;
    }
    reply.range_start = run->shard->shape->range_start;
    reply.range_end = run->shard->shape->range_end;
    reply.revision = run->header->revision;
    reply.mode = &mode;
    message_append(&reply.base, &result->body);
}

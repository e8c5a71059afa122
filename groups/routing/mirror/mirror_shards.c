/* CopyChanges, and the other controls of a mirror's shards. Those go to all shards at once. A copy
 * goes to one after another, so that its note, which the last stores, covers the rest. */
#include "groups/routing/mirror/mirror_shards.h"

#include "groups/routing/kv_walk.h"
#include "groups/routing/mirror/mirror_routes.h"

typedef Flotilla__V1__Change Change;

struct round {
    struct mirror_target target;
    Flotilla__Disk__V1__KvControl control;
    size_t pending_count;
    struct status failure;
    struct mirror_tally tally;
    mirror_shards_handler *handler;
    void *context;
};

/* A part of the range that is still to be dealt with. */
struct errand {
    struct round *round;
    struct key_span range;
    struct slice sent_end; /* Of what the shard at its start was asked about. */
    unsigned miss_count;
};

static bool is_copy(const struct round *round)
{
    return round->control.action_case == KV_CONTROL(COPY);
}

static void end_errand(struct round *round, const struct status *failure)
{
    if (failure != NULL && status_is_ok(&round->failure)) {
        round->failure = *failure;
    }
    if (--round->pending_count > 0) {
        return;
    }
    if (status_is_ok(&round->failure)) {
        round->handler(round->context, &round->tally);
    } else {
        route_fail(round->target.call, &round->failure);
    }
}

static bool is_later(const Flotilla__Disk__V1__KvNote *a, const Flotilla__Disk__V1__KvNote *b)
{
    return b == NULL || a->copier > b->copier || (a->copier == b->copier && a->run > b->run);
}

static void add_to_tally(struct round *round, const Flotilla__Disk__V1__KvMode *mode)
{
    struct mirror_tally *tally = &round->tally;
    tally->copier = MAX(tally->copier, mode->copier);
    tally->promoted |= !mode->mirror;
    for (size_t i = 0; i < mode->n_marks; i++) {
        tally->loading |= mode->marks[i]->loading;
        tally->incomplete |= mode->marks[i]->loading || mode->marks[i]->revision == 0;
    }
    if (mode->note != NULL && is_later(mode->note, tally->note)) {
        struct arena *arena = round->target.call->arena;
        tally->note = message_unpack(&flotilla__disk__v1__kv_note__descriptor,
                                     message_pack(&mode->note->base, arena), arena);
    }
}

static void pursue(void *context, bool closed);

static void take_success(struct errand *errand, struct slice body)
{
    static const struct status unreadable = {
        REASON_VERSION_UNSUPPORTED, "the shard's answer could not be read; upgrade this node"};
    struct arena arena = {0};
    const Flotilla__Disk__V1__KvControlReply *reply =
        message_unpack(&flotilla__disk__v1__kv_control_reply__descriptor, body, &arena);
    if (reply == NULL || reply->mode == NULL) {
        end_errand(errand->round, &unreadable);
    } else if (reply->unfinished) {
        pursue(errand, false);
    } else if (!slice_equal(errand->sent_end, errand->range.end)) {
        errand->range.start = errand->sent_end;
        pursue(errand, false);
    } else {
        errand->round->tally.revision = MAX(errand->round->tally.revision, reply->revision);
        add_to_tally(errand->round, reply->mode);
        end_errand(errand->round, NULL);
    }
    arena_free(&arena);
}

static void take_reply(void *context, const struct host_reply *reply)
{
    struct errand *errand = context;
    struct status failure;
    if (route_check_reply(reply, &failure)) {
        take_success(errand, reply->body);
    } else if (reply->status->reason != REASON_STALE_ROUTE ||
               !route_pause(errand->round->target.call, &errand->miss_count, pursue, errand)) {
        end_errand(errand->round, &failure);
    }
}

/* The last row stays in any case, because it says where a page of a cut ends. */
static void narrow_copy(Flotilla__Disk__V1__KvCopy *copy, const struct key_layout *layout,
                        struct key_span range, struct arena *arena)
{
    Change *const *all = copy->changes;
    size_t count = copy->n_changes;
    copy->changes = ARENA_ARRAY(arena, Change *, count);
    copy->n_changes = 0;
    for (size_t i = 0; i < count; i++) {
        if (i + 1 == count || key_layout_is_within(layout, range, slice_from_field(all[i]->key))) {
            copy->changes[copy->n_changes++] = all[i];
        }
    }
}

static void send_to_shard(struct errand *errand, const struct directory_keyspace *keyspace,
                          uint64_t group_id)
{
    const struct round *round = errand->round;
    struct arena arena = {0};
    Flotilla__Disk__V1__KvControl control = round->control;
    control.range_start = slice_to_field(errand->range.start);
    control.range_end = slice_to_field(errand->sent_end);
    Flotilla__Disk__V1__KvCopy copy = FLOTILLA__DISK__V1__KV_COPY__INIT;
    if (is_copy(round)) {
        copy = *control.copy;
        control.copy = &copy;
        narrow_copy(&copy, &keyspace->layout,
                    (struct key_span){errand->range.start, errand->sent_end}, &arena);
        copy.note.len = slice_equal(errand->sent_end, errand->range.end) ? copy.note.len : 0;
    }
    KvCommand command = FLOTILLA__DISK__V1__KV_COMMAND__INIT;
    command.control = &control;
    bool reads = control.action_case == KV_CONTROL(DESCRIBE);
    route_submit(round->target.call,
                 (struct host_request){.kind = reads ? HOST_READ : HOST_WRITE,
                                       .group_id = group_id,
                                       .payload = message_pack(&command.base, &arena),
                                       .repeatable = true,
                                       .adds_data = copy.n_changes > 0,
                                       .needs_sync = control.action_case == KV_CONTROL(PROMOTE),
                                       .on_reply = take_reply,
                                       .context = errand});
    arena_free(&arena);
}

static struct errand *add_errand(struct round *round, struct key_span range)
{
    struct errand *errand = ARENA_NEW(round->target.call->arena, struct errand);
    *errand = (struct errand){.round = round, .range = range};
    round->pending_count++;
    return errand;
}

static void pursue(void *context, bool closed)
{
    static const struct status gone = {REASON_NOT_FOUND, "the mirror has been deleted"};
    (void)closed;
    struct errand *errand = context;
    struct round *round = errand->round;
    struct route_call *call = round->target.call;
    const struct directory_keyspace *keyspace =
        directory_get_keyspace(route_get_directory(call), round->target.id);
    if (keyspace == NULL) {
        end_errand(round, &gone);
        return;
    }
    while (errand != NULL) {
        const struct directory_shard *shard = directory_find_shard(keyspace, errand->range.start);
        errand->sent_end = arena_copy(
            call->arena, key_span_intersect(errand->range, kv_get_shard_range(shard)).end);
        struct errand *rest = NULL;
        if (!is_copy(round) && !slice_equal(errand->sent_end, errand->range.end)) {
            rest = add_errand(round, (struct key_span){errand->sent_end, errand->range.end});
            errand->range.end = errand->sent_end;
        }
        send_to_shard(errand, keyspace, shard->group->id);
        errand = rest;
    }
}

void mirror_shards_control(const struct mirror_target *target,
                           const Flotilla__Disk__V1__KvControl *control,
                           mirror_shards_handler *handler, void *context)
{
    struct round *round = ARENA_NEW(target->call->arena, struct round);
    *round = (struct round){
        .target = *target, .control = *control, .handler = handler, .context = context};
    struct key_span range = {slice_from_field(control->range_start),
                             slice_from_field(control->range_end)};
    pursue(add_errand(round, range), false);
}

void mirror_shards_tell(const struct mirror_target *target,
                        Flotilla__Disk__V1__KvControl__ActionCase action, uint64_t copier,
                        mirror_shards_handler *handler, void *context)
{
    Flotilla__Disk__V1__KvControl control = FLOTILLA__DISK__V1__KV_CONTROL__INIT;
    control.copier = copier;
    control.action_case = action;
    control.describe = true; /* The flags share their place. */
    mirror_shards_control(target, &control, handler, context);
}

/* ---- CopyChanges. The shards check the rows. ---- */

/* Field by field, so that nothing unknown enters the log. */
static Change *translate_change(const Change *asked, struct arena *arena)
{
    Change *change = ARENA_NEW(arena, Change);
    *change = *asked;
    change->base.n_unknown_fields = 0;
    change->previous = NULL;
    if (asked->current != NULL) {
        change->current = ARENA_NEW(arena, Flotilla__V1__KeyVersion);
        *change->current = *asked->current;
        change->current->base.n_unknown_fields = 0;
    }
    return change;
}

static Flotilla__Disk__V1__KvCopy *translate_copy(const Flotilla__V1__CopyChangesRequest *request,
                                                  struct arena *arena)
{
    Flotilla__Disk__V1__KvCopy *copy = KV_NEW(arena, copy);
    copy->run = request->run;
    copy->revision = request->revision;
    copy->continued = request->continued;
    copy->piece = request->piece;
    copy->contents = request->contents;
    copy->after_key = request->after_key;
    copy->after_revision = request->contents ? 0 : 1; /* Changes need a cut before them. */
    copy->n_changes = request->n_changes;
    copy->changes = ARENA_ARRAY(arena, Change *, request->n_changes);
    for (size_t i = 0; i < request->n_changes; i++) {
        copy->changes[i] = translate_change(request->changes[i], arena);
    }
    if (request->progress != NULL) {
        copy->note = slice_to_field(mirror_note_encode(
            (struct mirror_note){request->handle->copier, request->progress}, arena));
    }
    return copy;
}

static KvCargo *translate_leases(const Flotilla__V1__CopyChangesRequest *request,
                                 struct arena *arena)
{
    KvCargo *cargo = KV_NEW(arena, cargo);
    cargo->leases = ARENA_ARRAY(arena, KvCargoLease *, request->n_leases);
    for (; cargo->n_leases < request->n_leases; cargo->n_leases++) {
        KvCargoLease *lease = cargo->leases[cargo->n_leases] = KV_NEW(arena, cargo__lease);
        lease->id = request->leases[cargo->n_leases]->id;
        lease->ttl_ms = request->leases[cargo->n_leases]->ttl_ms;
    }
    return cargo;
}

bool mirror_range_is_sound(const Flotilla__V1__ShardRange *range)
{
    return range != NULL && range->start.len <= KV_MAX_BOUND_BYTES &&
           range->end.len <= KV_MAX_BOUND_BYTES &&
           !key_span_is_empty(
               (struct key_span){slice_from_field(range->start), slice_from_field(range->end)});
}

static void answer_copy(void *context, const struct mirror_tally *tally)
{
    (void)tally;
    Flotilla__V1__CopyChangesResponse response = FLOTILLA__V1__COPY_CHANGES_RESPONSE__INIT;
    route_succeed(context, &response.base);
}

static void copy_leases(const struct mirror_target *target, KvControl *control)
{
    struct route_call *call = target->call;
    const Flotilla__V1__CopyChangesRequest *request = (const void *)call->request;
    if (request->n_changes > 0 || request->contents ||
        !mirror_get_keyspace(target)->layout.no_split) {
        route_refuse(call, REASON_INVALID_ARGUMENT,
                     "leases are copied on their own, and only to a keyspace that is one unit");
        return;
    }
    control->action_case = KV_CONTROL(ADD_LEASES);
    control->add_leases = translate_leases(request, call->arena);
    mirror_shards_control(target, control, answer_copy, call);
}

void route_mirror_copy_changes(struct route_call *call)
{
    const Flotilla__V1__CopyChangesRequest *request = (const void *)call->request;
    struct mirror_target target;
    if (!mirror_find_opened(call, request->handle, &target)) {
        return;
    }
    if (!target.is_keyspace || !mirror_range_is_sound(request->range)) {
        route_refuse(call, REASON_INVALID_ARGUMENT,
                     "changes are copied to the mirror of a keyspace, with their frame's range");
        return;
    }
    Flotilla__Disk__V1__KvControl control = FLOTILLA__DISK__V1__KV_CONTROL__INIT;
    control.range_start = request->range->start;
    control.range_end = request->range->end;
    control.copier = request->handle->copier;
    if (request->n_leases > 0) {
        copy_leases(&target, &control);
        return;
    }
    control.action_case = KV_CONTROL(COPY);
    control.copy = translate_copy(request, call->arena);
    if (control.copy->note.len > KV_MAX_NOTE_BYTES) {
        route_refuse(call, REASON_TOO_LARGE, "the progress has %zu bytes; use at most %d",
                     control.copy->note.len, KV_MAX_NOTE_BYTES);
        return;
    }
    mirror_shards_control(&target, &control, answer_copy, call);
}

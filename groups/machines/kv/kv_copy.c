/* Checks a copy, applies the changes that are beyond the marks, and moves the marks. */
#include "groups/machines/kv/kv_copy.h"

#include <inttypes.h>

#include "groups/machines/kv/kv_copied_keys.h"
#include "groups/machines/kv/kv_copy_cut.h"
#include "groups/machines/kv/kv_staging.h"

static bool refuse_malformed(struct status *status)
{
    return status_fail(status, REASON_INVALID_ARGUMENT,
                       "the copy has a row that is malformed or out of order");
}

static bool are_changes_sound(struct kv_copied_changes changes, uint64_t max_revision)
{
    for (size_t i = 0; i < changes.count; i++) {
        if (!kv_copied_change_is_sound(changes.items[i], max_revision) ||
            (i > 0 && changes.items[i]->revision < changes.items[i - 1]->revision)) {
            return false;
        }
    }
    return true;
}

static bool check_copy(const KvCopy *copy, struct status *status)
{
    if (copy->note.len > KV_MAX_NOTE_BYTES) {
        return status_fail(status, REASON_TOO_LARGE, "a copier's note has at most %d bytes",
                           KV_MAX_NOTE_BYTES);
    }
    struct kv_copied_changes changes = {copy->changes, copy->n_changes};
    return (copy->revision <= KV_MAX_COPIED_REVISION &&
            (copy->contents ? kv_copy_cut_is_sound(copy)
                            : are_changes_sound(changes, KV_MAX_COPIED_REVISION))) ||
           refuse_malformed(status);
}

/* Whether it is in the marks' range, and they have not come so far. */
static bool is_new(const struct kv_run *run, struct kv_marks marks, const KvCopiedChange *change)
{
    struct unit_hash hash;
    const KvMark *mark = kv_marks_find(
        marks, key_layout_get_locator(&run->shard->layout, slice_from_field(change->key), &hash));
    return mark != NULL && change->revision > mark->revision;
}

/* A copier that starts again may repeat what came before the seal. */
static bool check_is_repeat(const struct kv_run *run, const KvCopy *copy, struct kv_marks marks,
                            struct status *status)
{
    for (size_t i = 0; i < copy->n_changes; i++) {
        if (is_new(run, marks, copy->changes[i])) {
            return status_fail(status, REASON_PRECONDITION_FAILED,
                               "the mirror is sealed, and takes no more changes");
        }
    }
    return true;
}

static bool check_no_gap(const KvCopy *copy, struct kv_marks marks, struct status *status)
{
    for (size_t i = 0; i < marks.count; i++) {
        if (marks.items[i]->loading) {
            return status_fail(status, REASON_PRECONDITION_FAILED,
                               "the mirror has only part of a cut; copy the contents again");
        }
        if (marks.items[i]->revision < copy->after_revision) {
            return status_fail(status, REASON_PRECONDITION_FAILED,
                               "the mirror has come to revision %" PRIu64 ", not %" PRIu64
                               "; go on from there",
                               marks.items[i]->revision, copy->after_revision);
        }
    }
    return true;
}

static bool have_reached(struct kv_marks marks, uint64_t revision)
{
    for (size_t i = 0; i < marks.count; i++) {
        if (marks.items[i]->revision < revision) {
            return false;
        }
    }
    return true;
}

/* Returns the original's revision up to which all is in. Transactions that the shard's own revision
 * has passed share the next one, which lets the original's catch up with it. */
static uint64_t make_changes(struct kv_run *run, struct kv_copied_changes changes,
                             struct kv_marks marks, uint64_t last_revision)
{
    uint64_t work_limit = run->work + KV_COPY_WORK;
    for (size_t i = 0; i < changes.count; i++) {
        const KvCopiedChange *change = changes.items[i];
        if (run->work > work_limit && change->revision > changes.items[i - 1]->revision) {
            return change->revision - 1;
        }
        if (!is_new(run, marks, change)) {
            continue;
        }
        if (change->revision > run->header->revision) {
            kv_run_close_revision(run);
            run->header->revision = change->revision - 1;
        }
        kv_copied_keys_change(run, change);
    }
    return last_revision;
}

static bool take_changes(struct kv_run *run, const KvControl *control, struct kv_marks marks,
                         bool *unfinished, struct status *status)
{
    const KvCopy *copy = control->copy;
    if (!check_no_gap(copy, marks, status)) {
        return false;
    }
    if (copy->continued) {
        return kv_staging_add(run, control, status);
    }
    /* The pieces before a last one that is repeated are gone. */
    struct kv_copied_changes changes = {copy->changes, copy->n_changes};
    if (!have_reached(marks, copy->revision) &&
        !kv_staging_gather(run, control, &changes, status)) {
        return false;
    }
    if (!are_changes_sound(changes, copy->revision)) {
        return refuse_malformed(status);
    }
    uint64_t reached = make_changes(run, changes, marks, copy->revision);
    run->header->revision = MAX(run->header->revision, reached);
    for (size_t i = 0; i < marks.count; i++) {
        marks.items[i]->revision = MAX(marks.items[i]->revision, reached);
    }
    *unfinished = reached < copy->revision;
    if (!*unfinished) {
        kv_staging_end_run(run, control);
    }
    return true;
}

static void leave_note(struct kv_run *run, const KvControl *control, KvMode *mode)
{
    KvNote *note = KV_NEW(run->arena, note);
    note->copier = control->copier;
    note->run = control->copy->run;
    note->data = control->copy->note;
    if (note->data.len > 0 && (mode->note == NULL || !kv_note_is_later(mode->note, note))) {
        mode->note = note;
    }
}

/* Each end of the range that is inside a mark may add one. */
static bool check_room(struct kv_marks all, struct kv_marks marks, struct status *status)
{
    const KvMark *first = marks.items[0];
    const KvMark *last = marks.items[marks.count - 1];
    struct key_span lowest = kv_mark_get_range(kv_marks_find(all, kv_mark_get_range(first).start));
    struct key_span highest = kv_mark_get_range(kv_marks_find(all, kv_mark_get_range(last).start));
    size_t count = all.count + !slice_equal(lowest.start, kv_mark_get_range(first).start) +
                   !slice_equal(highest.end, kv_mark_get_range(last).end);
    return count <= KV_MAX_MARKS ||
           status_fail(status, REASON_TOO_LARGE,
                       "one shard of a mirror follows at most %d of its original's; split it",
                       KV_MAX_MARKS);
}

bool kv_copy_apply(struct kv_run *run, const KvControl *control, KvMode *mode,
                   KvControlReply *reply, struct status *status)
{
    const KvCopy *copy = control->copy;
    struct kv_marks all = kv_mode_get_marks(mode);
    struct kv_marks marks = kv_marks_cut(all, kv_control_get_range(control), run->arena);
    kv_shard_require_sound(run->shard, marks.count > 0);
    if (!check_copy(copy, status)) {
        return false;
    }
    if (mode->sealed) {
        return check_is_repeat(run, copy, marks, status);
    }
    bool unfinished = false;
    if (!check_room(all, marks, status) ||
        !(copy->contents ? kv_copy_cut_take_page(run, copy, marks, &unfinished, status)
                         : take_changes(run, control, marks, &unfinished, status))) {
        return false;
    }
    kv_mode_set_marks(mode, kv_marks_replace(all, marks, run->arena));
    if (!unfinished && (copy->contents || !copy->continued)) {
        leave_note(run, control, mode);
    }
    reply->unfinished = unfinished;
    return true;
}

/* Cuts and joins lists of marks. */
#include "groups/machines/kv/kv_marks.h"

struct kv_marks kv_mode_get_marks(const KvMode *mode)
{
    return (struct kv_marks){mode->marks, mode->n_marks};
}

void kv_mode_set_marks(KvMode *mode, struct kv_marks marks)
{
    mode->marks = marks.items;
    mode->n_marks = marks.count;
}

struct key_span kv_mark_get_range(const KvMark *mark)
{
    return (struct key_span){slice_from_field(mark->range_start),
                             slice_from_field(mark->range_end)};
}

static KvMark *copy_mark(const KvMark *mark, struct key_span range, struct arena *arena)
{
    KvMark *copy = KV_NEW(arena, mark);
    copy->range_start = slice_to_field(range.start);
    copy->range_end = slice_to_field(range.end);
    copy->revision = mark->revision;
    copy->loading = mark->loading;
    copy->loaded_key = mark->loaded_key;
    return copy;
}

struct kv_marks kv_marks_cut(struct kv_marks marks, struct key_span range, struct arena *arena)
{
    struct kv_marks cut = {.items = ARENA_ARRAY(arena, KvMark *, marks.count)};
    for (size_t i = 0; i < marks.count; i++) {
        struct key_span overlap = key_span_intersect(kv_mark_get_range(marks.items[i]), range);
        if (!key_span_is_empty(overlap)) {
            cut.items[cut.count++] = copy_mark(marks.items[i], overlap, arena);
        }
    }
    return cut;
}

static bool are_as_far(const KvMark *a, const KvMark *b)
{
    return a->revision == b->revision && !a->loading == !b->loading &&
           slice_equal(slice_from_field(a->loaded_key), slice_from_field(b->loaded_key));
}

static struct kv_marks join(struct kv_marks lower, struct kv_marks upper, struct arena *arena)
{
    struct kv_marks joined = {.items = ARENA_ARRAY(arena, KvMark *, lower.count + upper.count)};
    for (size_t i = 0; i < lower.count + upper.count; i++) {
        const KvMark *mark = i < lower.count ? lower.items[i] : upper.items[i - lower.count];
        if (joined.count > 0 && are_as_far(joined.items[joined.count - 1], mark)) {
            joined.items[joined.count - 1]->range_end = mark->range_end;
        } else {
            joined.items[joined.count++] = copy_mark(mark, kv_mark_get_range(mark), arena);
        }
    }
    return joined;
}

struct kv_marks kv_marks_replace(struct kv_marks all, struct kv_marks inner, struct arena *arena)
{
    struct key_span every_key = {0};
    struct key_span below = key_span_after_span(every_key, kv_mark_get_range(inner.items[0]), true);
    struct key_span above =
        key_span_after_span(every_key, kv_mark_get_range(inner.items[inner.count - 1]), false);
    return join(join(kv_marks_cut(all, below, arena), inner, arena),
                kv_marks_cut(all, above, arena), arena);
}

const KvMark *kv_marks_find(struct kv_marks marks, struct slice sort_key)
{
    size_t low = 0;
    size_t high = marks.count;
    while (low < high) {
        size_t middle = low + (high - low) / 2;
        struct key_span range = kv_mark_get_range(marks.items[middle]);
        if (key_span_contains(range, sort_key)) {
            return marks.items[middle];
        }
        if (slice_compare(sort_key, range.start) < 0) {
            high = middle;
        } else {
            low = middle + 1;
        }
    }
    return NULL;
}

bool kv_mode_is_read_only(const KvMode *mode)
{
    return mode != NULL && (mode->sealed || mode->mirror);
}

bool kv_mode_is_loading(const KvMode *mode)
{
    for (size_t i = 0; mode != NULL && i < mode->n_marks; i++) {
        if (mode->marks[i]->loading) {
            return true;
        }
    }
    return false;
}

KvMode *kv_mode_create_mirror(struct key_span range, struct arena *arena)
{
    KvMode *mode = KV_NEW(arena, mode);
    mode->mirror = true;
    mode->marks = ARENA_NEW(arena, KvMark *);
    mode->marks[mode->n_marks++] = copy_mark(KV_NEW(arena, mark), range, arena);
    return mode;
}

KvMode *kv_mode_cut(const KvMode *mode, struct key_span range, bool with_note, struct arena *arena)
{
    if (mode == NULL) {
        return NULL;
    }
    KvMode *cut = KV_NEW(arena, mode);
    *cut = *mode;
    cut->note = with_note ? mode->note : NULL;
    kv_mode_set_marks(cut, kv_marks_cut(kv_mode_get_marks(mode), range, arena));
    return cut;
}

bool kv_note_is_later(const KvNote *note, const KvNote *other)
{
    return other == NULL || note->copier > other->copier ||
           (note->copier == other->copier && note->run > other->run);
}

static bool do_marks_cover(struct kv_marks marks, struct key_span range)
{
    for (size_t i = 0; i < marks.count; i++) {
        struct key_span own = kv_mark_get_range(marks.items[i]);
        if (key_span_is_empty(own) || !slice_equal(own.start, range.start) ||
            !key_span_covers(range, own)) {
            return false;
        }
        range = key_span_after_span(range, own, false);
    }
    return key_span_is_empty(range);
}

bool kv_mode_absorb(KvMode **keeper, const KvMode *donor, struct key_span donor_range, bool below,
                    struct arena *arena)
{
    const KvMode *own = *keeper;
    if (!kv_mode_is_read_only(own) || !kv_mode_is_read_only(donor)) {
        return kv_mode_is_read_only(own) == kv_mode_is_read_only(donor);
    }
    if (!own->sealed != !donor->sealed || !own->mirror != !donor->mirror) {
        return false;
    }
    if (!own->mirror) {
        return true;
    }
    struct kv_marks kept = kv_mode_get_marks(own);
    struct kv_marks added = kv_mode_get_marks(donor);
    if (!do_marks_cover(added, donor_range) || kept.count + added.count > KV_MAX_MARKS) {
        return false;
    }
    KvMode *joined = KV_NEW(arena, mode);
    *joined = *own;
    joined->copier = MAX(own->copier, donor->copier);
    if (donor->note != NULL && kv_note_is_later(donor->note, own->note)) {
        joined->note = donor->note;
    }
    kv_mode_set_marks(joined, below ? join(added, kept, arena) : join(kept, added, arena));
    *keeper = joined;
    return true;
}

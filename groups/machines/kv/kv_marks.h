/* Arithmetic on a mirror's marks, and what becomes of a KvMode in splits and merges.
 * Results are in the arena, and borrow bounds, keys and notes from the arguments. */
#pragma once

#include "groups/machines/kv/kv_command.h"

/* Each starts where the one before ends. */
struct kv_marks {
    KvMark **items;
    size_t count;
};

struct kv_marks kv_mode_get_marks(const KvMode *mode);
void kv_mode_set_marks(KvMode *mode, struct kv_marks marks);
struct key_span kv_mark_get_range(const KvMark *mark);

/* Copies of the marks, cut to `range`. */
struct kv_marks kv_marks_cut(struct kv_marks marks, struct key_span range, struct arena *arena);
/* `all` with `inner` in the place of what that covers. Equal neighbours become one. */
struct kv_marks kv_marks_replace(struct kv_marks all, struct kv_marks inner, struct arena *arena);
/* NULL if none holds the sort key. */
const KvMark *kv_marks_find(struct kv_marks marks, struct slice sort_key);

/* These take NULL for a shard that was never sealed or a mirror. */
bool kv_mode_is_read_only(const KvMode *mode);
bool kv_mode_is_loading(const KvMode *mode);

/* Of a mirror that has copied nothing. */
KvMode *kv_mode_create_mirror(struct key_span range, struct arena *arena);
/* For one side of a split. NULL stays NULL. */
KvMode *kv_mode_cut(const KvMode *mode, struct key_span range, bool with_note, struct arena *arena);

/* Adds a donor's mode to its keeper's. False if the two must stay apart: one is sealed or a mirror
 * and the other is not, or their marks are too many or do not fit the donor's range. */
bool kv_mode_absorb(KvMode **keeper, const KvMode *donor, struct key_span donor_range, bool below,
                    struct arena *arena);

/* Whether `note` was left after `other`, which may be NULL. */
bool kv_note_is_later(const KvNote *note, const KvNote *other);

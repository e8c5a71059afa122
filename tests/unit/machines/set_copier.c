/* Reads as the feed's engine does, and writes as `flotilla mirror` does. */
#include "tests/unit/machines/set_copier.h"

#include "groups/machines/kv/kv_feed_rows.h"
#include "tests/unit/machines/reshape_support.h"

enum { MAX_CATCH_UP_STEPS = 10000 };

static void set_position(struct set_copier *copier, struct key_span range, uint64_t revision)
{
    struct kv_marks inner = kv_marks_cut(copier->cursor, range, &copier->arena);
    for (size_t i = 0; i < inner.count; i++) {
        inner.items[i]->revision = revision;
    }
    copier->cursor = kv_marks_replace(copier->cursor, inner, &copier->arena);
}

void set_copier_start(struct set_copier *copier)
{
    copier->id++;
    copier->run_count = 0;
    copier->run.query = NULL;
    const KvNote *note = NULL;
    SHARD_SET_FOREACH (shard, copier->to) {
        const KvMode *mode = shard_control(shard, CONTROL_OF(shard, CLAIM, copier->id))->mode;
        note = mode->note != NULL && kv_note_is_later(mode->note, note) ? mode->note : note;
    }
    copier->cursor = kv_mode_get_marks(
        note != NULL ? message_unpack(&flotilla__disk__v1__kv_mode__descriptor,
                                      slice_from_field(note->data), &copier->arena)
                     : kv_mode_create_mirror((struct key_span){0}, &copier->arena));
    SHARD_SET_FOREACH (shard, copier->to) {
        const KvMode *mode = shard_get_mode(shard);
        for (size_t i = 0; i < mode->n_marks; i++) {
            if (mode->marks[i]->loading) {
                set_position(copier, kv_mark_get_range(mode->marks[i]), 0);
            }
        }
    }
}

void set_copier_free(struct set_copier *copier)
{
    arena_free(&copier->arena);
    VECTOR_FREE(&copier->run.rows);
    VECTOR_FREE(&copier->sent);
}

static void begin_run(struct set_copier *copier)
{
    struct rng *rng = copier->rng;
    const KvMark *part = copier->cursor.items[rng_below(rng, copier->cursor.count)];
    struct key_span range = kv_mark_get_range(part);
    struct shard *source = shard_set_find(copier->from, range.start);
    for (struct shard *next = shard_set_get_next(copier->from, source);
         next != NULL && key_span_contains(range, shard_get_range(next).start) &&
         rng_chance(rng, 50);
         next = shard_set_get_next(copier->from, next)) {
        source = next;
    }
    range = key_span_intersect(range, shard_get_range(source));

    struct copied_run *run = &copier->run;
    *run =
        (struct copied_run){.source = source, .after_revision = part->revision, .rows = run->rows};
    run->rows.count = 0;
    if (part->revision == 0) {
        run->query = query_contents(source, range);
    } else {
        run->query = query_changes(source, range, part->revision);
        run->query->changes->as_segment = rng_chance(rng, 50);
        run->query->changes->previous_values = rng_chance(rng, 50);
    }
    run->query->max_bytes = rng_chance(rng, 60) ? rng_between(rng, 1, 400) : 0;
    copier->run_count++;
    copier->reshaping_id = copier->to->reshaping_id;
}

static const KvFeedReply *read_page(struct set_copier *copier)
{
    struct copied_run *run = &copier->run;
    const KvFeedReply *reply = shard_feed(run->source, run->query);
    while (reply != NULL && reply->referral != NULL) {
        copier->referral_count++;
        run->source = shard_set_find_referred(copier->from, run->source, reply->referral);
        run->query->range_start = reply->referral->range_start;
        run->query->range_end = reply->referral->range_end;
        run->query->last_revision = reply->referral->last_revision;
        reply = shard_feed(run->source, run->query);
    }
    return reply;
}

static KvCopy *make_copy(struct set_copier *copier, const KvFeedReply *reply)
{
    struct copied_run *run = &copier->run;
    KvCopy *copy = KV_NEW(&copier->arena, copy);
    copy->run = copier->run_count;
    copy->revision = reply->revision;
    copy->changes = reply->changes;
    copy->n_changes = reply->n_changes;
    copy->contents = run->after_revision == 0;
    if (copy->contents) {
        copy->continued = reply->more;
        copy->after_key = run->last_key;
    } else {
        copy->continued = reply->next_sequence != 0;
        copy->after_revision = run->after_revision;
        copy->piece = run->piece++;
        copier->piece_count += copy->continued;
    }
    if (rng_chance(copier->rng, 30)) {
        KvMode *cursor = KV_NEW(&copier->arena, mode);
        kv_mode_set_marks(cursor, copier->cursor);
        copy->note = slice_to_field(message_pack(&cursor->base, &copier->arena));
    }
    for (size_t i = 0; i < reply->n_changes; i++) {
        run->last_key = reply->changes[i]->key;
        VECTOR_PUSH(&run->rows, reply->changes[i]);
    }
    return copy;
}

static bool deliver(struct set_copier *copier, KvCopy *copy)
{
    SHARD_SET_FOREACH (shard, copier->to) {
        struct key_span range =
            key_span_intersect(kv_feed_get_range(copier->run.query), shard_get_range(shard));
        if (key_span_is_empty(range)) {
            continue;
        }
        KvControl *control = CONTROL_OF(shard, COPY, copier->id);
        control_set_range(control, range);
        control->copy = copy;
        VECTOR_PUSH(&copier->sent, control);
        if (shard_control(shard, control) == NULL) {
            /* Only pieces, which do not move with their keys, give a copier cause to start again.
             */
            assert_int_equal(shard_get_reason(shard), REASON_PRECONDITION_FAILED);
            assert_true(copy->piece > 0 && copier->to->reshaping_id > copier->reshaping_id);
            return false;
        }
        if (rng_chance(copier->rng, 2)) {
            return false; /* A crash. */
        }
    }
    return true;
}

void set_copier_step(struct set_copier *copier)
{
    struct copied_run *run = &copier->run;
    if (run->query == NULL) {
        begin_run(copier);
    }
    const KvFeedReply *reply = read_page(copier);
    struct key_span range = kv_feed_get_range(run->query);
    if (reply == NULL || reply->behind) {
        if (shard_get_reason(run->source) == REASON_COMPACTED) {
            copier->compacted_count += run->after_revision != 0;
            set_position(copier, range, 0);
        }
        run->query = NULL;
        return;
    }
    KvCopy *copy = make_copy(copier, reply);
    run->revision = reply->revision;
    if (!copy->continued && copier->see_run != NULL) {
        copier->see_run(run);
    }
    if (!deliver(copier, copy)) {
        set_copier_start(copier);
    } else if (copy->continued) {
        query_continue(run->query, reply);
    } else {
        set_position(copier, range, reply->revision);
        run->query = NULL;
    }
}

void set_copier_repeat(struct set_copier *copier)
{
    size_t count = copier->sent.count;
    if (count > 0) {
        KvControl *control = copier->sent.items[count - 1 - rng_below(copier->rng, MIN(count, 20))];
        shard_control(shard_set_find(copier->to, slice_from_field(control->range_start)), control);
    }
}

static bool has_caught_up(struct set_copier *copier)
{
    SHARD_SET_FOREACH (shard, copier->from) {
        uint64_t revision = shard_control(shard, CONTROL_OF(shard, DESCRIBE, 0))->revision;
        struct kv_marks parts =
            kv_marks_cut(copier->cursor, shard_get_range(shard), &copier->arena);
        if (parts.count > 1 || parts.items[0]->revision < revision) {
            return false;
        }
    }
    return copier->run.query == NULL;
}

void set_copier_catch_up(struct set_copier *copier)
{
    for (size_t step = 0; !has_caught_up(copier); step++) {
        assert_true(step < MAX_CATCH_UP_STEPS);
        set_copier_step(copier);
    }
}

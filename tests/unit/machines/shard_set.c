/* Plays the catalog and the reshaper. */
#include "tests/unit/machines/shard_set.h"

#include "tests/unit/machines/reshape_support.h"

enum { FIRST_GROUP_ID = MACHINE_FIXTURE_GROUP_ID + 1 };

static struct set_member add_member(struct shard_set *set, struct shard *parent)
{
    struct set_member member = {.shard = shard_create(set->options),
                                .parent = parent,
                                .group_id = FIRST_GROUP_ID + set->members.count};
    VECTOR_PUSH(&set->members, member);
    return member;
}

struct shard *shard_set_open(struct shard_set *set, struct shard_options options)
{
    *set = (struct shard_set){.options = options};
    return add_member(set, NULL).shard;
}

void shard_set_close(struct shard_set *set)
{
    VECTOR_FOREACH (member, &set->members) {
        shard_destroy(member->shard);
    }
    VECTOR_FREE(&set->members);
}

static struct set_member *get_member(struct shard_set *set, const struct shard *shard)
{
    struct set_member *member = set->members.items;
    while (member->shard != shard) {
        member++;
    }
    return member;
}

struct shard *shard_set_find(struct shard_set *set, struct slice sort_key)
{
    struct set_member *member = set->members.items;
    while (member->merged || !key_span_contains(shard_get_range(member->shard), sort_key)) {
        member++;
    }
    return member->shard;
}

struct shard *shard_set_find_key(struct shard_set *set, const char *key)
{
    struct unit_hash hash;
    return shard_set_find(
        set, key_layout_get_locator(&set->options.layout, slice_from_text(key), &hash));
}

struct shard *shard_set_get_next(struct shard_set *set, struct shard *shard)
{
    struct slice start = shard != NULL ? shard_get_range(shard).end : SLICE_EMPTY;
    return shard != NULL && start.size == 0 ? NULL : shard_set_find(set, start);
}

/* Every fixture has the same id, which is what a child knows its parent by. */
struct shard *shard_set_find_referred(struct shard_set *set, const struct shard *referrer,
                                      const KvReferral *referral)
{
    if (referral->group_id == MACHINE_FIXTURE_GROUP_ID) {
        return get_member(set, referrer)->parent;
    }
    assert_in_range(referral->group_id, FIRST_GROUP_ID, FIRST_GROUP_ID + set->members.count - 1);
    return set->members.items[referral->group_id - FIRST_GROUP_ID].shard;
}

static void release(struct shard *shard)
{
    const KvShape *shape = shard_describe(shard);
    if (shape->phase == KV_PHASE(HANDING_OVER)) {
        shard_reshape(shard, step_of(shard, shape->reshaping_id, KV_STEP(RELEASE)));
        machine_fixture_pass_time(shard->fixture, 0);
    }
}

struct shard *shard_set_split(struct shard_set *set, struct slice at)
{
    struct shard *parent = shard_set_find(set, at);
    release(parent);
    struct set_member child = add_member(set, parent);
    assert_non_null(
        shard_reshape(parent, step_split(parent, ++set->reshaping_id, at, child.group_id)));
    assert_int_equal(shard_inherit(child.shard, child.group_id, parent), MACHINE_INHERITANCE_DONE);
    return child.shard;
}

bool shard_set_merge(struct shard_set *set, struct shard *donor, struct shard *keeper)
{
    release(donor);
    release(keeper);
    uint64_t id = ++set->reshaping_id;
    shard_reshape(donor, step_of(donor, id, KV_STEP(FREEZE)));
    KvReshape *absorb = step_absorb(keeper, donor, NULL);
    struct set_member *member = get_member(set, donor);
    absorb->absorb->group_id = member->group_id;
    member->merged = shard_reshape(keeper, absorb)->shape->phase == KV_PHASE(DONE);
    if (!member->merged) {
        shard_reshape(donor, step_of(donor, id, KV_STEP(THAW)));
    }
    return member->merged;
}

void shard_set_pass_time(struct shard_set *set, uint64_t elapsed_ms)
{
    VECTOR_FOREACH (member, &set->members) {
        machine_fixture_pass_time(member->shard->fixture, elapsed_ms);
        release(member->shard);
    }
}

/* Builds and runs the steps of splits and merges. */
#include "tests/unit/machines/reshape_support.h"

enum { INHERITANCE_STEP_BYTES = 200 };

KvReshape *step_of(struct shard *shard, uint64_t id, Flotilla__Disk__V1__KvReshape__StepCase kind)
{
    KvReshape *step = KV_NEW(&shard->arena, reshape);
    step->id = id;
    step->step_case = kind;
    return step;
}

KvReshape *step_split(struct shard *shard, uint64_t id, struct slice at, uint64_t child_group_id)
{
    KvReshape *step = step_of(shard, id, KV_STEP(SPLIT));
    step->split = KV_NEW(&shard->arena, reshape__split);
    step->split->at = slice_to_field(arena_copy(&shard->arena, at));
    step->split->child_group_id = child_group_id;
    return step;
}

KvReshape *step_absorb(struct shard *keeper, struct shard *donor, size_t *read_count)
{
    const KvShape *shape = shard_describe(donor);
    assert_int_equal(shape->phase, KV_PHASE(FROZEN));
    KvReshape *read = step_of(donor, shape->reshaping_id, KV_STEP(READ_CARGO));
    struct buffer cargo = {0};
    size_t count = 0;
    do {
        const KvReshapeReply *reply = shard_reshape(donor, read);
        buffer_append(&cargo, slice_from_field(reply->cargo));
        read->read_cargo = reply->position;
        count++;
    } while (read->read_cargo.len > 0);
    if (read_count != NULL) {
        *read_count = count;
    }

    KvReshape *step = step_of(keeper, shape->reshaping_id, KV_STEP(ABSORB));
    step->absorb = KV_NEW(&keeper->arena, reshape__absorb);
    step->absorb->range_generation = shard_describe(keeper)->range_generation;
    step->absorb->range_start = shape->range_start;
    step->absorb->range_end = shape->range_end;
    step->absorb->revision = shape->since_revision;
    step->absorb->last_change_revision = shape->since_last_change_revision;
    step->absorb->latest_wall_ms = shape->since_latest_wall_ms;
    step->absorb->mode = shape->mode;
    step->absorb->cargo = slice_to_field(arena_copy(&keeper->arena, buffer_slice(&cargo)));
    buffer_free(&cargo);
    return step;
}

const KvReshapeReply *shard_reshape(struct shard *shard, KvReshape *step)
{
    KvCommand command = FLOTILLA__DISK__V1__KV_COMMAND__INIT;
    command.reshape = step;
    struct slice bytes = message_pack(&command.base, &shard->arena);
    const struct machine_result *result = kv_reshape_writes(step)
                                              ? machine_fixture_apply(shard->fixture, bytes)
                                              : machine_fixture_query(shard->fixture, bytes);
    if (!status_is_ok(&result->status)) {
        return NULL;
    }
    return message_unpack(&flotilla__disk__v1__kv_reshape_reply__descriptor,
                          buffer_slice(&result->body), &shard->arena);
}

const KvShape *shard_describe(struct shard *shard)
{
    return shard_reshape(shard, step_of(shard, 0, KV_STEP(DESCRIBE)))->shape;
}

struct key_span shard_get_range(struct shard *shard)
{
    const KvShape *shape = shard_describe(shard);
    return (struct key_span){slice_from_field(shape->range_start),
                             slice_from_field(shape->range_end)};
}

struct test_heir {
    struct machine_heir heir;
    struct state_view *view;
};

static void put_row(struct machine_heir *heir, struct slice key, struct slice value)
{
    struct state_view *view = CONTAINER_OF(heir, struct test_heir, heir)->view;
    struct slice earlier;
    assert_false(state_get(view, key, &earlier));
    state_put(view, key, value);
}

enum machine_inheritance shard_inherit(struct shard *child, uint64_t child_group_id,
                                       struct shard *parent)
{
    struct machine_fixture *fixture = child->fixture;
    machine_fixture_save(parent->fixture);
    struct test_heir test = {
        .heir = {.group_id = child_group_id,
                 .settings = fixture->context.settings,
                 .cut =
                     state_store_cut_group(parent->fixture->state_store, MACHINE_FIXTURE_GROUP_ID),
                 .put = put_row},
        .view = fixture->context.state,
    };
    enum machine_inheritance outcome = MACHINE_INHERITANCE_GOES_ON;
    while (outcome == MACHINE_INHERITANCE_GOES_ON) {
        outcome = kv_machine_type.inherit(&test.heir, INHERITANCE_STEP_BYTES);
    }
    test.heir.cut->engine->ops->close_cursor(test.heir.cut);
    buffer_free(&test.heir.progress);

    kv_machine_type.close(fixture->machine);
    fixture->clock_ms = test.heir.clock_ms;
    machine_fixture_open(fixture, &kv_machine_type);
    return outcome;
}

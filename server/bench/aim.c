/* Unary calls have a guide. A stream has no trailer for each reply, but its replies name leaders.
 */
#include "server/bench/aim.h"

#include <stdio.h>

#include "flotilla/v1/log.pb-c.h"

struct aim {
    struct guide *guide; /* NULL for a stream. */
    struct leaders *leaders;
    struct leader_hint *hints;
    size_t hint_count;
};

struct aim *aim_create(struct leaders *leaders, const char *keyspace)
{
    struct aim *aim = ALLOC(struct aim);
    aim->guide = guide_create(leaders, keyspace);
    return aim;
}

struct aim *aim_create_for_stream(struct leaders *leaders, struct leader_hint *hints, size_t count)
{
    struct aim *aim = ALLOC(struct aim);
    *aim = (struct aim){.leaders = leaders, .hints = hints, .hint_count = count};
    return aim;
}

void aim_destroy(struct aim *aim)
{
    if (aim != NULL) {
        guide_destroy(aim->guide);
        free(aim);
    }
}

static struct slice get_key(const struct load_source *source, uint64_t number)
{
    return source->get_key != NULL ? source->get_key(source->context, number) : SLICE_EMPTY;
}

struct rpc_channel *aim_choose(struct aim *aim, const struct load_source *source, uint64_t number)
{
    if (aim->guide != NULL) {
        return guide_choose(aim->guide, get_key(source, number));
    }
    const struct leader_hint *hint = &aim->hints[number % aim->hint_count];
    return leaders_find_channel(aim->leaders, hint->address, hint->cluster_id);
}

bool aim_learn(struct aim *aim, const struct load_source *source, uint64_t number,
               const struct rpc_channel *chosen, const struct rpc_result *result)
{
    if (aim->guide != NULL) {
        return guide_learn(aim->guide, get_key(source, number), chosen, result);
    }
    if (result->status.code != RPC_OK) {
        if (chosen != NULL) {
            leaders_suspend(aim->leaders, chosen);
        }
        return false;
    }
    const Flotilla__V1__ProposeStreamResponse *reply = result->message;
    struct leader_hint *hint = &aim->hints[number % aim->hint_count];
    if (strcmp(hint->address, reply->leader_address) != 0) {
        (void)snprintf(hint->address, sizeof hint->address, "%s", reply->leader_address);
    }
    return chosen != NULL && chosen == aim_choose(aim, source, number);
}

/* Whole simulated nodes for tests that script their own faults. Every checker of the seeded runs
 * watches here too. Keys are in the keyspace `default`, and nodes are named by their machines'
 * numbers, which for founders are their ids. */
#pragma once

#include "flotilla/peer/v1/frame.pb-c.h"
#include "flotilla/v1/admin.pb-c.h"
#include "tests/sim/world/call.h"
#include "tests/support/unit.h"

enum { DEFAULT_GROUP_ID = 2, SCRIPT_ELECTION_MS = 2000 };

/* A test that takes a `struct sim *` and is run on several seeds, each with a new cluster. */
#define SCRIPT(name, node_count)              \
    static void play_##name(struct sim *sim); \
    static void name(void **state)            \
    {                                         \
        (void)state;                          \
        script_play(play_##name, node_count); \
    }                                         \
    static void play_##name(struct sim *sim)

void script_play(void (*play)(struct sim *sim), size_t node_count);

/* For a test that is too long to repeat. At the end every node must be running, and the cluster
 * must come to rest with equal replicas. SIM_TRACE in the environment prints the trace. */
struct sim *script_begin(uint64_t seed, size_t node_count);
void script_end(struct sim *sim);
/* Instead of that, for a test that has checked the end itself. */
void script_discard(struct sim *sim);

/* A call, and what came of it. It lasts until the script ends. */
struct outcome {
    struct sim_call call;
    bool answered;
    enum reason reason;
    const void *response;
};

/* These start a call, which may take up to a minute. */
struct outcome *script_call(struct sim *sim, uint64_t node, route_handler *handler,
                            const ProtobufCMessage *request);
struct outcome *script_put(struct sim *sim, uint64_t node, const char *key, const char *value);
struct outcome *script_get(struct sim *sim, uint64_t node, const char *key);

/* These run until the answer. The second requires a success within the limit. */
enum reason script_await(struct sim *sim, struct outcome *outcome);
const void *script_succeed(struct sim *sim, struct outcome *outcome, uint64_t limit_ms);

/* The value that a successful get found, or "". */
const char *script_read_value(struct outcome *get);

/* Each must succeed within three election timeouts. */
void script_write(struct sim *sim, uint64_t node, const char *key, const char *value);
const char *script_read(struct sim *sim, uint64_t node, const char *key);
void script_transfer(struct sim *sim, const char *group, uint64_t to_node);

/* These are planned by the time that they return. The first is for the default keyspace. */
#define SCRIPT_CHANGE(name) FLOTILLA__V1__CHANGE_MEMBERS_REQUEST__CHANGE_##name
void script_change(struct sim *sim, uint64_t via_node,
                   Flotilla__V1__ChangeMembersRequest__ChangeCase change, uint64_t node);
void script_remove_node(struct sim *sim, uint64_t via_node, uint64_t node);

/* Starts a machine whose volume is empty, and runs until it is admitted. */
void script_join(struct sim *sim, uint64_t node);

/* Runs until every plan is reached, and every running replica is caught up and quiet. */
void script_settle(struct sim *sim);

/* For a test that puts a fault at each step of something. */
void script_run_events(struct sim *sim, uint64_t count);

/* Gives the running hosts the scenario's tuning, which the test has changed. */
void script_retune(struct sim *sim);

struct raft_status script_get_status(struct sim *sim, uint64_t node, uint64_t group_id);

/* The running node that leads the group in the highest term, or zero. */
uint64_t script_find_leader(struct sim *sim, uint64_t group_id);

void script_isolate(struct sim *sim, uint64_t node);
/* Mends every link, and removes any filter. */
void script_heal(struct sim *sim);

/* Shows `judge` every Raft message of the default keyspace. A frame is delayed by the most that it
 * returns for any of them, and dropped for SCRIPT_DROP. */
#define SCRIPT_DROP UINT64_MAX
typedef uint64_t script_judge(uint64_t from, uint64_t to, const struct raft_message *message);
void script_filter(struct sim *sim, script_judge *judge);

/* A filter that drops every frame with an envelope that matches. */
#define SCRIPT_BODY(name) FLOTILLA__PEER__V1__ENVELOPE__BODY_##name
typedef Flotilla__Peer__V1__Envelope script_envelope;
typedef bool script_matcher(uint64_t from, uint64_t to, const script_envelope *envelope);
void script_drop(struct sim *sim, script_matcher *matcher);
void script_drop_heartbeats(struct sim *sim, uint64_t node);

static inline struct sim_node *script_node(struct sim *sim, uint64_t number)
{
    return &sim->nodes[number - 1];
}

/* Plays the steps of input.proto to a cluster in memory. */
#pragma once

#include "groups/routing/feed/feed_stream.h"
#include "input.pb-c.h"
#include "tests/fuzz/cluster.h"

struct player {
    struct cluster *cluster;
    struct arena arena;
    size_t open_calls;
    size_t failed_calls;
    bool has_uploaded;
    /* Of the latest responses that had one. */
    struct slice token;
    struct slice page_token;
    struct slice position;
    Flotilla__V1__MirrorHandle handle;

    struct feed_stream_owner feed_owner;
    struct feed_stream *feed; /* May be NULL. */
    /* If set, it is shown each response of the feed, and may change it. */
    void (*overhear_feed)(struct player *player, Flotilla__V1__SubscribeResponse *response);
};

/* samples.txtpb, in the arena. */
Fuzz__Samples *script_get_samples(struct arena *arena);

/* Starts a cluster, and plays the samples' setup. */
void player_start(struct player *player);

/* Waits for the open calls, which must end by their deadline, and frees everything. */
void player_finish(struct player *player);

/* NULL if the input is no script, or if the gRPC layer would refuse one of its requests. */
Fuzz__Script *player_read_script(struct player *player, struct slice input);

/* NULL unless the step is a call. */
ProtobufCMessage *step_get_request(const Fuzz__Step *step);

/* Does not wait for a call to end. Frames are ignored. */
void player_take_step(struct player *player, struct node *node, const Fuzz__Step *step);

/* For the samples: replaces the tokens, positions and handles of the step's request with the latest
 * real ones. */
void player_fill_tokens(struct player *player, const Fuzz__Step *step);

/* Starts the player, and plays the sample to node 1 with real tokens, which stay in it. */
void player_play_sample(struct player *player, const Fuzz__Script *sample);

/* Plays every sample, with this as the cluster's catch_install, which some must reach. */
void script_catch_installs(void (*catch_install)(struct node *node, struct spool_id spool));

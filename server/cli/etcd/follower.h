/* Keeps a tenant_copy up with an etcd, a step at a time: checks that etcd has the copy's history,
 * copies the contents at one revision, and then follows a watch.
 *
 * Each of etcd's revisions changes a key, so a watch of all keys shows each, and nothing rests on
 * etcd's progress replies. That is why the prefix is applied here, and not by etcd. */
#pragma once

#include "server/cli/etcd/etcd_reads.h"
#include "server/cli/etcd/etcd_watch.h"
#include "server/cli/etcd/tenant_copy.h"

/* Set `copy` and `keys`, and leave the rest zero. */
struct follower {
    struct tenant_copy copy;
    struct key_span keys;

    enum { FOLLOWER_STOPPED, FOLLOWER_LOADING, FOLLOWER_WATCHING } phase;
    bool recopies;
    struct etcd_pages pages;
    struct etcd_watch watch;
    uint64_t seen_revision; /* Of the watch's last event. */
    bool is_mid_revision;
    uint64_t reached_revision; /* The copy has all up to this. */
    uint64_t heard_ms;

    uint64_t head;       /* etcd's revision, when it was last asked. */
    uint64_t current_ms; /* The copy has all that etcd had at this time. Zero if never. */
    uint64_t awaited_revision;
    uint64_t awaited_ms;

    /* For a cut-over. Unless this is zero, later changes are judged, and one that is not the end of
     * a lease sets `written_revision`. */
    uint64_t quiet_revision;
    uint64_t written_revision;
    uint64_t expiry_revision; /* The last that was. */
    bool only_judges;         /* Nothing more is sent. */
};

/* Waits for changes for at most `wait_ms`. After a failure it stands stopped, and the next step
 * starts from what the mirror has stored; after COMPACTED, with the contents. */
bool follower_step(struct follower *follower, uint64_t wait_ms);

/* Asks etcd for its revision. It fails like a step, also if the watch has fallen silent. */
bool follower_look_ahead(struct follower *follower);

/* Once it is watching: goes on until the copy has all that etcd had at this call. */
bool follower_catch_up(struct follower *follower);

void follower_close(struct follower *follower);

/* All that a host needs from the world. The server and the simulator each provide it.
 * The host calls these on its loop; none blocks or calls back into the host. */
#pragma once

#include "base/macros.h"
#include "storage/log_store.h"

enum peer_lane {
    PEER_LANE_CONTROL, /* Heartbeats, votes and acknowledgements: small and urgent. */
    PEER_LANE_APPEND,  /* Entries, forwarded requests and their replies. */
    PEER_LANE_BULK,    /* Snapshots, on a connection of its own. */
    PEER_LANE_COUNT
};

enum { PEER_MAX_FRAME_BYTES = 8 * MIB };

enum job_lane {
    JOB_LANE_STATE, /* One worker a loop: its state machines. */
    JOB_LANE_FETCH, /* Reads of old entries. */
    JOB_LANE_FLUSH,
    JOB_LANE_INSPECTION, /* Hashes and checks of whole groups, which may take minutes. */
    JOB_LANE_SNAPSHOT,   /* Making, spooling and installing them. */
    JOB_LANE_PASSWORD,   /* Hashing them, which is slow on purpose. */
    JOB_LANE_COUNT
};

/* Work that may block. One loop's jobs in one lane run, and finish, one at a time and in order. */
struct job {
    void (*run)(struct job *job);    /* Off the loop. */
    void (*finish)(struct job *job); /* Back on the loop. May free the job. */
};

struct platform {
    uint64_t (*now_ms)(struct platform *platform);  /* Monotonic, and the same on all loops. */
    uint64_t (*wall_ms)(struct platform *platform); /* Unix time. */
    uint64_t (*random)(struct platform *platform);
    /* On the data directory's disk, as measured within the last second or so. */
    uint64_t (*free_bytes)(struct platform *platform);

    /* Copies a frame for host_receive_frame() on any loop of another node. It may be lost, late,
     * repeated or overtaken. False means that it certainly will not arrive: no link, or no room. */
    bool (*send)(struct platform *platform, uint64_t node_id, enum peer_lane lane,
                 struct slice frame);

    /* Copies a frame for host_receive_frame() on another loop of this node, with the same
     * from_node_id. Frames from one loop to another all arrive, once and in order. */
    void (*send_to_loop)(struct platform *platform, size_t loop, uint64_t from_node_id,
                         struct slice frame);

    /* Takes the batch for log_store_write(). A loop numbers its batches from 1; they are written in
     * order, and reported with host_report_durable(). */
    void (*write_log)(struct platform *platform, struct log_batch *batch, uint64_t number);

    void (*execute)(struct platform *platform, enum job_lane lane, struct job *job);
};

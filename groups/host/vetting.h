/* Checks this node's log against what its peers remember of it: see storage/peer_witness.h.
 *
 * After a start, a host writes nothing and hears no Raft message until each peer that it remembers
 * has spoken, or has had as long as it takes to count as silent. */
#pragma once

#include <stdbool.h>

#include "flotilla/peer/v1/frame.pb-c.h"

struct buffer;
struct host;

struct vetting {
    bool is_over;
    bool has_catalog;
    uint64_t waited_ms;
    uint64_t unsaved_since_number;
    uint64_t unsaved_ms;
};

bool vetting_is_over(struct host *host);

/* No link opens before the catalog has named the nodes, so the wait begins anew then. It cannot
 * simply last until then, since a catalog that is being installed needs writes to open. */
void vetting_hear_catalog(struct host *host);

/* Call last before the frame is sent, so that it covers all the frame's promises. */
void vetting_add_word(struct host *host, uint64_t to_node_id, struct buffer *frame);

/* Stops the process if the peer knows of a write that this log has lost. */
void vetting_hear(struct host *host, uint64_t from_node_id, const Flotilla__Peer__V1__Frame *frame);

/* The node is shut out for good. */
void vetting_forget(struct host *host, uint64_t node_id);

/* Call once a heartbeat. */
void vetting_beat(struct host *host);

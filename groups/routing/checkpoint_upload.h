/* One WriteCheckpoint call: its bytes go to the log group in pieces, one write at a time, and the
 * last write makes them the checkpoint. It holds at most a piece and the latest request. */
#pragma once

#include "flotilla/v1/log.pb-c.h"
#include "groups/routing/router.h"

/* Either may run inside checkpoint_upload_push() or checkpoint_upload_end_input(). */
struct checkpoint_upload_owner {
    /* After each change of what the upload holds. Push no more while it is `full`. It must not call
     * into the upload. */
    void (*hear_load)(struct checkpoint_upload_owner *owner, size_t held_bytes, bool full);
    /* The last call: the owner must forget the upload, which frees itself. `response` is NULL
     * unless the status is success, and both are borrowed. After any failure but OUTCOME_UNKNOWN,
     * the log has the checkpoint that it had. */
    void (*finish)(struct checkpoint_upload_owner *owner, const struct status *status,
                   const Flotilla__V1__WriteCheckpointResponse *response);
    /* Needs the write right on the group. The upload fails when it loses that. */
    struct caller caller;
};

/* Each write waits for at most LIMIT_DEFAULT_TIMEOUT_MS. Run a turn after any of these. */
struct checkpoint_upload *checkpoint_upload_open(struct router *router,
                                                 struct checkpoint_upload_owner *owner);

/* Copies the request. It is taken even while the upload is full. */
void checkpoint_upload_push(struct checkpoint_upload *upload,
                            const Flotilla__V1__WriteCheckpointRequest *request);

/* No more requests come. */
void checkpoint_upload_end_input(struct checkpoint_upload *upload);

/* The owner goes away before `finish`, and hears nothing more. Unless the last write is on its way
 * already, the group is told to discard the pieces. The router must still exist. */
void checkpoint_upload_abandon(struct checkpoint_upload *upload);

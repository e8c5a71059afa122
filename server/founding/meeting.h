/* Carries out founding: greets the other founders until the negotiation ends, and syncs the stamp
 * when it says so. That blocks, so the meeting runs on a loop that hosts no groups. */
#pragma once

#include <uv.h>

#include "server/data_directory.h"
#include "server/founding/bulletin.h"
#include "server/peers/secret.h"

/* What it points to outlives the meeting. */
struct meeting_options {
    const struct settings *settings;
    const struct secret *secret;
    struct data_directory *directory; /* Stamped, and not founded. */
    struct bulletin *bulletin;
    /* Runs once, from the loop, unless the meeting is closed first. `refusal` is NULL if every
     * founder has confirmed the agreement in the stamp. */
    void (*on_end)(void *context, const struct refusal *refusal);
    void *context;
};

struct meeting *meeting_open(uv_loop_t *loop, const struct meeting_options *options);

/* It is freed as the loop runs on. */
void meeting_close(struct meeting *meeting);

/* Makes the stamp's present contents this node's answer to greetings. */
void meeting_post_greeting(const struct settings *settings, const struct stamp *stamp,
                           struct bulletin *bulletin);

/* How long a loop lets live changes gather. A lone write never waits. The more frames the loop
 * sends, the more writes share one query of their group, and one message to each client. */
#pragma once

#include <stdint.h>

/* Zero is an idle one. */
struct pace {
    uint64_t window_start_ms;
    uint64_t frame_count;
    uint64_t frames_per_ms; /* In the window before. */
};

void pace_count_frame(struct pace *pace, uint64_t now_ms);

/* The least time between two queries of one group, */
uint64_t pace_get_query_ms(struct pace *pace, uint64_t now_ms);

/* and between two small responses of one stream. */
uint64_t pace_get_response_ms(struct pace *pace, uint64_t now_ms);

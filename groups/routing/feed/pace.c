/* Measures the rate of frames over short windows. */
#include "groups/routing/feed/pace.h"

#include "base/macros.h"

enum { WINDOW_MS = 32, MIN_QUERY_MS = 2, MAX_QUERY_MS = 10, MAX_RESPONSE_MS = 5 };

static uint64_t get_frames_per_ms(struct pace *pace, uint64_t now_ms)
{
    uint64_t elapsed_ms = now_ms - pace->window_start_ms;
    if (elapsed_ms >= WINDOW_MS) {
        *pace = (struct pace){now_ms, 0, pace->frame_count / elapsed_ms};
    }
    return pace->frames_per_ms;
}

void pace_count_frame(struct pace *pace, uint64_t now_ms)
{
    get_frames_per_ms(pace, now_ms);
    pace->frame_count++;
}

uint64_t pace_get_query_ms(struct pace *pace, uint64_t now_ms)
{
    uint64_t frames_per_ms = get_frames_per_ms(pace, now_ms);
    return MIN(MIN_QUERY_MS + 2 * frames_per_ms, MAX_QUERY_MS);
}

uint64_t pace_get_response_ms(struct pace *pace, uint64_t now_ms)
{
    uint64_t frames_per_ms = get_frames_per_ms(pace, now_ms);
    return MIN(frames_per_ms, MAX_RESPONSE_MS);
}

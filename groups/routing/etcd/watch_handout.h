/* Gives the events of a whole page to the watches that it is next for. */
#pragma once

#include "groups/routing/etcd/watch_tail.h"

/* The page starts at the tail's mark. A live watch that cannot take its events falls behind. */
void watch_hand_out_news(struct watch_tail *tail, struct watch_page *page);

/* Watches that are behind move on to the page's end, or are told that they are compacted.
 * `reply` is the last that the page took. */
void watch_hand_out_history(struct watch_tail *tail, struct watch_page *page,
                            const KvFeedReply *reply);

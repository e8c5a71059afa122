/* A stream's requests, from their arrival until they have been carried out, in order. */
#pragma once

#include "groups/routing/feed/stream.h"

struct backlog *backlog_create(struct feed_stream *stream);
void backlog_destroy(struct backlog *backlog);

/* Returns the size of all that waits. Beyond a bound it fails the stream instead. */
size_t backlog_add(struct backlog *backlog, const Flotilla__V1__SubscribeRequest *request);

/* Carries out a bounded number of adds, while the stream has room, and arranges for the rest. */
void backlog_work(struct backlog *backlog);

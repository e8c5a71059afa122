/* What a part of a keyspace asks for itself: its goal, its start, its cut and its history. */
#pragma once

#include "groups/routing/feed/part.h"

/* See struct source_kind. */
void keyspace_ask_goal(struct part *part);
void keyspace_read(struct part *part);

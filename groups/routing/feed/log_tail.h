/* Reads a log group's new records once, and hands them to each of its live parts. */
#pragma once

#include "groups/machines/log/log_command.h"
#include "groups/routing/feed/tail.h"

#define LOG_ABOUT(name) FLOTILLA__DISK__V1__LOG_QUESTION__ABOUT_##name

typedef Flotilla__Disk__V1__LogQuestion LogQuestion;
typedef Flotilla__Disk__V1__LogAnswer LogAnswer;

extern const struct tail_kind log_tail_kind;

/* The payload of a read, in the hub's scratch. */
struct slice log_tail_pack_question(struct feed_hub *hub, const LogQuestion *question);

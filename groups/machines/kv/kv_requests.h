/* Carries out the requests of a command or a query, each once however often it is sent. */
#pragma once

#include "groups/machines/kv/kv_shard.h"

/* A refusal of one request is its outcome. `result` fails only if the command makes no sense. */
void kv_requests_run(struct kv_run *run, struct slice command, struct machine_result *result);

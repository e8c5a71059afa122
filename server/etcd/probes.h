/* The pages that etcd serves beside its API: /version, /health, /livez and /readyz. */
#pragma once

#include "server/services/gateway.h"

void etcd_probes_add(struct gateway *gateway);

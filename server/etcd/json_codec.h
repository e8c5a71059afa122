/* The bodies of etcd's JSON gateway. */
#pragma once

#include "rpc/plain.h"

extern const struct rpc_codec etcd_json_codec;

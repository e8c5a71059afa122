/* A child's first state, made from a cut of its parent's: see machine_type.inherit. */
#pragma once

#include "groups/machines/machine.h"

enum machine_inheritance kv_heir_inherit(struct machine_heir *heir, size_t max_bytes);

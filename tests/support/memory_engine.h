/* A deterministic engine in memory, with a model of what a crash loses. One thread at a time. */
#pragma once

#include "storage/engine.h"

enum memory_engine_mode {
    MEMORY_ENGINE_LOG,   /* Every write is durable. */
    MEMORY_ENGINE_STATE, /* Only a flush makes writes durable. */
};

/* Release it with engine->ops->close(). */
struct engine *memory_engine_create(enum memory_engine_mode mode);

/* Holds all that the engine does now, as flushed. */
struct engine *memory_engine_copy(const struct engine *engine);

size_t memory_engine_count_unflushed(const struct engine *engine);

/* Keeps the first `kept_writes` of the unflushed writes, now durable, and loses the rest. */
void memory_engine_crash(struct engine *engine, size_t kept_writes);

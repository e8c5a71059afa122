/* The operating system's clocks, randomness, threads and event loops. Any thread may call. */
#pragma once

#include <pthread.h>
#include <stdint.h>
#include <uv.h>

/* The same on all threads. It counts time spent suspended, so no timeout outlasts a sleep. */
uint64_t system_now_ms(void);
uint64_t system_wall_ms(void);

/* Fit for secrets. */
void system_fill_random(void *bytes, size_t size);
uint64_t system_draw_u64(void);

/* `name` has at most 15 characters. */
pthread_t system_start_thread(const char *name, void *(*run)(void *argument), void *argument);

void system_init_loop(uv_loop_t *loop);

/* Asks the kernel. A figure that it does not give is left out. */
#include "server/metrics/process.h"

#include <dirent.h>
#include <sys/resource.h>
#include <time.h>
#include <uv.h>

static void write_open_files(struct exposition *out)
{
    DIR *directory = opendir("/proc/self/fd");
    if (directory != NULL) {
        size_t count = 0;
        for (const struct dirent *entry; (entry = readdir(directory)) != NULL;) {
            count += entry->d_name[0] != '.';
        }
        closedir(directory);
        exposition_put(out, "process_open_fds", "Open files and sockets.", (double)count);
    }
    struct rlimit limit;
    if (getrlimit(RLIMIT_NOFILE, &limit) == 0) {
        exposition_put(out, "process_max_fds", "The limit on those.", (double)limit.rlim_cur);
    }
}

void process_write_metrics(struct exposition *out, uint64_t started_wall_ms)
{
    struct timespec used;
    size_t resident_bytes = 0;
    if (clock_gettime(CLOCK_PROCESS_CPUTIME_ID, &used) == 0) {
        exposition_put(out, "process_cpu_seconds_total", "Processor time of all threads.",
                       (double)used.tv_sec + (double)used.tv_nsec / 1e9);
    }
    if (uv_resident_set_memory(&resident_bytes) == 0) {
        exposition_put(out, "process_resident_memory_bytes", "Memory in use.",
                       (double)resident_bytes);
    }
    exposition_put(out, "process_start_time_seconds", "Unix time of the start.",
                   (double)started_wall_ms / 1e3);
    write_open_files(out);
}

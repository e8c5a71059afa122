/* The hook of fatal_stop(). The first thread to come decides, and any other waits for the exit. */
#include "server/disk/stops.h"

#include <errno.h>
#include <stdio.h>
#include <unistd.h>

#include "base/fatal.h"
#include "base/logging.h"
#include "server/disk/entries.h"
#include "server/disk/set_aside.h"
#include "server/runtime/system.h"
#include "storage/folder.h"

static struct path data_directory;
static pthread_mutex_t stopping = PTHREAD_MUTEX_INITIALIZER;

static _Noreturn void exit_unrecorded(const char *message, const char *obstacle)
{
    LOG_ERROR("stopping with exit code %d: %s; and that cannot be recorded in %s: %s",
              DISK_STOP_UNRECORDED, message, data_directory.text, obstacle);
    _exit(DISK_STOP_UNRECORDED);
}

/* A disk that has failed may hang next, and the node must not go on meanwhile. */
static void *watch_deadline(void *message)
{
    sleep(DISK_STOP_TIMEOUT_S);
    exit_unrecorded(message, "the disk does not answer");
}

static bool write_marker(const char *message)
{
    const char *directory = data_directory.text;
    return folder_write_line(directory, ENTRY_FAILURE, message) ||
           ((errno == ENOSPC || errno == EDQUOT) &&
            folder_write_file(directory, ENTRY_FAILURE, SLICE_EMPTY));
}

static void record_stop(enum fatal_cause cause, const char *message)
{
    pthread_mutex_lock(&stopping);
    if (cause != FATAL_STORAGE && cause != FATAL_DAMAGED) {
        return;
    }
    system_start_thread("stop-deadline", watch_deadline, (void *)message);
    if (cause == FATAL_STORAGE ? !write_marker(message)
                               : !set_aside_begin(data_directory.text, message)) {
        exit_unrecorded(message, strerror(errno));
    }
}

void disk_stops_record_in(const char *directory)
{
    (void)snprintf(data_directory.text, sizeof data_directory.text, "%s", directory);
    fatal_set_hook(record_stop);
}

bool disk_stops_find_failure(const char *directory)
{
    if (!folder_holds(directory, ENTRY_FAILURE)) {
        return false;
    }
    char cause[LOGGING_MAX_MESSAGE_BYTES];
    (void)folder_read_line(directory, ENTRY_FAILURE, cause, sizeof cause);
    LOG_WARN("reading everything from the disk anew, since the last run failed: %s",
             cause[0] != '\0' ? cause : "there was no room to say why");
    return true;
}

void disk_stops_clear_failure(const char *directory)
{
    (void)unlink(folder_join(directory, ENTRY_FAILURE).text);
}

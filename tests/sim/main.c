/* flotilla_sim: runs seeds, in several processes if asked, and reports what they reached. */
#include <getopt.h>
#include <inttypes.h>
#include <stdatomic.h>
#include <stdio.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

#include "base/quantity.h"
#include "tests/sim/run.h"

static const char usage[] =
    "usage: flotilla_sim [--seed FIRST] [--count N | --for DURATION] [--jobs N] [--trace]\n"
    "                    [--require-situations]\n"
    "  flotilla_sim --count 2000 --jobs 2       the seeds from 1\n"
    "  flotilla_sim --seed 100000 --for 1h      a soak\n"
    "  flotilla_sim --seed 417 --trace          one run, event by event\n";

struct options {
    uint64_t first_seed;
    uint64_t count;
    uint64_t duration_ms;
    uint64_t jobs;
    bool tracing;
    bool requires_situations;
};

/* Shared between the processes. */
struct progress {
    atomic_uint_fast64_t started_count;
    atomic_uint_fast64_t passed_count;
    atomic_uint_fast64_t digest;
    atomic_uint_fast64_t situations[SITUATION_COUNT]; /* The seeds that reached each. */
    atomic_bool failed;
};

static bool parse_options(int argc, char **argv, struct options *options)
{
    static const struct option known[] = {
        {"seed", required_argument, NULL, 's'},
        {"count", required_argument, NULL, 'c'},
        {"for", required_argument, NULL, 'f'},
        {"jobs", required_argument, NULL, 'j'},
        {"trace", no_argument, NULL, 't'},
        {"require-situations", no_argument, NULL, 'r'},
        {0},
    };
    *options = (struct options){.first_seed = 1, .count = 1, .jobs = 1};
    bool valid = true;
    for (int letter = 0; valid && (letter = getopt_long(argc, argv, "", known, NULL)) != -1;) {
        switch (letter) {
        case 's':
            valid = quantity_parse_unsigned(optarg, &options->first_seed);
            break;
        case 'c':
            valid = quantity_parse_unsigned(optarg, &options->count);
            break;
        case 'f':
            valid = quantity_parse_duration(optarg, &options->duration_ms);
            options->count = UINT64_MAX;
            break;
        case 'j':
            valid = quantity_parse_unsigned(optarg, &options->jobs);
            break;
        case 't':
            options->tracing = true;
            break;
        case 'r':
            options->requires_situations = true;
            break;
        default:
            valid = false;
        }
    }
    return valid && optind == argc && options->count > 0 && options->jobs > 0;
}

static uint64_t read_clock_ms(void)
{
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return now.tv_sec * 1000 + now.tv_nsec / 1000000;
}

static void run_seeds(const struct options *options, struct progress *progress)
{
    uint64_t end_ms = options->duration_ms ? read_clock_ms() + options->duration_ms : UINT64_MAX;
    while (!progress->failed && read_clock_ms() < end_ms) {
        uint64_t number = progress->started_count++;
        if (number >= options->count) {
            return;
        }
        uint64_t situations[SITUATION_COUNT] = {0};
        progress->digest += run_seed(options->first_seed + number, options->tracing, situations);
        for (size_t i = 0; i < SITUATION_COUNT; i++) {
            progress->situations[i] += situations[i] > 0;
        }
        progress->passed_count++;
    }
}

static void run_in_processes(const struct options *options, struct progress *progress)
{
    for (uint64_t i = 0; i < options->jobs; i++) {
        pid_t child = fork();
        if (child == 0) {
            run_seeds(options, progress);
            exit(0);
        }
        progress->failed = progress->failed || child < 0;
    }
    for (int status = 0; wait(&status) > 0;) {
        progress->failed = progress->failed || status != 0;
    }
}

/* Returns how many were never reached. */
static size_t print_situations(struct progress *progress)
{
#define DESCRIBE(name, text) text,
    static const char *const texts[] = {SITUATIONS(DESCRIBE)};
    size_t missed_count = 0;
    printf("  seeds  reached\n");
    for (size_t i = 0; i < SITUATION_COUNT; i++) {
        uint64_t count = progress->situations[i];
        printf("%7" PRIu64 "  %s%s\n", count, texts[i], count == 0 ? ": NEVER" : "");
        missed_count += count == 0;
    }
    return missed_count;
}

int main(int argc, char **argv)
{
    struct options options;
    if (!parse_options(argc, argv, &options)) {
        fputs(usage, stderr);
        return 64;
    }
    sim_set_replay_command(argv[0]);
    struct progress *progress =
        mmap(NULL, sizeof *progress, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    if (progress == MAP_FAILED) {
        perror("mmap");
        return 1;
    }
    if (options.jobs == 1) {
        run_seeds(&options, progress);
    } else {
        run_in_processes(&options, progress);
    }
    if (progress->failed) {
        return 1;
    }
    size_t missed_count = options.count > 1 ? print_situations(progress) : 0;
    printf("%" PRIu64 " seeds passed, digest %016" PRIx64 "\n", (uint64_t)progress->passed_count,
           (uint64_t)progress->digest);
    return options.requires_situations && missed_count > 0;
}

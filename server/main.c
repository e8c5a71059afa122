/* The entry point of the one binary. */
#include <stdio.h>
#include <string.h>
#include <sysexits.h>

#include "server/dev.h"
#include "server/serve.h"

int main(int argc, char **argv)
{
    if (argc > 1 && strcmp(argv[1], "serve") == 0) {
        return serve_main(argc - 1, argv + 1);
    }
    if (argc > 1 && strcmp(argv[1], "dev") == 0) {
        return dev_main(argc - 1, argv + 1);
    }
    (void)fputs("Usage: flotilla serve | dev\n", stderr);
    return EX_USAGE;
}

/* Runs the plug-in that its argument names, with local scope, and with --deep=1 deeply bound. */
#include "tests/programs/support/check.h"
#include "tests/programs/support/options.h"

#include <dlfcn.h>

int main(int argc, char **argv)
{
    CHECK(argc >= 2 && !dlsym(RTLD_DEFAULT, "PMPI_Get_version"));
    void *plugin = dlopen(argv[1], (option_number("lazy", 0) ? RTLD_LAZY : RTLD_NOW) |
                                       (option_number("deep", 0) ? RTLD_DEEPBIND : 0));
    if (!plugin) {
        FAIL("%s", dlerror());
    }
    int (*run)(void) = (int (*)(void))dlsym(plugin, "plugin_run");
    CHECK(run);
    return run();
}

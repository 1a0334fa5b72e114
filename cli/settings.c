#include "common/settings.h"
#include "cli/commands.h"
#include "cli/help.h"
#include "common/settings_table.h"

#include <stdio.h>
#include <stdlib.h>

int command_settings(char **operands)
{
    (void)operands;
    for (size_t i = 0; i < settings_count; i++) {
        const struct flag *setting = &settings_table[i];
        const char *given = setting_given(setting);
        printf("%s=%s%s\n      ", setting->variable, given ? given : setting->default_text,
               given ? " (set)" : "");
        help_print_flag(setting);
    }
    fflush(stdout);
    settings_warn_of_unknown_names();
    return settings_load() ? EXIT_SUCCESS : EXIT_USAGE;
}

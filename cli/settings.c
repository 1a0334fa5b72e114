/* Shows the settings table: as `mpiferry settings`, and in help. */
#include "common/settings.h"
#include "cli/commands.h"
#include "common/log.h"
#include "common/settings_table.h"

#include <stdio.h>
#include <stdlib.h>

static void print_flag(const struct setting *setting)
{
    if (setting->short_flag != NULL) {
        printf("%s, ", setting->short_flag);
    }
    printf(setting->flag_stands_alone ? "%s[=%s]" : "%s %s", setting->flag,
           setting_values(setting).text);
    printf(" (default: %s)\n      %s\n", setting->default_text, setting->help);
    if (setting->type == SETTING_GROUPS || setting->type == SETTING_STAGE) {
        printf(setting->type == SETTING_GROUPS
                   ? "      Groups:"
                   : "      Families, as in io,reductions or auto,no-io:");
        for (size_t i = 0; i < setting->word_count; i++) {
            printf(" %s", setting->words[i]);
        }
        putchar('\n');
    }
}

void print_run_flags(void)
{
    puts("\nFlags of run (`mpiferry settings` shows their variables):\n"
         "  --mpi mpich|openmpi (default: found from the program, or else the launcher)\n"
         "      Which MPI's library to preload.");
    for (size_t i = 0; i < settings_count; i++) {
        printf("  ");
        print_flag(&settings_table[i]);
    }
}

int command_settings(int argc, char **argv)
{
    if (argc > 1) {
        log_error("settings takes no arguments, but got '%s'", argv[1]);
        return EXIT_USAGE;
    }
    for (size_t i = 0; i < settings_count; i++) {
        const struct setting *setting = &settings_table[i];
        const char *given = setting_given(setting);
        printf("%s=%s%s\n      ", setting->variable, given ? given : setting->default_text,
               given ? " (set)" : "");
        print_flag(setting);
    }
    fflush(stdout);
    settings_warn_of_unknown_names();
    return settings_load() ? EXIT_SUCCESS : EXIT_USAGE;
}

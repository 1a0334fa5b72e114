#include "trace/invocation.h"

#include "common/files.h"
#include "common/settings_table.h"
#include "common/shell_word.h"

#include <fcntl.h>
#include <string.h>
#include <unistd.h>

#define LONGEST_COMMAND 2048

void print_command_line(FILE *file)
{
    char words[LONGEST_COMMAND + 2] = "";
    int source = open("/proc/self/cmdline", O_RDONLY | O_CLOEXEC);
    if (source < 0) {
        return;
    }
    size_t size = read_at(source, words, LONGEST_COMMAND + 1, 0);
    close(source);
    for (size_t at = 0; at < size; at += strlen(words + at) + 1) {
        fputs(at > 0 ? " " : "", file);
        print_shell_word(file, words + at);
    }
    fputs(size > LONGEST_COMMAND ? " ..." : "", file);
}

void print_given_settings(FILE *file)
{
    const char *separator = "";
    for (size_t i = 0; i < settings_count; i++) {
        const struct flag *setting = &settings_table[i];
        const char *text = setting_given(setting);
        if (text != NULL && setting->type == VALUE_SWITCH) {
            text = *(const bool *)setting->value ? "on" : "off";
        }
        if (text != NULL && strlen(text) <= LONGEST_COMMAND) {
            fprintf(file, "%s%s=", separator, setting->name);
            print_shell_word(file, text);
            separator = " ";
        }
    }
}

#include "cli/probe/voice.h"

#include "cli/probe/protocol.h"
#include "common/array.h"

#include <signal.h>
#include <stdarg.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

enum {
    LONGEST_TEXT = 400
};

static int own_rank;
static int current_cell;
static char current_call[128] = "starting";

static const struct {
    int number;
    const char *name;
} faults[] = {{SIGSEGV, "segmentation fault"},
              {SIGBUS, "bus error"},
              {SIGABRT, "abort"},
              {SIGFPE, "arithmetic fault"},
              {SIGILL, "illegal instruction"}};

void say(const char *word, const char *format, ...)
{
    char line[2 * LONGEST_TEXT];
    /* It starts a line of its own, whatever the MPI has left unfinished. */
    size_t length = (size_t)snprintf(line, sizeof line, "\n" PROBE_MARK "%s ", word);
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(line + length, sizeof line - length - 1, format, arguments);
    va_end(arguments);
    length += strcspn(line + length, "\n");
    line[length++] = '\n';
    if (write(STDOUT_FILENO, line, length) < 0) {
        _exit(1); /* nobody is listening */
    }
}

void give_up(enum finding finding, const char *format, ...)
{
    char text[LONGEST_TEXT];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(text, sizeof text, format, arguments);
    va_end(arguments);
    say(finding_names[finding], "%d %s: %s", current_cell, current_call, text);
    for (;;) {
        pause();
    }
}

static void on_fault(int number)
{
    size_t i = 0;
    while (faults[i].number != number) {
        i++;
    }
    give_up(FINDING_CRASHES, "%s", faults[i].name);
}

void voice_start(int rank)
{
    own_rank = rank;
    for (size_t i = 0; i < COUNT_OF(faults); i++) {
        sigaction(faults[i].number, &(struct sigaction){.sa_handler = on_fault}, NULL);
    }
}

void voice_enter_cell(int cell)
{
    current_cell = cell;
}

void voice_enter_call(const char *call)
{
    snprintf(current_call, sizeof current_call, "%s", call);
    if (own_rank == 0) {
        say("trying", "%d %s", current_cell, call);
    }
}

#include "common/diagnosis_file.h"

#include "common/array.h"
#include "common/files.h"
#include "common/parse.h"
#include "common/settings.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#define BYTE_ORDER_MARK "\xef\xbb\xbf"

enum heading {
    HEADING_FORMAT,
    HEADING_KEY,
    HEADING_DRIVER,
    HEADING_RANKS,
    HEADING_NODES,
    HEADING_COUNT
};

enum {
    ROW_WORDS = 2 + PROBED_SIZE_COUNT
};

static const char *const headings[HEADING_COUNT] = {"format", "key", "driver", "ranks", "nodes"};

bool diagnosis_folder(char folder[PATH_MAX])
{
    const char *state = getenv("XDG_STATE_HOME");
    const char *home = getenv("HOME");
    if (settings.doctor_results != NULL) {
        return format_path(folder, "%s", settings.doctor_results);
    }
    if (state != NULL && state[0] == '/') {
        return format_path(folder, "%s/mpiferry", state);
    }
    errno = ENOENT;
    return home != NULL && home[0] != '\0' && format_path(folder, "%s/.local/state/mpiferry", home);
}

bool diagnosis_path(char path[PATH_MAX], const struct mpi_key *key)
{
    char folder[PATH_MAX];
    return diagnosis_folder(folder) &&
           format_path(path, "%s/%s" DIAGNOSIS_SUFFIX, folder, key->text);
}

PRINTF_LIKE(2) static bool refuse(struct flaw *flaw, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(flaw->text, sizeof flaw->text, format, arguments);
    va_end(arguments);
    return false;
}

struct parser {
    struct diagnosis *diagnosis;
    const char *values[HEADING_COUNT];
    bool has_row[FAMILY_OTHER][PROBED_MEMORY_COUNT];
};

static bool take_row(struct parser *parser, char **words)
{
    unsigned family, memory, finding;
    if (!parse_word(words[0], family_names, FAMILY_OTHER, &family) ||
        !parse_word(words[1], probed_memory_names, PROBED_MEMORY_COUNT, &memory) ||
        parser->has_row[family][memory]) {
        return false;
    }
    parser->has_row[family][memory] = true;
    for (int size = 0; size < PROBED_SIZE_COUNT; size++) {
        if (!parse_word(words[2 + size], finding_names, FINDING_COUNT, &finding)) {
            return false;
        }
        parser->diagnosis->findings[family][memory][size] = (uint8_t)finding;
    }
    return true;
}

static bool take_line(struct parser *parser, char *line)
{
    char *words[ROW_WORDS + 1];
    size_t count = 0;
    line[strcspn(line, "#")] = '\0';
    for (char *rest, *word = strtok_r(line, " \t\r", &rest);
         word != NULL && count < COUNT_OF(words); word = strtok_r(NULL, " \t\r", &rest)) {
        words[count++] = word;
    }
    unsigned heading;
    if (count == 2 && parse_word(words[0], headings, HEADING_COUNT, &heading) &&
        parser->values[heading] == NULL) {
        parser->values[heading] = words[1];
        return true;
    }
    return count == 0 || (count == ROW_WORDS && take_row(parser, words));
}

static bool parse(char *text, struct diagnosis *diagnosis, struct flaw *flaw)
{
    struct parser parser = {.diagnosis = diagnosis};
    const char **values = parser.values;
    if (strncmp(text, BYTE_ORDER_MARK, strlen(BYTE_ORDER_MARK)) == 0) {
        text += strlen(BYTE_ORDER_MARK);
    }
    for (int number = 1; text != NULL; number++) {
        if (!take_line(&parser, strsep(&text, "\n"))) {
            return refuse(flaw, "is damaged in line %d", number);
        }
        if (values[HEADING_FORMAT] && strcmp(values[HEADING_FORMAT], DIAGNOSIS_FORMAT) != 0) {
            return refuse(flaw, "has format %.16s, not " DIAGNOSIS_FORMAT, values[HEADING_FORMAT]);
        }
    }
    for (int i = 0; i < HEADING_COUNT; i++) {
        if (values[i] == NULL) {
            return refuse(flaw, "has no %s line", headings[i]);
        }
    }
    if (strcmp(values[HEADING_KEY], diagnosis->key.text) != 0) {
        return refuse(flaw, "was made for another MPI or other settings");
    }
    snprintf(diagnosis->driver.text, sizeof diagnosis->driver.text, "%s", values[HEADING_DRIVER]);
    return (parse_number(values[HEADING_RANKS], &diagnosis->ranks) &&
            parse_number(values[HEADING_NODES], &diagnosis->nodes) && diagnosis->nodes > 0 &&
            diagnosis->nodes <= diagnosis->ranks) ||
           refuse(flaw, "has a bad number of ranks or nodes");
}

static bool read_open(int file, struct diagnosis *diagnosis, struct flaw *flaw)
{
    struct stat status;
    if (fstat(file, &status) != 0 || !S_ISREG(status.st_mode)) {
        return refuse(flaw, "is not a file");
    }
    if (status.st_size > LARGEST_DIAGNOSIS) {
        return refuse(flaw, "is larger than %d KiB", LARGEST_DIAGNOSIS >> 10);
    }
    size_t size = (size_t)status.st_size;
    char *text = calloc(1, size + 1);
    bool is_sound = text != NULL && read_at(file, text, size, 0) == size && strlen(text) == size
                        ? parse(text, diagnosis, flaw)
                        : refuse(flaw, "cannot be read as text");
    free(text);
    return is_sound;
}

enum reading diagnosis_read(const struct mpi_key *key, struct diagnosis *diagnosis,
                            struct flaw *flaw)
{
    char path[PATH_MAX];
    *diagnosis = (struct diagnosis){.key = *key};
    int file = diagnosis_path(path, key) ? open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK) : -1;
    if (file < 0) {
        bool is_absent = errno == ENOENT || errno == ENOTDIR;
        refuse(flaw, "cannot be opened (%s)", strerror(errno));
        return is_absent ? READING_ABSENT : READING_UNUSABLE;
    }
    bool is_sound = read_open(file, diagnosis, flaw);
    close(file);
    return is_sound ? READING_SOUND : READING_UNUSABLE;
}

static void print(FILE *file, const struct diagnosis *diagnosis, const char *notes)
{
    fputs("# What `mpiferry doctor` found, for --stage auto to follow.\n", file);
    while (*notes != '\0') {
        int length = (int)strcspn(notes, "\n");
        fprintf(file, "# %.*s\n", length, notes);
        notes += length + (notes[length] != '\0');
    }
    fprintf(file, "format " DIAGNOSIS_FORMAT "\nkey %s\ndriver %s\n", diagnosis->key.text,
            diagnosis->driver.text);
    fprintf(file, "ranks %" PRIu64 "\nnodes %" PRIu64 "\n\n%-31s", diagnosis->ranks,
            diagnosis->nodes, "#");
    for (int size = 0; size < PROBED_SIZE_COUNT; size++) {
        fprintf(file, " %10s", probed_size_names[size]);
    }
    for (int family = 0; family < FAMILY_OTHER; family++) {
        for (int memory = 0; memory < PROBED_MEMORY_COUNT; memory++) {
            fprintf(file, "\n%-23s %-7s", family_names[family], probed_memory_names[memory]);
            for (int size = 0; size < PROBED_SIZE_COUNT; size++) {
                fprintf(file, " %10s", finding_names[diagnosis->findings[family][memory][size]]);
            }
        }
    }
    fputc('\n', file);
}

bool diagnosis_write(const struct diagnosis *diagnosis, const char *notes)
{
    char folder[PATH_MAX], path[PATH_MAX], draft[PATH_MAX];
    if (!diagnosis_folder(folder) || !make_folders(folder) ||
        !diagnosis_path(path, &diagnosis->key) ||
        !format_path(draft, "%s/.draft-%d", folder, (int)getpid())) {
        return false;
    }
    FILE *file = fopen(draft, "we");
    if (file == NULL) {
        return false;
    }
    print(file, diagnosis, notes);
    bool is_whole = !ferror(file);
    if (fclose(file) == 0 && is_whole && rename(draft, path) == 0) {
        return true;
    }
    int cause = errno;
    unlink(draft);
    errno = cause;
    return false;
}

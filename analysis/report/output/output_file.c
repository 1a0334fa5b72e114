#include "analysis/report/output/output_file.h"

#include "analysis/memory.h"
#include "common/files.h"

#include <errno.h>
#include <string.h>
#include <unistd.h>

/* A descriptor's name, such as /dev/stdout, may lead to a file that someone is writing to. */
static bool can_be_replaced(const struct file_place *place)
{
    struct stat named, output;
    return !place->exists ||
           (S_ISREG(place->file.st_mode) && stat(place->path, &named) == 0 &&
            !(fstat(STDOUT_FILENO, &output) == 0 && is_same_file(&output, &place->file)));
}

bool output_file_open(struct output_file *file, const char *path)
{
    *file = (struct output_file){.path = path};
    if (file_place_of(path, &file->place) && can_be_replaced(&file->place)) {
        format_path(file->draft, "%s.%d.draft", file->place.path, (int)getpid());
        remove_on_lack_of_memory(file->draft);
    }
    file->stream = file->draft[0] != '\0' ? fopen(file->draft, "wxe") : fopen(path, "we");
    if (file->stream == NULL) {
        log_error("cannot write '%s': %s", path, strerror(errno));
    }
    return file->stream != NULL;
}

bool output_file_close(struct output_file *file, bool keep)
{
    if (file->stream == NULL) {
        return true;
    }
    bool is_whole = ferror(file->stream) == 0;
    is_whole &= fclose(file->stream) == 0;
    bool has_draft = file->draft[0] != '\0';
    bool is_kept = keep && is_whole && (!has_draft || rename(file->draft, file->place.path) == 0);
    if (keep && !is_kept) {
        log_error("cannot write '%s': %s", file->path, strerror(errno));
    }
    if (has_draft && !is_kept) {
        unlink(file->draft);
    }
    return is_kept || !keep;
}

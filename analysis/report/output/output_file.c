#include "analysis/report/output/output_file.h"

#include "common/files.h"

#include <errno.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

bool output_file_open(struct output_file *file, const char *path)
{
    *file = (struct output_file){.path = path};
    struct stat status;
    if (lstat(path, &status) != 0 || S_ISREG(status.st_mode)) {
        format_path(file->draft, "%s.%d.draft", path, (int)getpid());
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
    bool is_kept = keep && is_whole && (!has_draft || rename(file->draft, file->path) == 0);
    if (keep && !is_kept) {
        log_error("cannot write '%s': %s", file->path, strerror(errno));
    }
    if (has_draft && !is_kept) {
        unlink(file->draft);
    }
    return is_kept || !keep;
}

#include "analysis/report/output/file_place.h"

#include "common/files.h"

#include <string.h>
#include <unistd.h>

#define MOST_LINKS 40 /* as in Linux */

bool file_place_of(const char *path, struct file_place *place)
{
    place->exists = stat(path, &place->file) == 0;
    char next[PATH_MAX];
    bool fits = format_path(next, "%s", path);
    for (int links = 0; fits && links <= MOST_LINKS; links++) {
        memcpy(place->path, next, sizeof next);
        const char *slash = strrchr(next, '/');
        place->name_at = slash != NULL ? (size_t)(slash + 1 - next) : 0;
        char target[PATH_MAX] = "";
        if (readlink(next, target, sizeof target - 1) < 0) {
            next[place->name_at] = '\0';
            return stat(slash != NULL ? next : ".", &place->folder) == 0;
        }
        fits = format_path(next, "%.*s%s", target[0] == '/' ? 0 : (int)place->name_at, place->path,
                           target);
    }
    return false;
}

bool file_places_are_same(const struct file_place *one, const struct file_place *other)
{
    if (one->exists && other->exists) {
        return is_same_file(&one->file, &other->file);
    }
    return is_same_file(&one->folder, &other->folder) &&
           strcmp(one->path + one->name_at, other->path + other->name_at) == 0;
}

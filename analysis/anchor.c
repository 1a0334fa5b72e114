#include "analysis/anchor.h"

#include "analysis/memory.h"
#include "analysis/saved_text.h"
#include "common/files.h"
#include "common/output_folder.h"

#include <endian.h>
#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

/* A head of fixed size is followed by the machine's name, the creator, the description, the number
 * of properties, a name and a value for each, and a tail of fixed size. All texts end in a zero. */
enum {
    BYTE_ORDER_AT = 1,
    MAGIC_AT = 2,
    VERSION_AT = 7,
    HEAD_SIZE = 46,
    TEXTS_BEFORE_COUNT = 3,
    TAIL_SIZE = 16,
    LITTLE_ENDIAN_MARK = 0x42,
    FIRST_VERSION_WITH_PROPERTIES = 2,
    LEAST_PROPERTY_SIZE = 2,
    LONGEST_ANCHOR = 1 << 20
};

struct bytes {
    char *start;
    size_t size;
};

/* The offset after the texts that start at `at`; past the end if they are not all there. */
static size_t after_texts(struct bytes file, size_t at, uint64_t count)
{
    for (; count > 0 && at <= file.size; count--) {
        at += strnlen(file.start + at, file.size - at) + 1;
    }
    return at;
}

/* 0 if the file does not get that far. `*at` becomes the offset of the first property. */
static uint64_t count_properties(struct bytes file, size_t *at)
{
    uint32_t count;
    *at = after_texts(file, HEAD_SIZE, TEXTS_BEFORE_COUNT) + sizeof count;
    if (*at > file.size || file.start[VERSION_AT] < FIRST_VERSION_WITH_PROPERTIES) {
        return 0;
    }
    memcpy(&count, file.start + *at - sizeof count, sizeof count);
    return file.start[BYTE_ORDER_AT] == LITTLE_ENDIAN_MARK ? le32toh(count) : be32toh(count);
}

/* A byte that was put into the head moves the top of the number of definitions, always a zero,
 * to where the machine's name begins. So the texts end too early, and the end mark is not met. */
static bool is_in_shape(struct bytes file)
{
    size_t at;
    uint64_t count = count_properties(file, &at);
    at = after_texts(file, at, 2 * count) + TAIL_SIZE;
    return at + strlen(END_OF_RECORDS) <= file.size &&
           memcmp(file.start + at, END_OF_RECORDS, strlen(END_OF_RECORDS)) == 0;
}

/* The file's numbers may hold CR and LF by chance, so only its shape tells what an editor did. */
static void undo_crlf(struct bytes *file)
{
    struct bytes plain = {new_zeroed(file->size, 1), 0};
    for (size_t i = 0; i < file->size; i++) {
        if (file->start[i] != '\r' || i + 1 == file->size || file->start[i + 1] != '\n') {
            plain.start[plain.size++] = file->start[i];
        }
    }
    if (!is_in_shape(*file) && is_in_shape(plain)) {
        memcpy(file->start, plain.start, plain.size);
        file->size = plain.size;
    }
    free(plain.start);
}

static bool link_beside_copy(const struct anchor *anchor, const char *here, const char *suffix)
{
    char target[PATH_MAX];
    char link[PATH_MAX];
    return format_path(target, "%s/%s%s", anchor->stem[0] == '/' ? "" : here, anchor->stem,
                       suffix) &&
           format_path(link, "%s/" OUTPUT_ARCHIVE "%s", anchor->scratch, suffix) &&
           symlink(target, link) == 0;
}

/* OTF2 opens only a path, and looks for the rest of the trace beside it. */
static bool make_clean_copy(struct anchor *anchor, struct bytes file)
{
    const char *temporary = getenv("TMPDIR");
    char name[PATH_MAX];
    char here[PATH_MAX];
    format_path(name, "%s/mpiferry-XXXXXX", temporary != NULL && temporary[0] ? temporary : "/tmp");
    int copy = -1;
    bool is_made = mkdtemp(name) != NULL && format_path(anchor->scratch, "%s", name) &&
                   getcwd(here, sizeof here) != NULL && link_beside_copy(anchor, here, "") &&
                   link_beside_copy(anchor, here, ".def") &&
                   format_path(anchor->path, "%s/" OUTPUT_ANCHOR, name) &&
                   (copy = open(anchor->path, O_WRONLY | O_CREAT | O_CLOEXEC, 0600)) >= 0 &&
                   write_at(copy, file.start, file.size, 0);
    remove_on_lack_of_memory(anchor->scratch);
    if (!is_made) {
        log_error("an editor has changed '%s" ANCHOR_SUFFIX "', and no clean copy can be made in "
                  "'%s': %s; set TMPDIR",
                  anchor->stem, name, strerror(errno));
    }
    if (copy >= 0) {
        close(copy);
    }
    return is_made;
}

static bool accept_contents(struct anchor *anchor, const char *path, struct bytes saved)
{
    size_t mark = byte_order_mark_size(saved.start);
    struct bytes file = {saved.start + mark, saved.size - mark};
    const char *suffix = strrchr(path, '.');
    if (file.size < MAGIC_AT + sizeof "OTF2") {
        log_error("'%s' is %s", path,
                  file.size == 0 ? "empty" : "cut short, or is not part of an OTF2 trace");
        return false;
    }
    if (strcmp(file.start + MAGIC_AT, "OTF2") != 0 || suffix == NULL ||
        strcmp(suffix, ANCHOR_SUFFIX) != 0) {
        log_error("'%s' is not the anchor of an OTF2 trace; give the folder of a trace", path);
        return false;
    }
    format_path(anchor->stem, "%.*s", (int)(suffix - path), path);
    undo_crlf(&file);
    /* OTF2 would make room for them all and free them one by one, which can take a minute. */
    if (count_properties(file, &(size_t){0}) * LEAST_PROPERTY_SIZE > file.size) {
        log_error("'%s' is damaged: it counts more properties than it holds", path);
        return false;
    }
    return file.size == saved.size ? format_path(anchor->path, "%s", path)
                                   : make_clean_copy(anchor, file);
}

bool anchor_open(struct anchor *anchor, const char *path)
{
    struct bytes saved = {new_zeroed(LONGEST_ANCHOR + 1, 1), 0};
    int file = open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK);
    if (file >= 0) {
        errno = 0;
        saved.size = read_at(file, saved.start, LONGEST_ANCHOR, 0);
    }
    int error = errno;
    if (file >= 0) {
        close(file);
    }
    if (error != 0) {
        log_error("cannot read '%s': %s", path, strerror(error));
    }
    bool is_open = error == 0 && accept_contents(anchor, path, saved);
    free(saved.start);
    return is_open;
}

void anchor_close(struct anchor *anchor)
{
    if (anchor->scratch[0] != '\0') {
        remove_tree(anchor->scratch);
    }
}

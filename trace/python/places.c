#include "trace/python/places.h"

#include "common/array.h"
#include "trace/journal/files.h"
#include "trace/python/lines.h"
#include "trace/python/text.h"

#include <limits.h>
#include <stdlib.h>
#include <string.h>

#define LONGEST_NAME 1024
/* A program that keeps compiling code has no end of places. */
#define MOST_BYTES (4 << 20)

/* Without padding, so that it can be compared as bytes. */
struct outline {
    int64_t position;
    size_t name_size;
    size_t file_size;
    size_t table_size;
    int32_t first_line;
    uint32_t version; /* differs between code objects; 0 if they have none */
    uint32_t name_width;
    uint32_t file_width;
};

/* All that a place is made from. */
struct source {
    struct outline outline;
    struct python_text name;
    struct python_text file;
    const uint8_t *table;
};

/* A freed code object leaves its address to another, and so do its names. So a place is only
 * known by a copy of its source. */
struct known_place {
    struct outline outline;
    struct python_place place;
    size_t table_kept;
    char copies[]; /* the name, the file, and the start of the table */
};

static void read_source(const struct python_layout *layout, const void *code, int64_t position,
                        struct source *source)
{
    const char *table = PYTHON_FIELD(char *, code, layout->code.lines);
    source->name = python_text_of(layout, PYTHON_FIELD(void *, code, layout->code.name));
    source->file = python_text_of(layout, PYTHON_FIELD(void *, code, layout->code.file));
    source->table = (const uint8_t *)table + BYTES_DATA;
    source->outline = (struct outline){
        .position = position,
        .name_size = source->name.size,
        .file_size = source->file.size,
        .table_size = PYTHON_FIELD(size_t, table, OBJECT_LENGTH),
        .first_line = PYTHON_FIELD(int32_t, code, layout->code.first_line),
        .version = layout->code.version != NO_FIELD
                       ? PYTHON_FIELD(uint32_t, code, layout->code.version)
                       : 0,
        .name_width = (uint32_t)source->name.width,
        .file_width = (uint32_t)source->file.width,
    };
}

static bool is_made_from(const struct known_place *known, const struct source *source)
{
    if (memcmp(&known->outline, &source->outline, sizeof source->outline) != 0) {
        return false;
    }
    const char *file = known->copies + source->name.size;
    return memcmp(known->copies, source->name.characters, source->name.size) == 0 &&
           memcmp(file, source->file.characters, source->file.size) == 0 &&
           memcmp(file + source->file.size, source->table, known->table_kept) == 0;
}

static bool is_go_between(const char *file)
{
    static const char *const parts[] = {"<frozen importlib.", "/mpi4py/util/", "/h5py/_hl/"};
    for (size_t i = 0; i < COUNT_OF(parts); i++) {
        if (strstr(file, parts[i]) != NULL) {
            return true;
        }
    }
    return false;
}

static struct python_place define_place(const struct source *source, int64_t line)
{
    char payload[LONGEST_NAME + PATH_MAX];
    size_t name_size = python_text_encode(source->name, payload, LONGEST_NAME);
    size_t file_size = python_text_encode(source->file, payload + name_size, PATH_MAX);
    uint64_t values[4] = {line > 0 ? (uint64_t)line : 0};
    return (struct python_place){
        journal_define_once(DEFINE_PLACE, values, payload, name_size + file_size),
        is_go_between(payload + name_size)};
}

static size_t size_of(const struct outline *outline, size_t table_kept)
{
    return sizeof(struct known_place) + outline->name_size + outline->file_size + table_kept;
}

static __attribute__((noinline)) struct python_place learn(struct python_places *places,
                                                           uint64_t key, enum line_format format,
                                                           const struct source *source)
{
    const struct outline *outline = &source->outline;
    struct python_line line =
        python_line_at(format, source->table, outline->table_size, outline->position);
    struct python_place place = define_place(source, outline->first_line + line.below_first);

    struct known_place *known = map_remove(&places->known, key);
    if (known != NULL) {
        places->bytes -= size_of(&known->outline, known->table_kept);
        free(known);
    }
    if (places->bytes > MOST_BYTES) {
        python_places_forget(places);
    }
    size_t table_kept = outline->version != 0 ? 0 : line.table_used;
    known = malloc(size_of(outline, table_kept));
    if (known == NULL || !map_put(&places->known, key, known)) {
        free(known);
        return place;
    }
    places->bytes += size_of(outline, table_kept);
    *known = (struct known_place){*outline, place, table_kept};
    char *end = mempcpy(known->copies, source->name.characters, source->name.size);
    end = mempcpy(end, source->file.characters, source->file.size);
    memcpy(end, source->table, table_kept);
    return place;
}

struct python_place python_place_of(struct python_places *places,
                                    const struct python_layout *layout, const void *code,
                                    int64_t position)
{
    struct source source;
    read_source(layout, code, position, &source);
    uint64_t key = (uintptr_t)code ^ (uint64_t)position << 44;
    const struct known_place *known = map_get(&places->known, key);
    return known != NULL && is_made_from(known, &source)
               ? known->place
               : learn(places, key, layout->lines, &source);
}

void python_places_forget(struct python_places *places)
{
    map_free_all(&places->known, NULL);
    places->bytes = 0;
}

#include "analysis/local_definitions.h"

#include "analysis/memory.h"

#include <errno.h>
#include <unistd.h>

/* What the file says of its origin. Without the right one, events get other calls' names. */
struct origin {
    const struct archive *archive;
    const struct map *locations_by_name;
    struct location *location;
    bool has_offset;
    bool is_of_another_run;
    bool names_own_location;
    bool names_other_location;
};

static OTF2_CallbackCode on_clock_offset(void *data, OTF2_TimeStamp time, int64_t offset,
                                         double deviation)
{
    struct origin *origin = data;
    if (deviation > origin->location->clock_error) {
        origin->location->clock_error = deviation;
    }
    if (!origin->has_offset) {
        origin->has_offset = true;
        origin->is_of_another_run = archive_excludes_time(origin->archive, time + (uint64_t)offset);
    }
    return OTF2_CALLBACK_SUCCESS;
}

static void on_mapped_string(uint64_t local_id, uint64_t global_id, void *data)
{
    (void)local_id;
    struct origin *origin = data;
    origin->names_own_location |= global_id == origin->location->is.name_id;
    origin->names_other_location |= map_get(origin->locations_by_name, global_id) != NULL;
}

/* In mpiferry's traces, the names of a rank's locations are among its strings. */
static OTF2_CallbackCode on_mapping(void *data, OTF2_MappingType type, const OTF2_IdMap *map)
{
    const struct origin *origin = data;
    if (type == OTF2_MAPPING_STRING && origin->archive->is_ours) {
        OTF2_IdMap_Traverse(map, on_mapped_string, data);
    }
    return OTF2_CALLBACK_SUCCESS;
}

static bool read_file(struct archive *archive, struct origin *origin, const char *path)
{
    uint64_t bound = archive_record_bound(path);
    if (bound == 0) {
        return false;
    }
    OTF2_Reader *reader = archive_reader_for(archive, origin->location);
    OTF2_DefReader *source =
        reader != NULL ? OTF2_Reader_GetDefReader(reader, origin->location->is.id) : NULL;
    if (source == NULL) {
        return archive_fail(archive, path, NULL);
    }
    OTF2_DefReaderCallbacks *callbacks = OTF2_DefReaderCallbacks_New();
    need_memory(callbacks != NULL);
    OTF2_DefReaderCallbacks_SetClockOffsetCallback(callbacks, on_clock_offset);
    OTF2_DefReaderCallbacks_SetMappingTableCallback(callbacks, on_mapping);
    OTF2_Reader_RegisterDefCallbacks(reader, source, callbacks, origin);
    OTF2_DefReaderCallbacks_Delete(callbacks);
    uint64_t count;
    OTF2_ErrorCode code = OTF2_Reader_ReadLocalDefinitions(reader, source, bound, &count);
    OTF2_Reader_CloseDefReader(reader, source);
    if (code != OTF2_SUCCESS || count >= bound) {
        return archive_fail(archive, path, NULL);
    }
    if (origin->is_of_another_run) {
        return archive_fail(archive, path, "its times are those of another run");
    }
    return origin->names_own_location || !origin->names_other_location ||
           archive_fail(archive, path, "its definitions are those of another rank");
}

bool local_definitions_read(struct archive *archive, struct location_range range)
{
    const struct definitions *all = &archive->definitions;
    struct map by_name = {0};
    for (size_t i = 0; i < all->location_list.count; i++) {
        struct location *location = all->location_list.items[i];
        need_memory(map_put(&by_name, location->is.name_id, location));
    }
    const struct location *lacking = NULL;
    bool is_sound = true;
    bool has_any = false;
    char path[PATH_MAX];
    for (size_t i = range.first; i < range.end && is_sound; i++) {
        struct location *location = all->location_list.items[i];
        archive_file_of(archive, location, "def", path);
        /* OTF2 does not ask for the file, but mpiferry always writes it. */
        if ((archive->is_ours && location->event_count > 0) || access(path, F_OK) == 0 ||
            errno != ENOENT) {
            has_any = true;
            struct origin origin = {archive, &by_name, .location = location};
            is_sound = read_file(archive, &origin, path);
        } else if (location->event_count > 0) {
            lacking = location;
        }
    }
    map_clear(&by_name);
    if (is_sound && has_any && lacking != NULL) {
        archive_file_of(archive, lacking, "def", path);
        log_warning("there is no '%s', though other locations have such a file; if it was lost, "
                    "that location's names and times are wrong",
                    path);
    }
    return is_sound;
}

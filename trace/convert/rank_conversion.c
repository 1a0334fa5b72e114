#include "trace/convert/rank_conversion.h"

#include "common/files.h"
#include "common/output_folder.h"
#include "trace/convert/last_call.h"
#include "trace/convert/problems.h"
#include "trace/convert/summary.h"
#include "trace/gpu_recorder.h"
#include "trace/journal/layout.h"

#include <errno.h>
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

bool rank_conversion_scratch(char path[PATH_MAX], const char *draft, int rank)
{
    char folder[PATH_MAX];
    layout_rank_folder(folder, draft, rank);
    return format_path(path, "%s/%d", folder, rank);
}

/* Each rank writes an archive of its own and gives up the files. Unlike a parallel archive, that
 * has no collective step in which one rank's failure could hang the others. */
static void open_archive(struct rank_conversion *conversion)
{
    struct timeline *timeline = &conversion->timeline;
    char folder[PATH_MAX];
    layout_rank_folder(folder, conversion->plan->draft, conversion->journal.rank);
    if (!make_missing_folders(folder) ||
        !rank_conversion_scratch(conversion->scratch, conversion->plan->draft,
                                 conversion->journal.rank) ||
        (timeline->attributes = OTF2_AttributeList_New()) == NULL) {
        conversion_fail(errno);
        return;
    }
    timeline->archive = open_for_writing(conversion->scratch);
    if (timeline->archive != NULL) {
        OTF2_Archive_OpenEvtFiles(timeline->archive);
    }
}

static void convert_threads(struct rank_conversion *conversion)
{
    struct rank_journal *journal = &conversion->journal;
    FILE *last_calls = (journal->flags & RANK_FINISHED) == 0 ? conversion->plan->last_calls : NULL;
    /* Without these nothing in the rank's records could be named or timed. */
    bool is_readable = rank_journal_get(journal, DEFINE_CLOCK_START, 0) != NULL;
    unsigned count = is_readable ? rank_journal_thread_count(journal) : 0;
    struct open_requests requests = {0};
    conversion->timeline.requests = last_calls != NULL ? &requests : NULL;
    for (unsigned thread = conversion->has_first_thread; thread < count || thread == 0; thread++) {
        struct stream_reader *reader =
            thread < count ? stream_reader_of_thread(journal, thread) : NULL;
        if (last_calls != NULL) {
            print_last_call(last_calls, &conversion->references, thread,
                            reader != NULL ? &reader->header : NULL);
        }
        if (conversion->timeline.archive != NULL) {
            timeline_write_thread(&conversion->timeline, thread, reader);
        }
        stream_reader_close(reader);
    }
    /* Where records are lost, a request's end may be among them. */
    if (last_calls != NULL && !journal->is_damaged && (journal->flags & RANK_CUT_SHORT) == 0 &&
        conversion_failure == 0) {
        print_open_requests(last_calls, &conversion->references, &requests);
    }
    conversion->timeline.requests = NULL;
    open_requests_free(&requests);
}

static struct process_facts gather_facts(const struct rank_conversion *conversion)
{
    const struct timing *timing = &conversion->timing;
    const struct timeline *timeline = &conversion->timeline;
    uint64_t flags = conversion->journal.flags;
    if ((flags & RANK_FINISHED) == 0 || conversion->journal.is_damaged) {
        flags |= RANK_CUT_SHORT;
    }
    if ((flags & RANK_SUMMARY) != 0 && conversion->plan->makes_archive) {
        flags |= RANK_FILTERED;
    }
    if (timing->start.nanoseconds == 0) {
        return (struct process_facts){flags, UINT64_MAX, 0};
    }
    uint64_t first = timing->start.nanoseconds;
    uint64_t last = timing->closing_time > first ? timing->closing_time : first;
    first = timeline->first_time < first ? timeline->first_time : first;
    last = timeline->last_time > last ? timeline->last_time : last;
    return (struct process_facts){flags, timing_corrected(timing, first) - 1,
                                  timing_corrected(timing, last) + 1};
}

/* The UUID is spelt as nvidia-smi spells it. */
static void add_gpu(struct catalog *catalog, uint32_t process, const struct definition *gpu)
{
    char text[64] = "GPU";
    char *end = text + strlen(text);
    for (uint32_t i = 0; i < gpu->head.size && i < TRACE_UUID_SIZE; i++) {
        bool starts_group = i % 2 == 0 && i != 2 && i <= 10;
        end += sprintf(end, starts_group ? "-%02x" : "%02x", (unsigned char)gpu->payload[i]);
    }
    uint64_t mps = gpu->head.value[1];
    if (mps != MPS_UNKNOWN) {
        sprintf(end, " %s", mps == MPS_ON ? OUTPUT_WITH_MPS : OUTPUT_WITHOUT_MPS);
    }
    catalog_add(catalog, ENTRY_GPU,
                FIELDS(process, catalog_string(catalog, text), (uint32_t)gpu->head.value[0]), NULL,
                0);
}

static void add_process(struct rank_conversion *conversion)
{
    struct catalog *catalog = &conversion->catalog;
    const char *host_name = rank_journal_text(&conversion->journal, PROCESS_HOST);
    uint32_t name = catalog_string(catalog, host_name[0] != '\0' ? host_name : "unknown");
    uint32_t host = catalog_add(catalog, ENTRY_HOST, FIELDS(name), NULL, 0);
    struct process_facts facts = gather_facts(conversion);
    uint32_t process =
        catalog_add(catalog, ENTRY_PROCESS, FIELDS(host, (uint32_t)conversion->journal.rank),
                    &facts, sizeof facts);
    for (size_t i = 0; i < conversion->journal.definitions[DEFINE_GPU].count; i++) {
        add_gpu(catalog, process, rank_journal_get(&conversion->journal, DEFINE_GPU, i));
    }
    problems_add_to_catalog(&conversion->references, process);
    for (uint32_t i = 0; i < conversion->timeline.locations.count; i++) {
        const struct written_location *location = &conversion->timeline.locations.items[i];
        uint32_t context = location->context_name == TRACE_NO_ID
                               ? TRACE_NO_ID
                               : catalog_add(catalog, ENTRY_CONTEXT,
                                             FIELDS(location->context_name, process), NULL, 0);
        catalog_add(catalog, ENTRY_LOCATION, FIELDS(location->name, process, context, i),
                    &location->events, sizeof location->events);
    }
}

void rank_conversion_load(struct rank_conversion *conversion, const struct conversion_plan *plan,
                          int rank, struct timing timing)
{
    *conversion = (struct rank_conversion){
        .plan = plan,
        .timing = timing,
        .journal = {.folder = plan->journal,
                    .rank = rank,
                    .is_quiet = plan->is_early,
                    .flags = plan->known_flags},
        .timeline = {.references = &conversion->references,
                     .timing = &conversion->timing,
                     .first_time = UINT64_MAX},
    };
    rank_journal_load(&conversion->journal);
}

static void start(struct rank_conversion *conversion)
{
    references_start(&conversion->references, &conversion->journal, &conversion->catalog);
    if (conversion->plan->makes_archive && conversion_failure == 0) {
        open_archive(conversion);
    }
}

void rank_conversion_follow(struct rank_conversion *conversion,
                            void (*follow)(struct stream_reader *reader))
{
    start(conversion);
    struct stream_reader *reader = stream_reader_of_thread(&conversion->journal, 0);
    if (reader != NULL && conversion_failure == 0) {
        reader->follow = follow;
        stream_reader_renew(reader, false);
        conversion->references.defers_sites = true;
        timeline_write_thread(&conversion->timeline, 0, reader);
        conversion->references.defers_sites = false;
        conversion->has_first_thread = true;
    }
    stream_reader_close(reader);
}

void rank_conversion_begin(struct rank_conversion *conversion)
{
    const struct conversion_plan *plan = conversion->plan;
    if (conversion->has_first_thread) {
        conversion->journal.is_quiet = false;
        conversion->journal.flags |= plan->known_flags;
        for (uint32_t i = 0; i < conversion->journal.definitions[DEFINE_SITE].count; i++) {
            reference_site(&conversion->references, i);
        }
    } else {
        start(conversion);
    }
    convert_threads(conversion);
    if (conversion->timeline.archive != NULL && conversion_failure == 0) {
        timeline_write_gpus(&conversion->timeline, conversion->scratch);
    }
    summary_write_rank(&conversion->references, &conversion->timing, plan->totals);
    references_add_names(&conversion->references);
    add_process(conversion);
    for (size_t kind = 0; kind < ENTRY_KIND_COUNT; kind++) {
        conversion->own_counts[kind] = conversion->catalog.entries[kind].count;
    }
    if (conversion->catalog.has_failed) {
        conversion_fail(ENOMEM);
    }
}

static void write_mapping(OTF2_DefWriter *writer, OTF2_MappingType type, const uint32_t *numbers,
                          size_t count)
{
    /* Null for a map that changes nothing. */
    OTF2_IdMap *map = count == 0 ? NULL : OTF2_IdMap_CreateFromUint32Array(count, numbers, true);
    if (map != NULL) {
        OTF2_DefWriter_WriteMappingTable(writer, type, map);
        OTF2_IdMap_Free(map);
    }
}

static void map_deferred_sites(struct rank_conversion *conversion, OTF2_DefWriter *writer,
                               const uint32_t *to_job)
{
    size_t count = conversion->journal.definitions[DEFINE_SITE].count;
    uint32_t *numbers = calloc(count + 1, sizeof *numbers);
    if (numbers == NULL) {
        conversion_fail(ENOMEM);
        return;
    }
    for (uint32_t i = 0; i < count; i++) {
        uint32_t own = reference_site(&conversion->references, i);
        numbers[i] = own < conversion->own_counts[ENTRY_SITE] ? to_job[own] : TRACE_NO_ID;
    }
    write_mapping(writer, OTF2_MAPPING_CALLING_CONTEXT, numbers, count);
    free(numbers);
}

static void write_local_definitions(struct rank_conversion *conversion, OTF2_LocationRef location,
                                    uint32_t index, const struct renumbering *to_job)
{
    static const struct {
        enum entry_kind kind;
        OTF2_MappingType type;
    } mapped[] = {
        {ENTRY_STRING, OTF2_MAPPING_STRING},  {ENTRY_REGION, OTF2_MAPPING_REGION},
        {ENTRY_GROUP, OTF2_MAPPING_GROUP},    {ENTRY_COMM, OTF2_MAPPING_COMM},
        {ENTRY_WINDOW, OTF2_MAPPING_RMA_WIN}, {ENTRY_SITE, OTF2_MAPPING_CALLING_CONTEXT},
    };
    OTF2_DefWriter *writer = OTF2_Archive_GetDefWriter(conversion->timeline.archive, location);
    if (writer == NULL) {
        conversion_fail(errno);
        return;
    }
    bool is_stream = conversion->timeline.locations.items[index].context_name != TRACE_NO_ID;
    for (size_t i = 0; i < COUNT_OF(mapped); i++) {
        enum entry_kind kind = mapped[i].kind;
        /* Streams may be many, and the table of strings has a name for each. */
        bool is_used = !is_stream || kind == ENTRY_REGION || kind == ENTRY_WINDOW;
        size_t count = is_used ? conversion->own_counts[kind] : 0;
        const uint32_t *numbers = to_job->numbers + to_job->first[kind];
        if (kind == ENTRY_SITE && index == 0 && conversion->has_first_thread) {
            map_deferred_sites(conversion, writer, numbers);
        } else {
            write_mapping(writer, mapped[i].type, numbers, count);
        }
    }
    const struct timing *timing = &conversion->timing;
    OTF2_DefWriter_WriteClockOffset(writer, timing->start.nanoseconds, timing->start.offset,
                                    (double)timing->start.error);
    OTF2_DefWriter_WriteClockOffset(writer, timing->end.nanoseconds, timing->end.offset,
                                    (double)timing->end.error);
    OTF2_Archive_CloseDefWriter(conversion->timeline.archive, writer);
}

static void format_file(char path[PATH_MAX], const char *folder, OTF2_LocationRef location,
                        const char *suffix)
{
    format_path(path, "%s/" OUTPUT_ARCHIVE "/%" PRIu64 ".%s", folder, location, suffix);
}

uint64_t rank_conversion_bytes_written(const struct rank_conversion *conversion)
{
    char path[PATH_MAX];
    format_file(path, conversion->scratch, location_of((uint32_t)conversion->journal.rank, 0),
                "evt");
    struct stat status;
    return stat(path, &status) == 0 ? (uint64_t)status.st_size : 0;
}

static void hand_over(const struct rank_conversion *conversion, OTF2_LocationRef location,
                      const char *suffix)
{
    char from[PATH_MAX];
    char to[PATH_MAX];
    format_file(from, conversion->scratch, location, suffix);
    format_file(to, conversion->plan->draft, location, suffix);
    if (rename(from, to) != 0) {
        conversion_fail(errno);
    }
}

void rank_conversion_complete(struct rank_conversion *conversion, const struct renumbering *to_job)
{
    OTF2_Archive *archive = conversion->timeline.archive;
    if (archive == NULL || conversion_failure != 0) {
        return;
    }
    OTF2_Archive_CloseEvtFiles(archive);
    OTF2_Archive_SetDefChunkSize(archive, (uint64_t)conversion->plan->definition_chunk);
    OTF2_Archive_OpenDefFiles(archive);
    for (uint32_t i = 0; i < conversion->timeline.locations.count && conversion_failure == 0; i++) {
        OTF2_LocationRef location = location_of((uint32_t)conversion->journal.rank, i);
        write_local_definitions(conversion, location, i, to_job);
        hand_over(conversion, location, "evt");
        hand_over(conversion, location, "def");
    }
    OTF2_Archive_CloseDefFiles(archive);
}

void rank_conversion_free(struct rank_conversion *conversion)
{
    if (conversion->timeline.archive != NULL) {
        close_after_writing(conversion->timeline.archive);
        /* A file that is still open would keep its room. */
        for (uint32_t i = 0; conversion_failure != 0 && i < conversion->timeline.locations.count;
             i++) {
            char path[PATH_MAX];
            format_file(path, conversion->scratch,
                        location_of((uint32_t)conversion->journal.rank, i), "evt");
            (void)!truncate(path, 0);
        }
        remove_tree(conversion->scratch);
    }
    if (conversion->timeline.attributes != NULL) {
        OTF2_AttributeList_Delete(conversion->timeline.attributes);
    }
    free(conversion->timeline.locations.items);
    references_free(&conversion->references);
    catalog_free(&conversion->catalog);
    rank_journal_free(&conversion->journal);
}

void rank_conversion_discard(struct rank_conversion *conversion)
{
    conversion_begin();
    rank_conversion_free(conversion);
    conversion_end();
}

#include "trace/convert/archive.h"

#include "common/output_folder.h"

#include <errno.h>
#include <signal.h>
#include <stdlib.h>

#define DEFINITION_BYTES_PER_LOCATION 10 /* as OTF2's manual asks */

atomic_int conversion_failure;
static OTF2_ErrorCallback former_callback;
static sigset_t former_mask;
static sigset_t size_signal;

void conversion_fail(int cause)
{
    atomic_compare_exchange_strong(&conversion_failure, &(int){0}, cause != 0 ? cause : EIO);
}

static OTF2_ErrorCode take_error(void *context, const char *file, uint64_t line,
                                 const char *function, OTF2_ErrorCode code, const char *format,
                                 va_list arguments)
{
    (void)context, (void)file, (void)line, (void)function, (void)format, (void)arguments;
    if (code > OTF2_SUCCESS) {
        conversion_fail(code < OTF2_ERROR_END_OF_FUNCTION ? errno : EIO);
    }
    return code;
}

void conversion_begin(void)
{
    conversion_failure = 0;
    former_callback = OTF2_Error_RegisterCallback(take_error, NULL);
    sigemptyset(&size_signal);
    sigaddset(&size_signal, SIGXFSZ);
    pthread_sigmask(SIG_BLOCK, &size_signal, &former_mask);
}

void conversion_end(void)
{
    OTF2_Error_RegisterCallback(former_callback, NULL);
    if (!sigismember(&former_mask, SIGXFSZ)) {
        sigtimedwait(&size_signal, NULL, &(struct timespec){0});
        pthread_sigmask(SIG_UNBLOCK, &size_signal, NULL);
    }
}

static OTF2_FlushType flush_unless_failed(void *context, OTF2_FileType type,
                                          OTF2_LocationRef location, void *writer, bool is_final)
{
    (void)context, (void)type, (void)location, (void)writer, (void)is_final;
    return conversion_failure == 0 ? OTF2_FLUSH : OTF2_NO_FLUSH;
}

/* Refusing a second chunk makes OTF2 write out the first, which keeps memory flat. */
static void *give_one_chunk(void *context, OTF2_FileType type, OTF2_LocationRef location,
                            void **chunk, uint64_t size)
{
    (void)context, (void)type, (void)location;
    return *chunk == NULL ? *chunk = malloc(size) : NULL;
}

static void free_chunk(void *context, OTF2_FileType type, OTF2_LocationRef location, void **chunk,
                       bool is_final)
{
    (void)context, (void)type, (void)location, (void)is_final;
    free(*chunk);
    *chunk = NULL;
}

/* A record must fit in one chunk. The largest are a group of all locations, and a table that maps
 * a rank's definitions, which takes fewer bytes than they do in the journal. */
int definition_chunk_for(int job_size, const struct rank_journal *journal)
{
    uint64_t locations =
        1 + rank_journal_thread_count(journal) + journal->definitions[DEFINE_STREAM].count;
    uint64_t needed =
        (uint64_t)job_size * locations * DEFINITION_BYTES_PER_LOCATION + journal->loaded;
    uint64_t chunk = OTF2_CHUNK_SIZE_MIN;
    while (chunk < needed && chunk < OTF2_CHUNK_SIZE_MAX) {
        chunk *= 2;
    }
    return (int)chunk;
}

OTF2_Archive *open_for_writing(const char *folder)
{
    static const OTF2_FlushCallbacks flushing = {flush_unless_failed, NULL};
    static const OTF2_MemoryCallbacks memory = {give_one_chunk, free_chunk};
    /* Larger event chunks convert no faster, and a reader holds one for each location. */
    OTF2_Archive *archive =
        OTF2_Archive_Open(folder, OUTPUT_ARCHIVE, OTF2_FILEMODE_WRITE, OTF2_CHUNK_SIZE_MIN,
                          OTF2_UNDEFINED_UINT64, OTF2_SUBSTRATE_POSIX, OTF2_COMPRESSION_NONE);
    if (archive == NULL) {
        conversion_fail(errno);
        return NULL;
    }
    OTF2_Archive_SetFlushCallbacks(archive, &flushing, NULL);
    OTF2_Archive_SetMemoryCallbacks(archive, &memory, NULL);
    if (OTF2_Archive_SetSerialCollectiveCallbacks(archive) != OTF2_SUCCESS) {
        conversion_fail(errno);
        return NULL;
    }
    return archive;
}

void close_after_writing(OTF2_Archive *archive)
{
    if (conversion_failure == 0) {
        OTF2_Archive_Close(archive);
    }
}

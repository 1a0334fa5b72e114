#include "trace/unshared_folder.h"

#include "common/files.h"
#include "common/map.h"
#include "common/settings.h"
#include "common/smaller.h"

#include <errno.h>
#include <fcntl.h>
#include <fts.h>
#include <inttypes.h>
#include <libgen.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#define MARK ".traces.mark-%016" PRIx64
#define OWN_JOURNAL "mpiferry-journal-%016" PRIx64

/* Comes before a file's bytes. One without a name ends a node's files. */
struct file_header {
    uint64_t size;
    char name[PATH_MAX];
};

static uint64_t job_id; /* 0 if all ranks see the folder */
static char chunk[256 << 10];

/* True for the first of those who share the folder. */
static bool make_mark(const char *folder, char mark[PATH_MAX])
{
    format_path(mark, "%s/" MARK, folder, job_id);
    int file = open(mark, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0666);
    return file >= 0 && close(file) == 0;
}

/* NFS may remember that the folder was not there, until it is asked to make it. */
static bool sees_mark(const char *folder)
{
    char mark[PATH_MAX];
    format_path(mark, "%s/" MARK, folder, job_id);
    return access(mark, F_OK) == 0 || (make_folders(folder) && access(mark, F_OK) == 0);
}

static bool make_journal_in(const char *parent, char journal[PATH_MAX])
{
    return parent[0] == '/' && format_path(journal, "%s/" OWN_JOURNAL, parent, job_id) &&
           (mkdir(journal, S_IRWXU) == 0 || errno == EEXIST);
}

static void move_to_own_node(struct output_folder *folder)
{
    const char *temporary = getenv("TMPDIR");
    if ((settings.journal != NULL && make_folders(folder->journal)) ||
        make_journal_in(folder->path, folder->journal) ||
        (temporary != NULL && make_journal_in(temporary, folder->journal)) ||
        make_journal_in("/tmp", folder->journal)) {
        memcpy(folder->path, folder->journal, sizeof folder->path);
    }
}

/* The lowest rank for which it holds, or the number of ranks. */
static int first_rank(const struct trace_peers *peers, bool holds)
{
    return peers->size - peers_largest(peers, holds ? peers->size - peers->rank : 0);
}

bool unshared_folder_find(const struct trace_peers *peers, struct output_folder *folder)
{
    char mark[PATH_MAX] = "";
    job_id = 0;
    if (peers->rank == 0 && peers->size > 1) {
        job_id = hash_number(trace_clock(), (uint64_t)getpid()) | 1;
        job_id = make_mark(folder->path, mark) ? job_id : 0;
    }
    peers_broadcast(peers, &job_id, sizeof job_id);
    bool is_apart = job_id != 0 && peers->rank != 0 && !sees_mark(folder->path);
    int first = first_rank(peers, is_apart);
    if (peers->rank == 0 && job_id != 0) {
        unlink(mark);
    }
    if (first == peers->size) {
        job_id = 0;
    } else if (is_apart) {
        move_to_own_node(folder);
    } else if (peers->rank == 0) {
        log_warning("not all nodes see the output folder '%s': rank %d does not. Such nodes keep "
                    "their journals, in mpiferry-journal-*, until MPI_Finalize sends them to rank "
                    "0; name a shared folder with -o",
                    folder->path, first);
    }
    return job_id != 0;
}

static bool send_file(const struct trace_peers *peers, const FTSENT *entry, size_t root_length)
{
    struct file_header header = {.size = (uint64_t)entry->fts_statp->st_size};
    int file = open(entry->fts_path, O_RDONLY | O_CLOEXEC);
    if (file < 0) {
        return false;
    }
    format_path(header.name, "%s", entry->fts_path + root_length);
    peers->send(0, &header, sizeof header);
    bool is_read = true;
    for (uint64_t done = 0; done < header.size; done += sizeof chunk) {
        size_t size = smaller(header.size - done, sizeof chunk);
        is_read &= read_at(file, chunk, size, done) == size;
        peers->send(0, chunk, size);
    }
    peers->send(0, &is_read, sizeof is_read);
    close(file);
    return is_read;
}

static void send_journals(const struct trace_peers *peers, const char *journal, const char *mark)
{
    FTS *tree = fts_open((char *[]){(char *)journal, NULL}, FTS_PHYSICAL | FTS_NOCHDIR, NULL);
    bool is_read = tree != NULL;
    for (const FTSENT *entry; tree != NULL && (entry = fts_read(tree)) != NULL;) {
        if (entry->fts_info != FTS_F) {
            is_read &= entry->fts_info == FTS_D || entry->fts_info == FTS_DP;
        } else if (strcmp(entry->fts_path, mark) != 0) {
            is_read &= send_file(peers, entry, strlen(journal));
        }
    }
    if (tree != NULL) {
        fts_close(tree);
    }
    peers->send(0, &(struct file_header){0}, sizeof(struct file_header));
    bool is_stored;
    peers->receive(0, &is_stored, sizeof is_stored);
    if (is_read && is_stored) {
        remove_tree(journal);
    } else {
        unlink(mark);
        log_warning("not all of this node's journals could be %s, so they stay in '%s'; copy them "
                    "into the output folder's " OUTPUT_JOURNAL " before `mpiferry recover`",
                    is_read ? "stored by rank 0" : "read", journal);
    }
}

/* Takes all its bytes whatever happens. The program is left as much of the disk as the file takes.
 */
static bool receive_file(const struct trace_peers *peers, int sender, const char *journal,
                         const struct file_header *header)
{
    char path[PATH_MAX];
    char draft[PATH_MAX];
    format_path(path, "%s%s", journal, header->name);
    format_path(draft, "%s", path);
    bool has_room = header->size <= smaller(file_size_limit(), free_bytes(journal, 1) / 2) &&
                    make_folders(dirname(draft)) && format_path(draft, "%s.new", path);
    int file = has_room ? open(draft, O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC, 0666) : -1;
    bool is_written = file >= 0;
    for (uint64_t done = 0; done < header->size; done += sizeof chunk) {
        size_t size = smaller(header->size - done, sizeof chunk);
        peers->receive(sender, chunk, size);
        is_written = is_written && write_at(file, chunk, size, done);
    }
    bool is_read;
    peers->receive(sender, &is_read, sizeof is_read);
    if (file < 0) {
        return false;
    }
    bool is_stored = close(file) == 0 && is_written && is_read && rename(draft, path) == 0;
    if (!is_stored) {
        unlink(draft);
    }
    return is_stored;
}

static void receive_journals(const struct trace_peers *peers, int sender, const char *journal)
{
    bool is_stored = true;
    struct file_header header;
    for (peers->receive(sender, &header, sizeof header); header.name[0] != '\0';
         peers->receive(sender, &header, sizeof header)) {
        is_stored &= receive_file(peers, sender, journal, &header);
    }
    peers->send(sender, &is_stored, sizeof is_stored);
}

bool unshared_folder_gather(const struct trace_peers *peers, const struct output_folder *folder)
{
    if (job_id == 0) {
        return false;
    }
    /* One rank sends for all who share a folder. Unless rank 0's is marked, that might be its. */
    char mark[PATH_MAX];
    if (peers_largest(peers, peers->rank == 0 && !make_mark(folder->journal, mark))) {
        if (peers->rank == 0) {
            log_warning("'%s' takes no more, so the other nodes keep their journals",
                        folder->journal);
        }
        return true;
    }
    bool must_send = peers->rank != 0 && make_mark(folder->journal, mark);
    for (int sender; (sender = first_rank(peers, must_send)) < peers->size;) {
        if (peers->rank == sender) {
            send_journals(peers, folder->journal, mark);
            must_send = false;
        } else if (peers->rank == 0) {
            receive_journals(peers, sender, folder->journal);
        }
    }
    if (peers->rank == 0) {
        unlink(mark);
    }
    return true;
}

/* Scenes for controls, limits and the ways in which jobs end. */
#include "tests/support/recording/rehearsal.h"
#include "tests/support/unit/expect.h"

#include <dirent.h>
#include <fcntl.h>
#include <pthread.h>
#include <signal.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <sys/statvfs.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

SCENE(nothing)
{
}

static void send_many(long count)
{
    for (int i = 0; i < count; i++) {
        send_to(peers.rank, i, 8); /* site: many */
        receive_from(peers.rank, i, 8);
    }
}

/* Argument: how many messages each rank sends to itself. One request is open all the while. */
SCENE(messages)
{
    struct trace_message message = message_for(peers.rank, 1 << 30, 1);
    enter_with(IRECV, message, MEMORY_PINNED);
    uint64_t request = trace_receive_started(&message);
    trace_leave(PATH_DIRECT);
    send_many(number_argument(0));
    enter(WAIT);
    trace_request_cancelled(request);
    trace_leave(PATH_NONE);
}

/* Arguments: rounds; the messages and the KiB of results that each rank has in a round; the file.
 */
SCENE(results)
{
    static const char kibibyte[1024];
    FILE *file = fopen(text_argument(3), "ae");
    EXPECT(file != NULL);
    for (long round = 0; round < number_argument(0); round++) {
        for (long i = 0; i < number_argument(1); i++) {
            send_to(peers.rank, 0, 8);
            receive_from(peers.rank, 0, 8);
        }
        for (long i = 0; i < number_argument(2); i++) {
            EXPECT(fwrite(kibibyte, sizeof kibibyte, 1, file) == 1);
        }
        EXPECT(fflush(file) == 0);
    }
    EXPECT(fclose(file) == 0);
}

/* Argument: how many times it makes and names a communicator and a window, and sends a message. */
SCENE(handles)
{
    struct members own = {&peers.rank, 1};
    for (long i = 0; i < number_argument(0); i++) {
        struct trace_message message = {.bytes = 8};
        message.comm = define_comm(2 + (uint64_t)i, world, own, (struct members){0});
        trace_name_comm(message.comm, "step");
        trace_name_window(trace_define_window(message.comm), "step");
        enter_with(SEND, message, MEMORY_HOST);
        trace_leave(PATH_DIRECT);
    }
}

/* Argument: messages before it. */
SCENE(exits)
{
    send_many(number_argument(0));
    exit(EXIT_SUCCESS);
}

SCENE(paused)
{
    struct trace_message message = message_for(peers.rank, 1, 8);
    uint32_t stream = trace_define_stream(&(struct trace_stream){1, 1, 0, true});
    enter(ISEND);
    uint64_t before = trace_send_started(&message);
    trace_leave(PATH_DIRECT);
    uint64_t running = trace_clock();

    trace_pause(true);
    EXPECT(!trace_wants_gpu_times());
    usleep(100);
    uint64_t resting = trace_clock();
    trace_gpu_span(&(struct trace_gpu_span){stream, TRACE_GPU_UPLOAD, running, resting, 1, NULL});
    trace_range_push("unseen");
    barrier();
    enter(IRECV);
    uint64_t during = trace_receive_started(&message);
    trace_leave(PATH_DIRECT);
    enter(WAIT);
    trace_send_ended(before);
    trace_leave(PATH_NONE);
    usleep(100);
    trace_pause(false);

    trace_gpu_span(&(struct trace_gpu_span){stream, TRACE_GPU_UPLOAD, resting, resting, 2, NULL});
    trace_range_pop();
    enter(WAIT);
    trace_receive_ended(during, &message);
    trace_leave(PATH_NONE);
}

static int count_descriptors(void)
{
    DIR *listing = opendir("/proc/self/fd");
    int count = 0;
    while (listing != NULL && readdir(listing) != NULL) {
        count++;
    }
    EXPECT(listing != NULL && closedir(listing) == 0);
    return count;
}

static void *work_together(void *start_line)
{
    barrier();
    pthread_barrier_wait(start_line);
    send_to(peers.rank, 0, 8);
    receive_from(peers.rank, 0, 8);
    enter(TEST);
    trace_leave_failed_poll();
    return NULL;
}

/* Argument: how many times four threads start together and end. */
SCENE(threads)
{
    int descriptors = count_descriptors();
    pthread_barrier_t start_line;
    pthread_barrier_init(&start_line, NULL, 4);
    for (int round = 0; round < number_argument(0); round++) {
        pthread_t workers[4];
        for (int i = 0; i < 4; i++) {
            EXPECT(pthread_create(&workers[i], NULL, work_together, &start_line) == 0);
        }
        for (int i = 0; i < 4; i++) {
            pthread_join(workers[i], NULL);
        }
    }
    EXPECT(count_descriptors() <= descriptors + 1); /* room may be held on a full disk */
}

SCENE(forks)
{
    pid_t child = fork();
    if (child == 0) {
        trace_forget();
        send_many(10000);
        finish_recording();
        exit(EXIT_SUCCESS);
    }
    int status;
    EXPECT(waitpid(child, &status, 0) == child && status == 0);
    barrier();
}

SCENE(restarts)
{
    send_many(1);
    finish_recording();
    start_recording();
    barrier();
}

/* Argument: how many different peers and sizes. */
SCENE(variety)
{
    for (int i = 0; i < number_argument(0); i++) {
        enter_with(SEND, message_for(i, 0, 1), MEMORY_HOST);
        trace_leave(PATH_DIRECT);
    }
}

/* Argument: messages before it. Each rank then waits in a call for its input to end. */
SCENE(hangs)
{
    send_many(number_argument(0));
    struct trace_message wanted = message_for(peers.size - 1 - peers.rank, 42, 4096);
    enter_with(RECV, wanted, MEMORY_DEVICE); /* site: hang */
    puts("waiting");
    while (getchar() != EOF) {
    }
    trace_leave(PATH_PINNED);
}

/* Argument: rounds of 200 messages, each with a communicator of its own, and some with a
 * child. It waits for its input to end before the last round, and prints when that began and ended.
 */
SCENE(long_run)
{
    for (long round = number_argument(0); round-- > 0;) {
        if (round == 0) {
            puts("waiting");
            while (getchar() != EOF) {
            }
            printf("%llu\n", (unsigned long long)trace_clock());
        }
        struct members own = {&peers.rank, 1};
        struct trace_message message = {.bytes = 8};
        message.comm = define_comm(2 + (uint64_t)round, world, own, (struct members){0});
        enter_with(SEND, message, MEMORY_DEVICE); /* site: round */
        trace_leave(PATH_PINNED);
        send_many(200);
        pid_t child = round % 16 == 1 ? fork() : -1;
        if (child == 0) {
            exit(EXIT_SUCCESS);
        }
        EXPECT(child < 0 || waitpid(child, NULL, 0) == child);
    }
    printf("%llu\n", (unsigned long long)trace_clock());
}

static uint64_t free_beside(int file)
{
    struct statvfs disk;
    EXPECT(fstatvfs(file, &disk) == 0);
    return (uint64_t)disk.f_bavail * disk.f_frsize;
}

/* Arguments: a file with which it nearly fills the disk for a while, and the file of the events
 * that are converted early, whose room must then come back. */
SCENE(crowds_out_early_events)
{
    enum {
        LEFT = 16 << 20
    };
    send_many(100000);
    struct stat events = {0};
    for (int i = 0; i < 200 && events.st_size == 0; i++, usleep(10000)) {
        stat(text_argument(1), &events);
    }
    if (events.st_size == 0) {
        puts("not written");
        return;
    }
    int file = open(text_argument(0), O_RDWR | O_CREAT, 0600);
    EXPECT(file >= 0 && posix_fallocate(file, 0, (off_t)(free_beside(file) - LEFT)) == 0);
    for (int i = 0; free_beside(file) < LEFT + (uint64_t)events.st_size / 2; i++, usleep(10000)) {
        EXPECT(i < 2000);
    }
    EXPECT(ftruncate(file, 0) == 0 && close(file) == 0);
}

static void *start_send(void *request)
{
    struct trace_message message = message_for(peers.rank, 99, 1);
    enter_with(ISEND, message, MEMORY_HOST);
    *(uint64_t *)request = trace_send_started(&message);
    trace_leave(PATH_DIRECT);
    return NULL;
}

/* Argument: how many receives it leaves open. It then polls until it is killed. */
SCENE(polls)
{
    uint64_t send;
    pthread_t thread;
    EXPECT(pthread_create(&thread, NULL, start_send, &send) == 0);
    pthread_join(thread, NULL);
    enter(WAIT);
    trace_send_ended(send);
    trace_leave(PATH_NONE);
    for (int tag = 0; tag < number_argument(0); tag++) {
        struct trace_message wanted = message_for(TRACE_ANY, tag, 64);
        enter_with(IRECV, wanted, MEMORY_DEVICE); /* site: open */
        trace_receive_started(&wanted);
        trace_leave(PATH_PINNED);
    }
    for (bool is_first = true;; is_first = false) {
        enter(TEST);
        trace_leave_failed_poll();
        if (is_first) {
            puts("waiting");
        }
    }
}

/* Sends messages until its input ends, or the argument's number. */
SCENE(runs)
{
    fcntl(STDIN_FILENO, F_SETFL, O_NONBLOCK);
    puts("waiting");
    long sent = 0;
    for (char byte; read(STDIN_FILENO, &byte, 1) != 0; usleep(100)) {
        if (sent < number_argument(0)) {
            send_many(100);
            sent += 100;
        }
    }
    printf("sent %ld\n", sent);
}

/* Arguments: a file for the count of calls that have returned; the call at which a timer starts;
 * the nanoseconds after which it kills. */
SCENE(killed)
{
    int file = open(text_argument(0), O_RDWR | O_CREAT, 0600);
    EXPECT(file >= 0 && ftruncate(file, sizeof(uint64_t)) == 0);
    volatile uint64_t *returned = mmap(NULL, sizeof *returned, PROT_WRITE, MAP_SHARED, file, 0);
    timer_t timer;
    struct sigevent kill = {.sigev_notify = SIGEV_SIGNAL, .sigev_signo = SIGKILL};
    EXPECT(returned != MAP_FAILED && timer_create(CLOCK_MONOTONIC, &kill, &timer) == 0);
    long fatal_call = number_argument(1);
    struct itimerspec delay = {.it_value.tv_nsec = number_argument(2)};
    for (int i = 0; i < fatal_call + 20000; i++) {
        if (i == fatal_call) {
            timer_settime(timer, 0, &delay, NULL);
        }
        if (i % 8 < 5) {
            send_to(0, i, 8);
        } else {
            enter(TEST);
            trace_leave_failed_poll();
        }
        *returned = (uint64_t)i + 1;
    }
    pause();
}

/* Argument: how many calls. Prints the conversion's CPU time and the peak of resident memory. */
SCENE(measured)
{
    for (long i = number_argument(0); i > 0; i--) {
        barrier();
    }
    struct timespec before;
    struct timespec after;
    clock_gettime(CLOCK_PROCESS_CPUTIME_ID, &before);
    finish_recording();
    clock_gettime(CLOCK_PROCESS_CPUTIME_ID, &after);
    struct rusage usage;
    getrusage(RUSAGE_SELF, &usage);
    printf("%.3f seconds %ld KiB\n",
           (double)(after.tv_sec - before.tv_sec) + (double)(after.tv_nsec - before.tv_nsec) / 1e9,
           usage.ru_maxrss);
}

/* The times of copies, as a stand-in for the recorder receives them. */
#include "tests/support/unit/gpu_support.h"
#include "trace/gpu_recorder.h"
#include "trace/recorder.h"

static ARRAY_OF(struct trace_gpu_span) spans;
static uint32_t streams;
static int64_t skew;
static bool is_frozen; /* so that all work follows closely */

/* The build passes --wrap for each of these to the linker. */
__typeof__(trace_wants_gpu_times) __wrap_trace_wants_gpu_times;
__typeof__(trace_define_stream) __wrap_trace_define_stream;
__typeof__(trace_gpu_span) __wrap_trace_gpu_span;
__typeof__(trace_clock) __wrap_trace_clock, __real_trace_clock;

bool __wrap_trace_wants_gpu_times(void)
{
    return true;
}

uint32_t __wrap_trace_define_stream(const struct trace_stream *stream)
{
    EXPECT(stream->is_layers && stream->device == 1);
    return streams++;
}

void __wrap_trace_gpu_span(const struct trace_gpu_span *span)
{
    EXPECT(ARRAY_PUSH(&spans, *span));
}

uint64_t __wrap_trace_clock(void)
{
    static uint64_t now;
    now = is_frozen ? now : __real_trace_clock() + (uint64_t)skew;
    return now;
}

static void copies_lie_in_order_inside_their_batch(char *device, size_t count)
{
    struct memory memory = gpu_classify(device);
    struct bounce *bounce = bounce_take(memory, count * KIB);
    struct batch batch = {0};
    spans.count = 0;
    uint64_t time = trace_clock();
    for (size_t i = 0; i < count; i++) {
        struct slice slice = bytes_at(device + i * KIB, i + 1);
        start_move(&batch, &slice, bounce, i * KIB, i % 2);
    }
    EXPECT(batch_wait(&batch));
    EXPECT_EQUAL(spans.count, 0);
    copy_report_times();
    EXPECT_EQUAL(spans.count, count);
    for (size_t i = 0; i < count; i++) {
        const struct trace_gpu_span *span = &spans.items[i];
        EXPECT_EQUAL(span->work, i % 2 ? TRACE_GPU_UPLOAD : TRACE_GPU_DOWNLOAD);
        EXPECT_EQUAL(span->bytes, i + 1);
        EXPECT(time <= span->start && span->start <= span->end);
        time = span->end;
    }
    EXPECT(time <= trace_clock());
    bounce_give(bounce);
}

int main(void)
{
    use_primary_context(1);
    char *device = new_device_bytes(32 * KIB);
    for (size_t round = 0; round < 50; round++) {
        skew = 1000000000 + draw_between(-1000000, 1000000); /* the two clocks drift apart */
        copies_lie_in_order_inside_their_batch(device, 1 + round % 5);
    }
    EXPECT(sim_calls("cuEventCreate") <= 2 * 2 * 5 + 1);
    EXPECT_EQUAL(sim_calls("cuEventQuery") + sim_calls("cuEventSynchronize") + sim_failed_calls(),
                 0);
    EXPECT_EQUAL(streams, 1);

    spans.count = 0;
    expect_round_trip(scattered(device, 1000));
    copy_report_times();
    EXPECT(spans.count == 2 && spans.items[0].stream == 1 && spans.items[0].bytes == 8000);

    spans.count = 0;
    sim_fail("cuEventRecord:1");
    expect_round_trip(bytes_at(device, KIB));
    copy_report_times();
    EXPECT_EQUAL(spans.count, 1);

    spans.count = 0;
    expect_round_trip(bytes_at(device, KIB));
    EXPECT_EQUAL(spans.count, 1); /* the second batch has read the first */
    copy_report_times();

    skew += 10000000; /* so that the next batch gets an opening event */
    trace_clock();
    is_frozen = true;
    uint64_t records = sim_calls("cuEventRecord");
    copies_lie_in_order_inside_their_batch(device, 8);
    EXPECT_EQUAL(sim_calls("cuEventRecord") - records, 8 + 1);
    records = sim_calls("cuEventRecord");
    copies_lie_in_order_inside_their_batch(device, 3);
    EXPECT_EQUAL(sim_calls("cuEventRecord") - records, 3);
    is_frozen = false;

    EXPECT_CUDA(cuDevicePrimaryCtxReset(1));
    use_primary_context(1);
    copies_lie_in_order_inside_their_batch(new_device_bytes(32 * KIB), 3);
    EXPECT_EQUAL(streams, 3);
    return 0;
}

// A CUDA device in one thread of the host, which runs a kernel and watches its memory.
//
// Kernels are compiled with -fsanitize=thread, which calls the `__tsan_` functions below at each
// load and store. They stop a kernel that leaves its arrays, or in which two threads race.

#include <setjmp.h>
#include <stdlib.h>
#include <string.h>
#include <ucontext.h>

struct Dim { unsigned x, y; };
// An argument of the kernel. The launch fills in how many elements it read and wrote.
struct Array { char* start; long size, itemsize, reads, writes; };
// The thread that has touched an element in each way: 0 for none, or SEVERAL.
struct Touches { int by[3]; };
enum Mode { READ, WRITE, ATOMIC };

const int SEVERAL = -1, MOST_THREADS = 1024, STACK = 1 << 18, SLOT = 8, SLOTS = 6144;

extern "C" { alignas(16) char shared_memory[SLOT * SLOTS]; }
static long shared_bytes;
static Touches shared_touches[SLOTS];

static Dim grid, block;
static unsigned block_size, thread;
static void (*kernel)(void**);
static void** arguments;
static Array* arrays;
static Touches** touches;
static int array_count;
static char* stack_top;
static const char* fault;
static jmp_buf launcher;

static void stop(const char* why) {
    fault = why;
    _longjmp(launcher, 1);
}

static void record(Touches& element, Mode mode) {
    int id = (block.y * grid.x + block.x) * block_size + thread + 1;
    for (int other = READ; other <= ATOMIC; other++) {
        bool conflicts = other != mode || mode == WRITE;
        if (conflicts && element.by[other] && element.by[other] != id) stop("two threads race");
    }
    element.by[mode] = element.by[mode] && element.by[mode] != id ? SEVERAL : id;
}

static void touch(char* place, Mode mode) {
    if (place >= (char*)__builtin_frame_address(0) && place < stack_top) return;
    if (place >= shared_memory && place < shared_memory + shared_bytes)
        return record(shared_touches[(place - shared_memory) / SLOT], mode);
    for (int k = 0; k < array_count; k++) {
        Array& a = arrays[k];
        if (place >= a.start && place < a.start + a.size * a.itemsize)
            return record(touches[k][(place - a.start) / a.itemsize], mode);
    }
    stop("an access is out of bounds");
}

// Where a kernel has barriers, each thread of a block has a stack of its own.
struct Fiber { jmp_buf paused; char* stack; bool finished; };
static Fiber fibers[MOST_THREADS];
static jmp_buf scheduler;
static bool in_fibers;

static void pause_thread() {
    if (!_setjmp(fibers[thread].paused)) _longjmp(scheduler, 1);
}

static void fiber_main() {
    for (;;) {
        pause_thread();
        kernel(arguments);
        fibers[thread].finished = true;
    }
}

static void start_fiber() {
    static ucontext_t context;
    fibers[thread].stack = (char*)malloc(STACK);
    getcontext(&context);
    context.uc_stack = {fibers[thread].stack, 0, STACK};
    makecontext(&context, fiber_main, 0);
    if (!_setjmp(scheduler)) setcontext(&context);
}

static void resume_thread() {
    if (!fibers[thread].stack) start_fiber();
    fibers[thread].finished = false;
    stack_top = fibers[thread].stack + STACK;
    if (!_setjmp(scheduler)) _longjmp(fibers[thread].paused, 1);
}

static void run_block_in_fibers() {
    for (unsigned finished = 0; finished < block_size;) {
        memset(shared_touches, 0, sizeof(Touches) * shared_bytes / SLOT);
        for (thread = block_size; thread--;) {
            resume_thread();
            finished += fibers[thread].finished;
        }
        if (finished % block_size) stop("only some threads of a block reach a barrier");
    }
}

// Blocks and threads run last to first, so that a kernel that relies on their order goes wrong.
static void run_grid() {
    stack_top = (char*)__builtin_frame_address(0);
    for (block.y = grid.y; block.y--;) {
        for (block.x = grid.x; block.x--;) {
            memset(shared_memory, 0xff, shared_bytes);
            if (in_fibers) run_block_in_fibers();
            else for (thread = block_size; thread--;) kernel(arguments);
        }
    }
}

extern "C" {

// Returns what went wrong, or null.
const char* launch(void (*run)(void**), void** args, Array* given, int count,
                   unsigned grid_x, unsigned grid_y, unsigned threads, int shared) {
    kernel = run, arguments = args, arrays = given, array_count = count;
    grid = {grid_x, grid_y}, block_size = threads, shared_bytes = shared, in_fibers = shared > 0;
    fault = nullptr;
    touches = (Touches**)calloc(count, sizeof(Touches*));
    for (int k = 0; k < count; k++) touches[k] = (Touches*)calloc(given[k].size, sizeof(Touches));
    if (!_setjmp(launcher)) run_grid();
    for (int k = 0; k < array_count; k++) {
        for (long i = 0; i < arrays[k].size; i++) {
            int* by = touches[k][i].by;
            arrays[k].reads += by[READ] || by[ATOMIC];
            arrays[k].writes += by[WRITE] || by[ATOMIC];
        }
        free(touches[k]);
    }
    free(touches);
    for (int k = 0; fault && k < MOST_THREADS; k++) {  // they were stopped inside the kernel
        free(fibers[k].stack);
        fibers[k].stack = nullptr;
    }
    return fault;
}

Dim thread_index() { return {thread, 0}; }
Dim block_index() { return block; }
Dim block_dim() { return {block_size, 1}; }
Dim grid_dim() { return grid; }

void __syncthreads() {
    if (!in_fibers) stop("a barrier in a kernel with no shared memory");
    pause_thread();
}

void touch_atomically(void* place) { touch((char*)place, ATOMIC); }

void __tsan_init() {}
#define WATCH(bytes)                                                \
    void __tsan_read##bytes(char* place) { touch(place, READ); }    \
    void __tsan_write##bytes(char* place) { touch(place, WRITE); }  \
    void __tsan_volatile_read##bytes(char*) {}                      \
    void __tsan_volatile_write##bytes(char*) {}
WATCH(1) WATCH(2) WATCH(4) WATCH(8) WATCH(16)
void __tsan_read_range(char* place, long) { touch(place, READ); }
void __tsan_write_range(char* place, long) { touch(place, WRITE); }

}

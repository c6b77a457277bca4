"""The bare-metal program around a decoder. It is kept as Python text so that it joins the cache key."""

SHIFT = 7
"""QEMU lets each instruction take 2⁷ ns. The timer ticks every 40 ns, so it resolves single instructions."""
LOOP = 100_002
"""The instructions of `known_loop`."""

LINKER_SCRIPT = """
MEMORY {
    flash (rx) : ORIGIN = 0, LENGTH = 4M
    ram (rw) : ORIGIN = %#x, LENGTH = 16M
}
SECTIONS {
    .text : { KEEP(*(.vectors)) *(.text*) *(.rodata*) } > flash
    .ARM.exidx : { *(.ARM.exidx*) } > flash
    .data : { *(.data*) } > ram
    .bss : { *(.bss*) *(COMMON) } > ram
    stack_limit = ALIGN(8);
    stack_top = ORIGIN(ram) + LENGTH(ram);
}
"""

# QEMU's loader fills .data and .bss, so nothing is copied or cleared at the start.
SOURCE = r"""
#include <stdint.h>
#include "decoder.h"

#define INLINE static inline __attribute__((always_inline))
#define REGISTER(address) (*(volatile uint32_t *)(address))
#define CPACR REGISTER(0xE000ED88)
#define TIMER_CONTROL REGISTER(0x40000000)
#define TIMER_VALUE REGISTER(0x40000004) /* counts down at 25 MHz */
#define TIMER_RELOAD REGISTER(0x40000008)
#define CENTISECONDS REGISTER(0x40028014)
#define APPLICATION_EXIT 0x20026
#define PAINT 0xC5A3E197u
#define BLOCK 256

enum { OPEN = 1, WRITE = 5, READ = 6, EXIT = 0x20 }; /* Arm's semihosting calls */
enum { READING = 1, WRITING = 5, ERRORS = 8 };      /* and its modes of opening */
typedef int Push(decoder_state *, const float *, float *);

extern uint32_t stack_limit[], stack_top[];
static decoder_state state, saved;
static float block[BLOCK][DECODER_CHANNELS], logits[DECODER_CLASSES];
static uint32_t input, output, *caller_stack;

INLINE uint32_t host(uint32_t call, uint32_t a, uint32_t b, uint32_t c) {
    uint32_t arguments[] = {a, b, c};
    register uint32_t r0 __asm("r0") = call;
    register uint32_t *r1 __asm("r1") = arguments;
    __asm volatile("bkpt 0xAB" : "+r"(r0) : "r"(r1) : "memory");
    return r0;
}
INLINE void stop(uint32_t status) { host(EXIT, APPLICATION_EXIT, status, 0); }
INLINE uint32_t open_file(const char *name, uint32_t mode) {
    return host(OPEN, (uint32_t)name, mode, __builtin_strlen(name));
}
INLINE void fail(const char *why) {
    host(WRITE, open_file(":tt", ERRORS), (uint32_t)why, __builtin_strlen(why));
    stop(1);
}
INLINE void put(const void *data, uint32_t size) { host(WRITE, output, (uint32_t)data, size); }
INLINE void put_word(uint32_t word) { put(&word, 4); }
INLINE void get(void *data, uint32_t size) {
    if (host(READ, input, (uint32_t)data, size)) fail("the signal has fewer channels than the decoder");
}
INLINE uint32_t get_word(void) {
    uint32_t word;
    get(&word, 4);
    return word;
}

static int play(uint32_t samples) {
    int decided = 0;
    while (samples) {
        uint32_t count = samples < BLOCK ? samples : BLOCK;
        get(block, count * sizeof block[0]);
        for (uint32_t i = 0; i < count; i++) decided = decoder_push(&state, block[i], logits);
        samples -= count;
    }
    return decided;
}

/* In: the length of a shared start, of each ending, and the number of endings; then their samples.
   Out: after each ending, whether its last sample gave a decision, and the logits. */
static void decide(void) {
    uint32_t shared = get_word(), length = get_word(), endings = get_word();
    decoder_reset(&state);
    play(shared);
    saved = state;
    while (endings--) {
        state = saved;
        put_word(play(length));
        put(logits, sizeof logits);
    }
}

__attribute__((naked)) static void one_instruction(void) { __asm("bx lr"); }
__attribute__((naked)) static void known_loop(void) {
    __asm("movw r0, #50000\n 1: subs r0, #1\n bne 1b\n bx lr");
}

/* Out: the timer's ticks, the coarse clock that tells how often it wrapped, and the call's result. */
__attribute__((noipa)) static void timed(Push *call) {
    __asm volatile("mov %0, sp" : "=r"(caller_stack));
    uint32_t coarse = CENTISECONDS, fine = TIMER_VALUE;
    int result = call(&state, block[0], logits);
    fine -= TIMER_VALUE;
    coarse = CENTISECONDS - coarse;
    uint32_t record[] = {fine, coarse, result};
    put(record, sizeof record);
}

/* In: a number of samples, and those. Out: each timed call; then the bytes of state, stack and free RAM. */
static void count(void) {
    volatile uint32_t *word;
    TIMER_RELOAD = 0xFFFFFFFF;
    TIMER_CONTROL = 1;
    timed((Push *)one_instruction);
    timed((Push *)known_loop);
    for (word = stack_limit; word < caller_stack; word++) *word = PAINT;
    timed((Push *)decoder_reset);
    for (uint32_t samples = get_word(); samples; samples--) {
        get(block, sizeof block[0]);
        timed(decoder_push);
    }
    for (word = stack_limit; word < caller_stack && *word == PAINT; word++) {}
    put_word(sizeof state);
    put_word(4 * (caller_stack - word));
    put_word(4 * (word - stack_limit));
}

__attribute__((noipa)) static void serve(void) {
    input = open_file("in", READING);
    output = open_file("out", WRITING);
    if (get_word()) count();
    else decide();
}

void start(void) {
    CPACR |= 0xF << 20; /* switches the FPU on */
    __asm volatile("dsb\n isb");
    serve();
    stop(0);
}

static void fault(void) { fail("the decoder caused a processor fault"); }

__attribute__((section(".vectors"), used)) static void *const vectors[] = {stack_top, start, fault, fault};
"""

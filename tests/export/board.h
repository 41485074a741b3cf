/* What a program needs to start on qemu's Cortex-M4, and a measure of the stack that it uses. */
#include <stdint.h>

enum { PAINTED_WORDS = 1 << 16 };
static const uint32_t PAINT = 0xa5c3e187;

void _start(void); /* The C library's. */

static void reset(void) {
    *(volatile uint32_t *)0xe000ed88 |= 0xf << 20; /* Turns the FPU on. */
    _start();
}

__attribute__((section(".vectors"), used)) static const struct {
    uintptr_t stack;
    void (*reset)(void);
} vectors = {0x20400000, reset};

long stack_used_by(void (*call)(void)) {
    volatile uint32_t *top;
    __asm__ volatile("mov %0, sp" : "=r"(top));
    for (int i = 1; i <= PAINTED_WORDS; i++)
        top[-i] = PAINT;
    call();
    long depth = PAINTED_WORDS;
    while (top[-depth] == PAINT)
        depth--;
    return 4 * depth;
}

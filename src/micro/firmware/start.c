/* Takes a Cortex-M or a RISC-V from its reset to ingot_main. An AVR's C library does that. */
#include "board.h"
#include "port.h"

#ifndef __AVR__
#define REGISTER(address) (*(volatile uint32_t*)(address))

extern uint32_t data_in_flash[], data_start[], data_end[], bss_end[], stack_top[];
extern void (*const constructors_start[])(void), (*const constructors_end[])(void);

static void halt(void) {
  for (;;) __asm__ volatile("wfi");
}

/* Names the instruction that faulted, so that the board doesn't just fall silent. The host looks
 * for this line. */
static void report_crash(const char* text, uint32_t address) {
  while (*text) ingot_port_write((uint8_t)*text++);
  for (int shift = 28; shift >= 0; shift -= 4)
    ingot_port_write((uint8_t)"0123456789abcdef"[address >> shift & 0xf]);
  ingot_port_write('\n');
  halt();
}

static void set_up_board(void) {
#ifdef BOARD_SETUP
  /* A step with a mask waits for its value, and any other writes it. */
  static const struct {
    uint32_t address, value, mask;
  } steps[] = BOARD_SETUP;
  for (unsigned i = 0; i < sizeof steps / sizeof *steps; ++i) {
    if (!steps[i].mask) REGISTER(steps[i].address) = steps[i].value;
    while (steps[i].mask && (REGISTER(steps[i].address) & steps[i].mask) != steps[i].value) {
    }
    /* A peripheral wakes a few cycles after it gets its clock. */
    for (volatile int wait = 0; wait < 8; ++wait) {
    }
  }
#endif
}

static __attribute__((used, noinline)) void start(void) {
  for (volatile uint32_t* word = data_start; word < bss_end; ++word)
    *word = word < data_end ? data_in_flash[word - data_start] : 0;
  set_up_board();
  for (void (*const* each)(void) = constructors_start; each < constructors_end; ++each) (*each)();
  ingot_main();
  halt();
}

#ifdef __riscv
static __attribute__((used)) void report_trap(uint32_t address) {
  report_crash("\ntrap at 0x", address);
}

/* Assemblers know these only if the flags name Zicsr, for which GCC 12 finds no libraries. */
#define CSR_READ(to, csr) ".insn i 0x73, 2, " #to ", x0, " #csr "\n"
#define CSR_WRITE(csr, from) ".insn i 0x73, 1, x0, " #from ", " #csr "\n"

/* clang-format off */
__asm__(".pushsection .vectors, \"ax\"\n"
        ".global reset\n"
        "reset:\n"
        "la sp, stack_top\n"
        "la tp, thread_start\n"
        "la t0, trap\n"
        CSR_WRITE(0x305, t0) /* mtvec */
#ifdef __riscv_flen
        "li t0, 0x2000\n"
        CSR_WRITE(0x300, t0) /* mstatus, which turns the floating-point unit on */
#endif
#ifdef BOARD_HAS_ESP32C3_ROM
        "li t0, 1\n"
        CSR_WRITE(0x7e0, t0) /* Its own counter counts cycles, */
        CSR_WRITE(0x7e1, t0) /* and wraps around. */
#endif
        "tail start\n"
        ".popsection\n"
        ".pushsection .text.trap, \"ax\"\n"
        ".balign 256\n" /* An ESP32-C3 drops the address's low byte. */
        "trap:\n"
        CSR_READ(a0, 0x341) /* mepc */
        "tail report_trap\n"
        ".popsection");
/* clang-format on */

#ifdef BOARD_HAS_ESP32C3_ROM
/* These ask for a direct boot: the ROM maps the flash, and jumps past them. */
__attribute__((section(".boot_header"), used)) static const uint32_t header[] = {0xaedb041d,
                                                                                 0xaedb041d};
#endif
#else
/* `frame` holds the registers that the core pushed, of which the seventh is pc. */
static __attribute__((used)) void report_fault(const uint32_t* frame) {
  report_crash("\nHardFault at 0x", frame[6]);
}

static __attribute__((naked)) void hard_fault(void) { __asm__("mov r0, sp\n\tbl report_fault"); }

void reset(void) {
#ifdef __ARM_FP
  REGISTER(0xe000ed88) |= 0xf << 20;
  __asm__ volatile("dsb\n\tisb" ::: "memory");
#endif
  start();
}

__attribute__((section(".vectors"), used)) static const struct {
  uint32_t* stack;
  void (*handlers[6])(void);
} vectors = {stack_top, {reset, halt, hard_fault, halt, halt, halt}};

#ifdef BOARD_HAS_RP2040_ROM
/* The ROM copies these 256 bytes to RAM and runs them. They write the pairs of an address and a
 * value below, which map the flash, and then go through the vectors. The build adds their CRC. */
__asm__(
    ".pushsection .boot_header, \"ax\"\n"
    ".syntax unified\n"
    "adr r0, 2f\n"
    "1: ldmia r0!, {r1, r2}\n"
    "str r2, [r1]\n"
    "cmp r1, #0\n" /* Only the last address has its top bit set. */
    "bpl 1b\n"
    "ldmia r2!, {r0, r1}\n"
    "msr msp, r0\n"
    "bx r1\n"
    ".balign 4\n"
    "2: .word 0x18000008, 0\n"       /* The flash's interface stops. */
    ".word 0x18000014, 2\n"          /* It gets half of the core's clock, */
    ".word 0x18000000, 0x001f0300\n" /* reads words on one wire, */
    ".word 0x18000004, 0\n"          /* one at a time, */
    ".word 0x180000f4, 0x03000218\n" /* with the command 3 and 24 bits of address, */
    ".word 0x18000008, 1\n"          /* and starts again. */
    ".word 0xe000ed08, vectors\n"
    ".org 256\n"
    ".popsection");
#endif
#endif
#endif

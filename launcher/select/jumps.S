/* One jump for each line of names.inc. No function of MPI takes a floating-point argument. */

.macro jump name
    .text
    .globl \name
    .type \name, %function
\name:
#if defined __x86_64__
    lea .Lslot\@(%rip), %r11
    jmp *(%r11)
#else
    adrp x16, .Lslot\@
    add x16, x16, :lo12:.Lslot\@
    ldr x17, [x16]
    br x17
#endif
    .data
    .balign 8
.Lslot\@:
    .quad first_call
    .asciz "\name"
.endm

    .text
first_call:
#if defined __x86_64__
    .irp register, rdi, rsi, rdx, rcx, r8, r9, rax
    push %\register
    .endr
    mov %r11, %rdi
    call fill
    mov %rax, %r11
    .irp register, rax, r9, r8, rcx, rdx, rsi, rdi
    pop %\register
    .endr
    jmp *%r11
#else
    stp x29, x30, [sp, #-80]!
    stp x0, x1, [sp, #16]
    stp x2, x3, [sp, #32]
    stp x4, x5, [sp, #48]
    stp x6, x7, [sp, #64]
    mov x0, x16
    bl fill
    mov x17, x0
    ldp x6, x7, [sp, #64]
    ldp x4, x5, [sp, #48]
    ldp x2, x3, [sp, #32]
    ldp x0, x1, [sp, #16]
    ldp x29, x30, [sp], #80
    br x17
#endif

#include "names.inc"

    .section .note.GNU-stack, "", %progbits

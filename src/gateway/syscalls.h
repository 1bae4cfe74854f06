/* The system calls that both jailed roles need. */
#pragma once

#ifdef __SANITIZE_ADDRESS__
#define SYSCALLS_OF_SANITIZERS                                                                     \
    "sigaltstack", "gettid", "sched_yield", "prlimit64", "readlink", "open", "openat"
#else
#define SYSCALLS_OF_SANITIZERS "gettid"
#endif

#define SYSCALLS_OF_A_LOOP                                                                         \
    "read", "readv", "write", "writev", "recvfrom", "recvmsg", "sendto", "sendmsg", "close",       \
        "shutdown", "setsockopt", "ioctl", "fcntl", "fstat", "newfstatat", "pipe2", "eventfd2",    \
        "epoll_create1", "epoll_ctl", "epoll_wait", "epoll_pwait", "brk", "mmap", "mremap",        \
        "munmap", "mprotect", "madvise", "futex", "clock_gettime", "gettimeofday", "time",         \
        "getrandom", "getpid", "getuid", "geteuid", "getgid", "getegid", "sysinfo",                \
        "rt_sigaction", "rt_sigprocmask", "rt_sigreturn", "restart_syscall", "tgkill", "exit",     \
        "exit_group", SYSCALLS_OF_SANITIZERS

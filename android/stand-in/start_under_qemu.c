// Stands in for binfmt_misc, which is the whole machine's to set: a child that is an aarch64 program gets qemu too.
#include <elf.h>
#include <fcntl.h>
#include <spawn.h>
#include <stdbool.h>
#include <string.h>
#include <unistd.h>

#define QEMU "/usr/bin/qemu-aarch64"

int __real_execvp(const char *file, char *const argv[]);
int __real_posix_spawnp(pid_t *pid, const char *file, const posix_spawn_file_actions_t *actions,
                        const posix_spawnattr_t *attributes, char *const argv[], char *const envp[]);

static bool needs_qemu(const char *file) {
    Elf64_Ehdr header = {0};
    const int descriptor = open(file, O_RDONLY | O_CLOEXEC);
    if (descriptor < 0) return false;
    const bool is_whole = read(descriptor, &header, sizeof header) == sizeof header;
    close(descriptor);
    return is_whole && memcmp(header.e_ident, ELFMAG, SELFMAG) == 0 && header.e_machine == EM_AARCH64;
}

enum { QEMU_WORDS = 6 };

// How many words the new command has, with its final null.
static size_t command_length(char *const argv[]) {
    size_t count = 0;
    while (argv[count]) count++;
    return QEMU_WORDS + count;
}

static char **under_qemu(char **command, const char *file, char *const argv[]) {
    char *const start[QEMU_WORDS] = {QEMU, "-L", "/usr/aarch64-linux-gnu", "-0", argv[0], (char *)file};
    memcpy(command, start, sizeof start);
    memcpy(command + QEMU_WORDS, argv + 1, (command_length(argv) - QEMU_WORDS) * sizeof *argv);
    return command;
}

int __wrap_execvp(const char *file, char *const argv[]) {
    char *command[command_length(argv)];
    return needs_qemu(file) ? __real_execvp(QEMU, under_qemu(command, file, argv)) : __real_execvp(file, argv);
}

int __wrap_posix_spawnp(pid_t *pid, const char *file, const posix_spawn_file_actions_t *actions,
                        const posix_spawnattr_t *attributes, char *const argv[], char *const envp[]) {
    char *command[command_length(argv)];
    if (!needs_qemu(file)) return __real_posix_spawnp(pid, file, actions, attributes, argv, envp);
    return __real_posix_spawnp(pid, QEMU, actions, attributes, under_qemu(command, file, argv), envp);
}

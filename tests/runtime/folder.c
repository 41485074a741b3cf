#include "tests/runtime/folder.h"

#include <ftw.h>
#include <glob.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

static char folder[PATH_MAX];

static void enter_folder(void) {
    snprintf(folder, sizeof folder, "%s/polc-test-XXXXXX", P_tmpdir);
    ck_assert(mkdtemp(folder) && chdir(folder) == 0);
}

static int remove_one(const char *path, const struct stat *facts, int kind, struct FTW *walk) {
    (void)facts, (void)kind, (void)walk;
    return remove(path);
}

static void remove_folder(void) {
    ck_assert_int_eq(chdir("/"), 0);
    ck_assert_int_eq(nftw(folder, remove_one, 4, FTW_DEPTH | FTW_PHYS), 0);
}

TCase *tcase_in_folder(const char *name) {
    TCase *tests = tcase_create(name);
    tcase_add_checked_fixture(tests, enter_folder, remove_folder);
    return tests;
}

void put_file(const char *path, const void *bytes, size_t size) {
    remove(path); /* Whoever has the old file open keeps it. */
    FILE *file = fopen(path, "wb");
    size_t written = file ? fwrite(bytes, 1, size, file) : 0;
    if (!file || fclose(file) != 0 || written != size)
        ck_abort_msg("cannot write %s", path);
}

char *get_file(const char *path, size_t *out_size) {
    struct stat facts = {0};
    ck_assert_msg(stat(path, &facts) == 0, "there is no %s", path);
    char *bytes = malloc((size_t)facts.st_size + 1);
    FILE *file = fopen(path, "rb");
    *out_size = bytes && file ? fread(bytes, 1, (size_t)facts.st_size, file) : 0;
    if (file)
        fclose(file);
    ck_assert_int_eq(*out_size, facts.st_size);
    return bytes;
}

int count_files(void) {
    glob_t found = {0};
    glob("{*,.[!.]*}", GLOB_BRACE, NULL, &found);
    int count = (int)found.gl_pathc;
    globfree(&found);
    return count;
}
